"""Changes to Ray's job supervisor: it forks its driver, notices its end at once, and gives it our grace period."""

import asyncio
import contextlib
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from collections.abc import Callable, Mapping
from typing import IO, Any

from ray._private import services
from ray._private.worker import global_worker
from ray.dashboard.modules.job.job_supervisor import JobSupervisor

from ..forking import stub
from ..membership import KV_NAMESPACE, grace_key
from .patching import around

# Words and quoted text in which a shell would expand, redirect and chain nothing.
_PLAIN_COMMAND = re.compile(r"""([\w@%+=:,./ -]|'[^']*'|"[^"$`\\]*")+""")


class _ForkedDriver:
    """As much of `subprocess.Popen` as the supervisor uses."""

    def __init__(self, pid: int, connection: socket.socket, log: str) -> None:
        self.pid = pid
        self._log = log
        self.returncode: int | None = None
        self._connection = connection
        connection.setblocking(False)

    def fileno(self) -> int:
        return self._connection.fileno()

    def poll(self) -> int | None:
        if self.returncode is None:
            with contextlib.suppress(BlockingIOError):
                self.returncode = self._as_the_shell_would(stub.exit_code(self._connection.recv(8)))
        return self.returncode

    def _as_the_shell_would(self, code: int) -> int:
        """Some shells become their last command. Others stay, name the signal that ends it, and exit with 128 more."""
        if code >= 0:
            return code
        with open(self._log, "a") as log:
            return subprocess.run(f"sh -c 'ulimit -c 0; kill -{-code} $$'", shell=True, stderr=log).returncode


def install() -> None:
    # The supervisor knows its cluster, and yet would search the machine's processes for it.
    services.canonicalize_bootstrap_address_or_die = lambda *_: global_worker.node.gcs_address

    @around(JobSupervisor, "_exec_entrypoint")
    def exec_entrypoint(original: Callable[..., Any], supervisor: Any, *args: Any, **options: Any) -> Any:
        start = subprocess.Popen

        def fork_or_start(command: str, **how: Any) -> Any:
            forked = (
                command == supervisor._entrypoint
                and not how.get("preexec_fn")
                and _fork(command, how["env"], how["stdout"])
            )
            return forked or start(command, **how)

        subprocess.Popen = fork_or_start  # type: ignore[assignment, misc]
        try:
            return original(supervisor, *args, **options)
        finally:
            subprocess.Popen = start  # type: ignore[misc]

    @around(JobSupervisor, "_kill_processes")
    def kill_processes(original: Callable[..., None], supervisor: Any, *args: Any) -> None:
        # Ray reads this variable between its first signal and its last.
        if grace := global_worker.gcs_client.internal_kv_get(
            grace_key(supervisor._job_id).encode(), KV_NAMESPACE.encode()
        ):
            os.environ["RAY_JOB_STOP_WAIT_TIME_S"] = grace.decode()
        original(supervisor, *args)

    async def wait_for_exit(supervisor: Any, driver: Any) -> Any:
        # Without pidfds, which came with Linux 5.3, Ray's own polling does all the waiting.
        with contextlib.suppress(OSError, AttributeError):
            descriptor = os.dup(driver.fileno()) if isinstance(driver, _ForkedDriver) else os.pidfd_open(driver.pid)
            loop, ended = asyncio.get_running_loop(), asyncio.Event()
            loop.add_reader(descriptor, ended.set)
            try:
                await ended.wait()
            finally:
                loop.remove_reader(descriptor)
                os.close(descriptor)
        return await poll(supervisor, driver)

    poll, JobSupervisor._polling = JobSupervisor._polling, wait_for_exit


def _fork(command: str, env: Mapping[str, str], log: IO[str]) -> _ForkedDriver | None:
    if stub.SOCKET not in env or not _PLAIN_COMMAND.fullmatch(command):
        return None
    program, *args = shlex.split(command) or [""]
    found = shutil.which(program, path=env.get("PATH"))
    # `python` and `python3` are the same interpreter only if they are also in the same environment's folder.
    if (
        not found
        or os.path.dirname(os.path.abspath(found)) != os.path.dirname(sys.executable)
        or not os.path.samefile(found, sys.executable)
    ):
        return None
    log.flush()
    raw_env = {os.fsencode(key): os.fsencode(value) for key, value in env.items()}
    started = stub.ask(args, raw_env, {0: 0, 1: log.fileno(), 2: log.fileno()}, watched=True)
    return _ForkedDriver(started[0], socket.socket(fileno=started[1].detach()), log.name) if started else None
