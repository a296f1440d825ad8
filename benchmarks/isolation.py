"""Namespaces for a whole run: it has only loopback and its own mounts, and every process in it ends with it."""

import os
import subprocess
import sys

UNSHARE = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
UNSHARE += ["--map-root-user"] if os.geteuid() else []
_INSIDE = "RUN_IS_ISOLATED"


def is_isolated() -> bool:
    return _INSIDE in os.environ


def run_isolated(module: str, arguments: list[str]) -> int:
    # The shell stays, as the process that reaps orphans.
    inside = ["sh", "-c", 'ip link set lo up && "$@"; exit', "sh", sys.executable, "-m", module, *arguments]
    return subprocess.run([*UNSHARE, *inside], env={**os.environ, _INSIDE: "1"}).returncode
