"""Turns a fork of the server into the process that was asked for."""

import builtins
import contextlib
import fcntl
import importlib
import io
import os
import resource
import signal
import socket
import sys
from importlib.machinery import SourceFileLoader
from types import ModuleType, TracebackType
from typing import Any

from .launch import Launch

_LIMITS = sorted({value for name, value in vars(resource).items() if name.startswith("RLIMIT_")})


def become(request: dict[str, Any], launch: Launch, files: list[int], connection: socket.socket) -> None:
    """Take on all that a child of the caller would have inherited. Exits unless the caller still wants this process."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    try:
        _copy_limits(request)
        if request["watched"]:
            _report_exit_from_a_parent(connection, files)
            os.setsid()
        elif request["leads_group"]:
            os.setpgid(0, 0)
        else:
            os.setpgid(0, os.getpgid(request["pid"]))
        os.chdir(launch.cwd)
        connection.sendall(os.getpid().to_bytes(4, "big"))
        wanted = connection.recv(1)
    except OSError as error:
        print(f"A fork gave way to a fresh process: {error}", file=sys.stderr, flush=True)
        wanted = b""
    if not wanted:
        os._exit(1)
    connection.close()
    _take_files(dict(zip(request["files"], files, strict=True)), launch.unbuffered)
    for number in request["ignored"]:
        signal.signal(number, signal.SIG_IGN)
    # A fresh driver starts through the shell, and of the usual ones only bash passes blocked signals on.
    unblocks = request["watched"] and not os.path.realpath("/bin/sh").endswith("bash")
    signal.pthread_sigmask(signal.SIG_SETMASK, () if unblocks else request["blocked"])
    os.environ.clear()
    os.environ.update(launch.env)
    sys.path[:] = launch.path
    sys.argv[:] = launch.argv
    sys.orig_argv = [sys.executable, *request["args"]] if request["watched"] else [sys.executable, *launch.argv]
    sys.path_importer_cache.pop("", None)


def _copy_limits(request: dict[str, Any]) -> None:
    caller = request["pid"]
    os.umask(request["umask"])
    os.setpriority(os.PRIO_PROCESS, 0, os.getpriority(os.PRIO_PROCESS, caller))
    os.sched_setaffinity(0, os.sched_getaffinity(caller))
    for limit in _LIMITS:
        resource.setrlimit(limit, resource.prlimit(caller, limit))
    with open("/proc/self/oom_score_adj", "wb") as score:
        score.write(request["oom_score_adj"])


def _report_exit_from_a_parent(connection: socket.socket, files: list[int]) -> None:
    """Fork again and return in the child. The parent tells the caller how it ended, even if the server has died."""
    if pid := os.fork():
        for descriptor in files:
            os.close(descriptor)
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        with contextlib.suppress(OSError):
            # The zeros stand where the pid would, for a child that ended before it could say that.
            connection.sendall(bytes(4) + code.to_bytes(4, "big", signed=True))
        os._exit(0)


def _take_files(files: dict[int, int], unbuffered: bool) -> None:
    out_of_the_way = {
        number: fcntl.fcntl(received, fcntl.F_DUPFD, max(files) + 1) for number, received in files.items()
    }
    for received in files.values():
        os.close(received)
    for number, moved in out_of_the_way.items():
        os.dup2(moved, number)
        os.close(moved)
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        old, direct = getattr(sys, name), unbuffered and number > 0
        binary: Any = open(number, "wb" if number else "rb", buffering=0 if direct else -1, closefd=False)  # noqa: SIM115
        (binary if direct else binary.raw).name = f"<{name}>"
        by_line = not unbuffered and (number == 2 or binary.isatty())
        stream = io.TextIOWrapper(binary, old.encoding, old.errors, "\n", by_line, unbuffered)
        stream.mode = old.mode  # type: ignore[misc]
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)


def run(launch: Launch) -> None:
    """Run the program as `__main__`. The interpreter then ends as it always does."""
    main = sys.modules["__main__"] = ModuleType("__main__")
    if "__mp_main__" in sys.modules:
        sys.modules["__mp_main__"] = main
    vars(main).update(__builtins__=builtins, __annotations__={}, __loader__=sys.__loader__)
    if launch.script:
        vars(main).update(
            __file__=launch.script, __cached__=None, __loader__=SourceFileLoader("__main__", launch.script)
        )
    if launch.fence_folder:
        sys.modules.pop("sitecustomize", None)
        importlib.import_module("sitecustomize")
    try:
        exec(compile(launch.source, launch.script or "<string>", "exec", dont_inherit=True), vars(main))
    except SystemExit:
        raise
    except BaseException as error:
        _report_from(error.__traceback__ and error.__traceback__.tb_next)
        # The interpreter chooses the exit status, which for a KeyboardInterrupt depends on its release.
        raise


def _report_from(traceback: TracebackType | None) -> None:
    """Have the uncaught exception shown with only the program's own frames."""
    hook = sys.excepthook

    def report(kind: type[BaseException], error: BaseException, _: object) -> None:
        sys.excepthook = hook
        hook(kind, error.with_traceback(traceback), traceback)

    sys.excepthook = report
