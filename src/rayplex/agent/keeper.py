"""The parent of a node's processes: `python keeper.py PID,... [PID COMMAND...]` ends them all when a first PID ends.

The last PID and the command are the fork server's, which it starts again whenever it ends.

Orphans are handed to it instead of to init, so even a process that a job daemonised ends with its node. It runs as a
bare script, with the standard library only.
"""

import contextlib
import ctypes
import os
import signal
import sys
import time
from pathlib import Path

ENDED_ON_REQUEST = 3
"""The exit code when the raylet has left the cluster in good order, as it does when it is stopped for being idle."""
_PR_SET_CHILD_SUBREAPER = 36
_RESTART_PAUSE_S = 2.0


def adopt_orphans() -> None:
    """This lasts through `exec`."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _children() -> list[int]:
    children = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            parent = stat.read_bytes().rpartition(b")")[2].split()[1]
            if int(parent) == os.getpid():
                children.append(int(stat.parent.name))
    return children


def end_descendants() -> None:
    while children := _children():
        for pid in children:
            os.kill(pid, signal.SIGKILL)
        for pid in children:
            os.waitpid(pid, 0)


def keep(essential: set[int], server: int, fork_server: list[str]) -> int:
    """Returns the exit code, which is 0 if this process was asked to end."""
    code = 0
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        ended = status = 0
        last_start = -_RESTART_PAUSE_S
        while ended not in essential:
            if ended == server:
                time.sleep(max(0, last_start + _RESTART_PAUSE_S - time.monotonic()))
                # Jobs start without it, only more slowly.
                with contextlib.suppress(OSError):
                    server, last_start = os.posix_spawn(fork_server[0], fork_server, os.environ), time.monotonic()
            ended, status = os.wait()
        code = 1 if status else ENDED_ON_REQUEST
        # The disk may be full.
        with contextlib.suppress(OSError):
            os.write(2, b"The node has ended because its raylet, or the head's GCS or dashboard, did.\n")
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, signal.SIG_IGN)
    end_descendants()
    return code


if __name__ == "__main__":
    sys.exit(keep(set(map(int, sys.argv[1].split(","))), int(sys.argv[2]) if sys.argv[2:] else -1, sys.argv[3:]))
