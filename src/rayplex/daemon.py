"""Starts and stops a home's server in the background."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

from rayplex.core.errors import ConflictError, UnavailableError
from rayplex.files import read_json
from rayplex.home import Home

START_TIMEOUT_S = 60
STOP_TIMEOUT_S = 10


def require_server_extra() -> None:
    if missing := [name for name in ("ray", "fastapi", "sqlalchemy", "uvicorn", "psutil") if find_spec(name) is None]:
        raise UnavailableError(
            f"The server needs {missing[0]}. Install Rayplex with its extra: pip install '.[server]'"
        )


def start_server(home: Home, port: int | None) -> None:
    """Returns once a server listens for this home, whether or not this call started it."""
    if not home.server_is_running():
        require_server_extra()
        home.create()
        command = [sys.executable, "-m", "rayplex", "server", "--work-dir", str(Path.cwd())]
        with home.server_log.open("ab") as log:
            server = subprocess.Popen(
                [*command, *(("--port", str(port)) if port is not None else ())],
                env={**os.environ, "RAYPLEX_HOME": str(home.path)},
                cwd=home.path,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        deadline = time.monotonic() + START_TIMEOUT_S
        while (read_json(home.server_info) or {}).get("pid") != server.pid and server.poll() is None:
            if time.monotonic() > deadline:
                raise UnavailableError(f"The server did not start in {START_TIMEOUT_S} s. See {home.server_log}.")
            time.sleep(0.01)
        if not home.server_is_running():
            raise why_server_ended(home)
    if port and (actual := read_json(home.server_info)["port"]) != port:
        raise ConflictError(f"The server is already running on port {actual}. To move it, run `rayplex down` first.")


def why_server_ended(home: Home) -> UnavailableError:
    lines = home.server_log.read_text(errors="replace").strip().splitlines() if home.server_log.exists() else []
    return UnavailableError(
        f"The server ended: {lines[-1].removeprefix('Error: ') if lines else 'it left no message.'}"
    )


def stop_everything(home: Home) -> None:
    """End the server, and then any cluster process that it did not, for instance because it had crashed."""
    for stop in (signal.SIGTERM, signal.SIGKILL):
        if home.server_is_running():
            with contextlib.suppress(ProcessLookupError):
                os.kill(read_json(home.server_info)["pid"], stop)
            deadline = time.monotonic() + STOP_TIMEOUT_S
            while home.server_is_running() and time.monotonic() < deadline:
                time.sleep(0.01)
    if folders := list(home.clusters.glob("*/")):
        from rayplex.backends.local.backend import end_cluster

        for folder in folders:
            end_cluster(folder)
