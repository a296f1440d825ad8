"""Starts the server's process over, which is the one sure way to end all that its tasks and threads are doing.

It keeps its pid and its listening sockets, so neither a supervisor nor a client sees it go.
"""

import json
import os
import signal
import socket
import sys
import threading
from typing import NamedTuple, NoReturn

_VARIABLE = "RAYPLEX_HANDED_OVER"


class Handover(NamedTuple):
    name: str
    """Under which the process holds the lease."""
    listeners: list[socket.socket]


def start_over(handover: Handover) -> NoReturn:
    descriptors = [os.dup(each.fileno()) for each in handover.listeners]
    for descriptor in descriptors:
        os.set_inheritable(descriptor, True)
    # A timer outlives `exec`, and its signal's handler does not.
    signal.signal(signal.SIGALRM, signal.SIG_IGN)
    environment = {**os.environ, _VARIABLE: json.dumps([handover.name, descriptors])}
    os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], environment)


def take_handover() -> Handover | None:
    """None unless this process has been started over."""
    if (handed := os.environ.pop(_VARIABLE, None)) is None:
        return None
    import psutil

    signal.setitimer(signal.ITIMER_REAL, 0)
    # Local nodes are still its children, and the threads that waited for them have gone.
    for child in psutil.Process().children():
        threading.Thread(target=child.wait, name="reap", daemon=True).start()
    name, descriptors = json.loads(handed)
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return Handover(name, [socket.socket(fileno=each) for each in descriptors])
