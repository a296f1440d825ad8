"""The fork server of one node: `python -m rayplex.runtime.forking.server SOCKET [MODULE...]`.

It exits when a preloaded package changes on disk; the node's keeper starts another, as it does after a crash.
"""

import compileall
import contextlib
import gc
import marshal
import os
import signal
import socket
import sys
from typing import Any

from . import child
from .launch import Launch, NotTheSame, prepare
from .libraries import Libraries
from .preload import Preloaded, modified, preload

_MOST_FILES = 253


class Server:
    def __init__(self, address: str, extras: list[str]) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(address)
        # Listening first makes the first job wait for the imports instead of repeating them.
        self._listener = socket.create_server(address, family=socket.AF_UNIX, backlog=1024)
        self._preloaded: Preloaded = preload(extras)
        self._libraries = Libraries(
            ["numpy", "pyarrow", *(name for name in extras if "." not in name and name != "ray")]
        )
        self._last_job: bytes | None = None
        self._compiled: set[str] = set()
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        # The collector would otherwise write to every object, and so copy every page into every fork.
        gc.collect()
        gc.freeze()

    def serve(self) -> Launch:
        """Returns only in a child."""
        while True:
            connection, _ = self._listener.accept()
            files: list[int] = []
            try:
                request = _receive(connection, files)
                self._exit_if_stale(request)
                launch = prepare(request, self._preloaded)
                self._compile_fence(launch)
                if len(os.listdir("/proc/self/task")) > 1:
                    raise NotTheSame("a preloaded module has started a thread")
                if os.fork() == 0:
                    self._listener.close()
                    child.become(request, launch, files, connection)
                    self._libraries.renew()
                    return launch
            except (NotTheSame, OSError, EOFError) as why:
                print(f"A process starts fresh: {why}", file=sys.stderr, flush=True)
            connection.close()
            for descriptor in files:
                os.close(descriptor)

    def _exit_if_stale(self, request: dict[str, Any]) -> None:
        """Installers change a folder on the path. Finding a file edited in place is slow, so that is once a job."""
        job = request["env"].get(b"RAY_JOB_ID")
        if request["watched"]:
            # A driver has no job id yet, and every supervisor has the same one.
            job = os.urandom(8)
        watched = (
            self._preloaded.folders
            if job in (None, self._last_job)
            else {**self._preloaded.folders, **self._preloaded.files}
        )
        self._last_job = job or self._last_job
        if changed := next((path for path, then in watched.items() if modified(path) != then), None):
            sys.exit(f"The fork server starts anew, because {changed} has changed.")

    def _compile_fence(self, launch: Launch) -> None:
        if launch.fence_folder and launch.fence_folder not in self._compiled:
            self._compiled.add(launch.fence_folder)
            compileall.compile_dir(launch.fence_folder, quiet=2)


def _receive(connection: socket.socket, files: list[int]) -> dict[str, Any]:
    connection.settimeout(5)
    header, received, _, _ = socket.recv_fds(connection, 4, _MOST_FILES)
    files += received
    with connection.makefile("rb") as stream:
        request: dict[str, Any] = marshal.loads(stream.read(int.from_bytes(header, "big")))
    connection.settimeout(None)
    return request


if __name__ == "__main__":
    # A child gets a new `__main__`, and this one must outlive that.
    sys.modules["_fork_server"] = sys.modules["__main__"]
    child.run(Server(sys.argv[1], sys.argv[2:]).serve())
