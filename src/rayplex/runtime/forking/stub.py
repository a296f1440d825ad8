"""What Ray runs in place of Python: `python -S -E stub.py ARGS` has the fork server do `python ARGS`, or does that.

A worker waits for all of this, so it uses only modules that are built in or compiled.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import marshal
import posix
import sys

SOCKET = "RAYPLEX_FORK_SOCKET"
STAY = "--stay"
"""Before ARGS: wait for the process and end as it does, for a caller that watches its child."""
CALLER = "RAYPLEX_CALLER_PID"
"""With `STAY`: the pid that the process would have had as its parent."""
_PATIENCE_S = 30


def ask(
    args: "list[str]", env: "dict[bytes, bytes]", files: "dict[int, int]", watched: bool
) -> "tuple[int, _socket.socket] | None":
    """Have `python ARGS` started as our child would be, with each of `files` as the descriptor that is its key.

    Returns its pid and, if it is `watched`, the connection that brings its exit code; or None if nothing was started.
    """
    umask = posix.umask(0o22)
    posix.umask(umask)
    with open("/proc/self/oom_score_adj", "rb") as score:
        request = {
            "python": sys.executable,
            "args": args,
            "env": env,
            "cwd": posix.getcwd(),
            "files": list(files),
            "watched": watched,
            "pid": posix.getpid(),
            "leads_group": posix.getpgrp() == posix.getpid(),
            "umask": umask,
            "oom_score_adj": score.read(),
            "blocked": list(_signal.pthread_sigmask(_signal.SIG_BLOCK, ())),
            "ignored": [number for number in range(1, 32) if _signal.getsignal(number) == _signal.SIG_IGN],
        }
    connection = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
    try:
        connection.settimeout(_PATIENCE_S)
        connection.connect(env[SOCKET.encode()])
        rights = b"".join(descriptor.to_bytes(4, sys.byteorder) for descriptor in files.values())
        body = marshal.dumps(request)
        connection.sendmsg([len(body).to_bytes(4, "big")], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, rights)])
        connection.sendall(body)
        # The child says its pid and then waits for our word, so that it never runs once we have given up on it.
        if pid := int.from_bytes(connection.recv(4), "big"):
            connection.sendall(b"!")
            return pid, connection
    except (OSError, KeyError):
        pass
    connection.close()
    return None


def _inherited_files() -> "dict[int, int]":
    files = {}
    for descriptor in map(int, posix.listdir("/proc/self/fd")):
        try:
            posix.fstat(descriptor)
        except OSError:
            continue
        files[descriptor] = descriptor
    return files


def exit_code(report: bytes) -> int:
    return int.from_bytes(report[4:], "big", signed=True) if report else 1


if __name__ == "__main__":
    stay = sys.argv[1] == STAY
    command = sys.argv[1 + stay :]
    caller = {CALLER.encode(): b"%d" % posix.getppid()} if stay else {}
    # A raylet that has killed us waits for a pipe to close, so that must not live on in the fork.
    files = {0: 0, 1: 1, 2: 2} if stay else _inherited_files()
    started = ask(command, {**posix.environ, **caller}, files, watched=stay)
    if started is None:
        posix.execv(sys.executable, [sys.executable, *command])
    started[1].settimeout(None)
    posix._exit(exit_code(started[1].recv(8)) & 0xFF if stay else 0)
