"""What libraries fix as they are imported, done again for each fork."""

import copy
import ctypes
import os
import sys
import time
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

_SET_BLAS_THREADS = [f"{vendor}openblas_set_num_threads{size}" for vendor in ("scipy_", "") for size in ("64_", "")]


def _threads(*variables: str) -> int | None:
    return next(
        (int(value) for name in variables if (value := os.environ.get(name, "")).isdecimal() and int(value)), None
    )


class Libraries:
    """Keeps preloaded numerical libraries out of `sys.modules` until a process first imports each.

    They size their thread pools at that moment, from variables that Ray sets for each task and that programs set
    themselves.
    """

    def __init__(self, packages: Sequence[str]) -> None:
        with open("/proc/self/maps") as maps:
            libraries = {line.split(maxsplit=5)[-1].strip() for line in maps if "openblas" in line.rpartition("/")[2]}
        loaded = [ctypes.CDLL(path) for path in libraries]
        self._blas = [getattr(each, name) for each in loaded for name in _SET_BLAS_THREADS if hasattr(each, name)]
        self._hidden = {
            package: {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == package}
            for package in packages
            if package in sys.modules
        }
        self._specs = {package: modules[package].__spec__ for package, modules in self._hidden.items()}
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self._hidden:
            return None
        from importlib.machinery import PathFinder

        # The program may have put another copy first on its path by now.
        found = PathFinder.find_spec(name)
        if found is not None and found.origin not in (None, self._hidden[name][name].__file__):
            del self._hidden[name]
            return None
        spec = copy.copy(self._specs[name]) or ModuleSpec(name, None)
        spec.loader = self  # type: ignore[assignment]
        return spec

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        """The real one, because other threads that import it at the same moment keep what this returns."""
        return self._hidden[spec.name][spec.name]

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        if name != "numpy" and "numpy" in self._specs:
            __import__("numpy")
        sys.modules.update(self._hidden.pop(name))
        if name == "numpy":
            cores = len(os.sched_getaffinity(0))
            threads = _threads("OPENBLAS_NUM_THREADS", "GOTO_NUM_THREADS", "OMP_NUM_THREADS") or cores
            for set_threads in self._blas:
                set_threads(min(threads, cores))
        elif name == "torch" and (wanted := _threads("MKL_NUM_THREADS", "OMP_NUM_THREADS")):
            module.set_num_threads(wanted)
        module.__spec__ = self._specs[name]

    def renew(self) -> None:
        """At once in each fork, since other preloaded modules use these without importing them again."""
        # The `random` module reseeds itself.
        if random := self._hidden.get("numpy", {}).get("numpy.random"):
            random.seed()
        if torch := self._hidden.get("torch", {}).get("torch"):
            torch.default_generator.seed()
        if logging := sys.modules.get("logging"):
            vars(logging)["_startTime"] = time.time_ns() if sys.version_info >= (3, 13) else time.time()
        if process := sys.modules.get("multiprocessing.process"):
            process.current_process().authkey = os.urandom(32)
            vars(process)["ORIGINAL_DIR"] = os.getcwd()
