"""Imports the libraries, and notes all that their import depended on: variables, names on the path, and files."""

import contextlib
import importlib
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

# What Ray's workers and supervisors import before they do anything. NumPy and PyArrow start threads unless told not to.
ALWAYS = (
    "ray",
    "ray.dag",
    "ray._common.usage.usage_lib",
    "ray._private.arrow_serialization",
    "ray._private.runtime_env.uv_runtime_env_hook",
    "ray.dashboard.modules.job.job_supervisor",
)
IF_INSTALLED = ("uvloop", "pydantic.v1", "pydantic.main", "starlette.datastructures", "numpy", "pyarrow")
_NO_THREADS = {"OPENBLAS_NUM_THREADS": "1", "JE_ARROW_MALLOC_CONF": "background_thread:false"}


@dataclass(frozen=True)
class Preloaded:
    env: dict[str, str]
    """As it was before the imports."""
    env_written: dict[str, str]
    env_read: frozenset[str]
    names: frozenset[str]
    """The top-level modules that were looked for, whether or not they were found."""
    loaded: frozenset[str]
    python_path: list[str]
    path: list[str]
    """`sys.path` as the interpreter made it, less the script's folder and `PYTHONPATH`."""
    path_before: list[str]
    path_after: list[str]
    """What the imports put at each end of `sys.path`."""
    folders: dict[str, int]
    files: dict[str, int]
    """When each was last changed."""


class _NoteNames:
    def __init__(self) -> None:
        self.names = {name.partition(".")[0] for name in sys.modules} | {"sitecustomize", "usercustomize"}

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        self.names.add(name.partition(".")[0])


@contextlib.contextmanager
def _noting_reads() -> Iterator[set[str]]:
    kind: Any = type(os.environ)
    read, get = set[str](), kind.__getitem__

    def note(environ: Any, key: str | bytes) -> Any:
        # Copying the whole environment goes through here too, and depends on no one variable.
        if sys._getframe(1).f_code.co_name not in ("__iter__", "copy"):
            read.add(os.fsdecode(key))
        return get(environ, key)

    kind.__getitem__ = note
    try:
        yield read
    finally:
        kind.__getitem__ = get


def python_path(env: dict[str, str], cwd: str) -> list[str]:
    entries = env["PYTHONPATH"].split(os.pathsep) if env.get("PYTHONPATH") else []
    return [os.path.normpath(os.path.join(cwd, entry)) for entry in entries]


def modified(path: str) -> int:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return 0


def preload(extras: Sequence[str]) -> Preloaded:
    # A relative entry means another folder for each process, so nothing is preloaded from one.
    own_path = python_path(dict(os.environ), os.getcwd())
    absolute = [entry for entry in own_path if entry in python_path(dict(os.environ), "/nowhere")]
    sys.path[:] = [entry for entry in sys.path[1:] if entry in absolute or entry not in own_path]
    env, path, names = dict(os.environ), list(sys.path), _NoteNames()
    folders = {entry: modified(entry) for entry in path}
    sys.meta_path.insert(0, names)
    os.environ.update(_NO_THREADS)
    with _noting_reads() as read:
        for name in ALWAYS:
            importlib.import_module(name)
        for name in IF_INSTALLED:
            with contextlib.suppress(ImportError):
                importlib.import_module(name)
        for name in extras:
            try:
                importlib.import_module(name)
            except Exception as error:
                print(f"Cannot preload {name}: {error}", file=sys.stderr, flush=True)
    sys.meta_path.remove(names)
    written = {key: value for key, value in os.environ.items() if env.get(key) != value and key not in _NO_THREADS}
    files = (vars(module).get("__file__") for module in list(sys.modules.values()) if isinstance(module, type(sys)))
    return Preloaded(
        env,
        written,
        frozenset(read),
        frozenset(names.names),
        frozenset(sys.modules),
        absolute,
        [entry for entry in path if entry not in own_path],
        sys.path[: sys.path.index(path[0])],
        [entry for entry in sys.path[sys.path.index(path[0]) :] if entry not in path],
        folders,
        {file: modified(file) for file in files if isinstance(file, str)},
    )
