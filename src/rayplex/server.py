"""Puts the server together and runs it."""

import asyncio
import contextlib
import fcntl
import gc
import logging
import os
import socket
import ssl
import sys
import time
from pathlib import Path
from typing import IO

from rayplex.core.errors import ConflictError
from rayplex.core.nodes import LOOPBACK
from rayplex.files import allow_many_open_files, read_json, secret, write_json
from rayplex.home import Home


def run(
    home: Home, host: str, port: int | None, dashboard_port: int | None, tls: ssl.SSLContext | None, work_dir: Path
) -> None:
    """Serve until SIGTERM or SIGINT. Clusters and jobs go on running after that."""
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    allow_many_open_files()
    home.create()
    with home.server_lock.open("a") as lock:
        _take(lock, home)
        token = secret(home.token)
        last = read_json(home.server_info) or {}
        listeners = [_listen(host, port, last.get("port")), _listen(host, dashboard_port, last.get("dashboard_port"))]
        port, dashboard_port = (each.getsockname()[1] for each in listeners)
        # Clients may connect from here on; they wait in the socket's queue while the rest loads.
        address = f"{'https' if tls else 'http'}://{LOOPBACK if host == '0.0.0.0' else host}:{port}"
        write_json(
            home.server_info, {"address": address, "port": port, "dashboard_port": dashboard_port, "pid": os.getpid()}
        )
        print(f"Rayplex is serving {home.path} at {address}", flush=True)
        import uvloop

        with contextlib.suppress(KeyboardInterrupt):
            uvloop.run(_serve(home, token, listeners, tls, work_dir))


def _take(lock: IO[str], home: Home) -> None:
    # Whoever asks whether a server runs holds the lock for an instant too.
    for _ in range(50):
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        time.sleep(0.01)
    raise ConflictError(f"A server is already running for {home.path}.")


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


async def _serve(
    home: Home, token: str, listeners: list[socket.socket], tls: ssl.SSLContext | None, work_dir: Path
) -> None:
    import uvicorn

    from rayplex.api.app import create_app
    from rayplex.api.bodies import MAX_BODY_BYTES
    from rayplex.api.protocol import BoundedHead
    from rayplex.backends.local.backend import LocalBackend
    from rayplex.control.people import People
    from rayplex.control.plane import ControlPlane
    from rayplex.control.secrets import Secrets
    from rayplex.control.services import Services
    from rayplex.store.archive import Archive
    from rayplex.store.database import Database
    from rayplex.store.logs import LogStore
    from rayplex.store.packages import PackageStore
    from rayplex.store.secrets import SecretStore

    database = Database(home.database)
    archive = Archive(os.environ.get("RAYPLEX_LOG_ARCHIVE") or str(home.archive))
    secrets = Secrets(database, SecretStore(os.environ.get("RAYPLEX_SECRET_KEY") or secret(home.secret_key)))
    services = Services(
        database, PackageStore(home.packages, database), LogStore(home.logs), archive, People(database), secrets
    )
    plane = ControlPlane(services, {"local": LocalBackend(home.clusters, work_dir)})
    try:
        if os.environ.get("RAYPLEX_LOG_ARCHIVE"):
            await archive.check()
        gc.disable()
        await plane.open(token)
        config = uvicorn.Config(
            create_app(plane, listeners[1].getsockname()[1]),
            http=BoundedHead,
            ws_max_size=MAX_BODY_BYTES,
            log_config=None,
            access_log=False,
            lifespan="off",
            timeout_graceful_shutdown=1,
        )
        config.load()
        config.ssl = tls
        # A full collection over a long queue would stop the server for a large part of a second.
        gc.freeze()
        gc.set_threshold(10_000, 10, 1000)
        gc.enable()
        # The database's thread gives up the interpreter at every row, and would wait 5 ms to get it back.
        sys.setswitchinterval(0.0002)
        await uvicorn.Server(config).serve(listeners)
    finally:
        await asyncio.shield(plane.close())
        database.close()
