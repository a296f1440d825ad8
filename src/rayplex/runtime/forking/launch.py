"""Decides whether a request can be met by a fork that is the same as a fresh process, and what that fork must run."""

import ast
import json
import os
import re
import shlex
import sys
from dataclasses import dataclass
from importlib.machinery import all_suffixes
from typing import Any

from ..environment import PACKAGE
from .preload import Preloaded, python_path

# Compiled code reads these as it loads, where no note can be taken.
_READ_AT_LOAD = re.compile(
    r"(PYTHON|RAY_|LD_|LC_|LANG|MALLOC_|GLIBC_|GRPC_|OMP_|GOMP_|KMP_|MKL_|OPENBLAS_|NPY_|ARROW_|JE_|MIMALLOC_|CUDA_"
    r"|TORCH_|OPENSSL_|SSL_|PROTOCOL_BUFFERS_).*|TZ|HOME"
)
# Ray sets these for each process. They are read later, or a fork applies them itself.
_APPLIED = {
    *("PYTHONPATH", "PYTHONUNBUFFERED", "PYTHONBREAKPOINT", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"),
    *(
        "RAY_ADDRESS",
        "RAY_JOB_ID",
        "RAY_JOB_CONFIG_JSON_ENV_VAR",
        "RAY_NODE_ID",
        "RAY_RAYLET_PID",
        "RAY_worker_niceness",
    ),
    "RAY_LD_PRELOAD_ON_WORKERS",
}
_WORKERS_FORK_FROM = (2, 61)
"""An older Ray reads a worker's job id from its variable once, as its compiled module loads."""
_PLAIN_CONTEXT = {"command_prefix", "env_vars", "py_executable"}
_MODULE_FILE = re.compile(rf"(\w+)({'|'.join(map(re.escape, all_suffixes()))})?")


class NotTheSame(Exception):
    """Why a fork would differ from a fresh process."""


@dataclass(frozen=True)
class Launch:
    argv: list[str]
    source: bytes | str
    script: str | None
    """None for `python -c`."""
    env: dict[str, str]
    cwd: str
    path: list[str]
    unbuffered: bool
    fence_folder: str | None


def prepare(request: dict[str, Any], preloaded: Preloaded) -> Launch:
    if request["python"] != sys.executable:
        raise NotTheSame("it has another interpreter")
    args, cwd = list(request["args"]), request["cwd"]
    env = {os.fsdecode(key): os.fsdecode(value) for key, value in request["env"].items()}
    if is_worker := bool(args) and args[0].endswith("/setup_worker.py"):
        if tuple(map(int, sys.modules["ray"].__version__.split(".")[:2])) < _WORKERS_FORK_FROM:
            raise NotTheSame("this Ray fixes a worker's job when it is imported")
        args, cwd = _apply_runtime_env(args[1:], env, cwd)
    unbuffered = args[:1] == ["-u"]
    args = args[unbuffered:]

    source: bytes | str
    if args[:1] == ["-c"] and len(args) > 1:
        argv, source, script, first = ["-c", *args[2:]], args[1], None, ""
    elif args and args[0].endswith(".py") and os.path.isfile(found := os.path.join(cwd, args[0])):
        with open(found, "rb") as file:
            argv, source, script, first = args, file.read(), found, os.path.dirname(os.path.realpath(found))
    else:
        raise NotTheSame("it is neither a script nor -c")

    # Ray also sets variables for its log monitor and its agent, but none that changes what they do for a job.
    is_driver = request["watched"] and "RAY_JOB_CONFIG_JSON_ENV_VAR" in env
    if is_driver or is_worker:
        _check_variables(env, preloaded)
    added = python_path(env, cwd)
    if not set(preloaded.python_path) <= set(added):
        raise NotTheSame("its PYTHONPATH lacks a part of the node's")
    fence_folder = next((entry for entry in added if os.path.isdir(os.path.join(entry, PACKAGE))), None)
    own_folders = [entry for entry in added if entry != fence_folder and entry not in preloaded.folders]
    _check_names([*own_folders, *([first or cwd] if is_driver else [])], preloaded)
    if is_driver:
        _check_opening(source, preloaded)
    path = [*preloaded.path_before, first, *dict.fromkeys([*added, *preloaded.path]), *preloaded.path_after]
    unbuffered = unbuffered or bool(env.get("PYTHONUNBUFFERED"))
    return Launch(argv, source, script, {**env, **preloaded.env_written}, cwd, path, unbuffered, fence_folder)


def _apply_runtime_env(args: list[str], env: dict[str, str], cwd: str) -> tuple[list[str], str]:
    """Do what Ray's `setup_worker.py` would, if that is no more than setting variables and changing folder."""
    flag = "--serialized-runtime-env-context="
    context = json.loads(next((each[len(flag) :] for each in args if each.startswith(flag)), "{}"))
    if "--language=PYTHON" not in args or any(context[field] for field in context.keys() - _PLAIN_CONTEXT):
        raise NotTheSame("its runtime environment is not a plain one")
    if context.get("py_executable", sys.executable) != sys.executable:
        raise NotTheSame("it has another interpreter")
    for key, value in context.get("env_vars", {}).items():
        if "$" in value:
            raise NotTheSame(f"{key} refers to other variables")
        env[key] = value
    match context.get("command_prefix"):
        case ["cd", folder, "&&"]:
            env["OLDPWD"], (cwd,) = cwd, shlex.split(folder)
        case [_, *_]:
            raise NotTheSame("its runtime environment runs a command first")
    env["PWD"] = cwd
    return [each for each in args if each != "--language=PYTHON" and not each.startswith(flag)], cwd


def _check_variables(env: dict[str, str], preloaded: Preloaded) -> None:
    for key in {*env, *preloaded.env} - _APPLIED:
        unset_or_empty = key.startswith("LD_") and not env.get(key) and not preloaded.env.get(key)
        differs = env.get(key) not in (preloaded.env.get(key), preloaded.env_written.get(key, preloaded.env.get(key)))
        if differs and not unset_or_empty and (key in preloaded.env_read or _READ_AT_LOAD.fullmatch(key)):
            raise NotTheSame(f"it changes {key}, which is read at start-up")


def _check_names(folders: list[str], preloaded: Preloaded) -> None:
    for folder in filter(os.path.exists, folders):
        if not os.path.isdir(folder):
            raise NotTheSame(f"{folder} on its path is an archive")
        for entry in os.listdir(folder):
            found = _MODULE_FILE.fullmatch(entry)
            if not found or found[1] not in preloaded.names or found[1] == "__main__":
                continue
            # A folder with no __init__ gives way to a real module further along the path.
            if (
                found[2]
                or found[1] not in preloaded.loaded
                or os.path.exists(os.path.join(folder, entry, "__init__.py"))
            ):
                raise NotTheSame(f"{entry} in {folder} shadows a preloaded module")


def _check_opening(source: bytes | str, preloaded: Preloaded) -> None:
    """A program may set a variable or change its path before it imports Ray, so only imports may come first."""
    try:
        statements = ast.parse(source).body
    except (SyntaxError, ValueError) as error:
        raise NotTheSame("it does not parse") from error
    for statement in statements:
        match statement:
            case ast.Import(names=aliases):
                names = [alias.name for alias in aliases]
            case ast.ImportFrom(module=str(module), level=0):
                names = [module]
            case ast.Expr(value=ast.Constant()):
                names = []
            case _:
                break
        for name in (each.partition(".")[0] for each in names):
            if name == "ray":
                return
            if name not in sys.stdlib_module_names and name not in preloaded.loaded:
                raise NotTheSame(f"it imports {name} before Ray")
    raise NotTheSame("it does not begin by importing Ray")
