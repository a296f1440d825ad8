"""The parent of a node's processes: `python keeper.py PID...` ends them all when one of those PIDs ends.

Orphans are handed to it instead of to init, so even a process that a job daemonised ends with its node. It runs as a
bare script, with the standard library only.
"""

import contextlib
import ctypes
import os
import signal
import sys
from pathlib import Path

_PR_SET_CHILD_SUBREAPER = 36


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


def keep(essential: set[int]) -> str | None:
    """Returns why the node ended, unless it was asked to."""
    why = None
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        while os.wait()[0] not in essential:
            pass
        why = "The node has ended because its raylet, or the head's GCS or dashboard, did."
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, signal.SIG_IGN)
    end_descendants()
    return why


if __name__ == "__main__":
    sys.exit(keep(set(map(int, sys.argv[1:]))))
