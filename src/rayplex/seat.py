"""A server's place in its home and on the network: its lock, its sockets, and telling clients where it is."""

import contextlib
import fcntl
import os
import re
import secrets
import socket
import sys
import tempfile
import time
from pathlib import Path
from typing import IO, NoReturn

from rayplex import restart
from rayplex.core.errors import ConflictError, InvalidError
from rayplex.core.nodes import LOOPBACK
from rayplex.files import read_json, secret, write_json, write_text
from rayplex.home import Home

MIN_TOKEN_LENGTH = 20


class Seat:
    def __init__(
        self, home: Home, host: str, port: int | None, dashboard_port: int | None, secure: bool, shared: bool
    ) -> None:
        """In a `shared` home it is the database that chooses the active server, and not the home's lock."""
        self.leaving = False
        self._home, self._shared = home, shared
        self._given_token = _admin_token()
        home.require_database(shared)
        home.create()
        self._lock = None if shared else _take_lock(home)
        handover, last = restart.take_handover(), read_json(home.server_info) or {}
        self.started_over = handover is not None
        self.name, self.listeners = handover or (
            f"{socket.gethostname()}/{os.getpid()}/{secrets.token_hex(8)}",
            [_listen(host, port, last.get("port")), _listen(host, dashboard_port, last.get("dashboard_port"))],
        )
        self.port, self.dashboard_port = (each.getsockname()[1] for each in self.listeners)
        self.address = f"{'https' if secure else 'http'}://{LOOPBACK if host == '0.0.0.0' else host}:{self.port}"

    def token(self) -> str:
        """The first admin's. It is kept in the home, where the commands on this machine find it."""
        path = self._home.token
        if self._given_token and not (path.exists() and secret(path) == self._given_token):
            write_text(path, self._given_token)
        return secret(path)

    def announce(self) -> None:
        self.token()
        ports = {"port": self.port, "dashboard_port": self.dashboard_port}
        if self._shared:
            self._lock = _replace_lock(self._home)
        write_json(
            self._home.server_info, {"address": self.address, **ports, "pid": os.getpid(), "postgresql": self._shared}
        )
        print(f"Rayplex is serving {self._home.path} at {self.address}", flush=True)

    def announce_standby(self) -> None:
        print(f"Rayplex is standing by at {self.address}", flush=True)

    def step_down(self, why: str) -> NoReturn:
        """Stop everything at once, and stand by again."""
        # This interrupts the main thread, which may be holding the lock of a logger or of sys.stderr.
        with contextlib.suppress(OSError):
            os.write(sys.stderr.fileno(), f"{time.strftime('%F %T')} Stepping down: {why}.\n".encode())
        # uvicorn closes the sockets as soon as it is asked to stop.
        if self.leaving or any(each.fileno() < 0 for each in self.listeners):
            os._exit(0)
        restart.start_over(restart.Handover(self.name, self.listeners))


def _admin_token() -> str | None:
    token = os.environ.get("RAYPLEX_ADMIN_TOKEN", "").strip()
    if token and not (len(token) >= MIN_TOKEN_LENGTH and re.fullmatch(r"[!-~]+", token)):
        raise InvalidError(
            f"RAYPLEX_ADMIN_TOKEN must be at least {MIN_TOKEN_LENGTH} random ASCII characters, with no spaces. "
            "`openssl rand -hex 32` makes one."
        )
    return token or None


def _take_lock(home: Home) -> IO[str]:
    lock = home.server_lock.open("a")
    # Whoever asks whether a server runs holds the lock for an instant too.
    for _ in range(50):
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return lock
        time.sleep(0.01)
    raise ConflictError(f"A server is already running for {home.path}.")


def _replace_lock(home: Home) -> IO[str]:
    """A deposed server that is frozen still has the old file locked."""
    descriptor, path = tempfile.mkstemp(dir=home.path, prefix=".")
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    Path(path).replace(home.server_lock)
    return os.fdopen(descriptor, "a")


def _listen(host: str, port: int | None, last_port: int | None) -> socket.socket:
    """On `port`; or else where the last server listened, so that exported addresses stay right; or on any free port."""
    if port is None and last_port is not None:
        with contextlib.suppress(OSError):
            return socket.create_server((host, last_port), backlog=1024)
    try:
        return socket.create_server((host, port or 0), backlog=1024)
    except OSError as error:
        cause = (error.strerror or "").partition(" (")[0].lower()
        raise ConflictError(f"Cannot listen on port {port or 0} of {host}: {cause}.") from error
