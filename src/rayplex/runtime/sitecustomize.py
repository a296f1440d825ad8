"""The fence's loader. It sits at the top of the shipped folder, where any Python started in a job finds it."""

import os
import sys
from importlib import import_module

_folder = os.path.dirname(os.path.abspath(__file__))


def _install_fence() -> None:
    import_module("rayplex_fence.private.fence").install()


def _run_shadowed_sitecustomize() -> None:
    """Python imports one `sitecustomize` only; the job or its image may have its own."""
    from importlib.machinery import PathFinder

    spec = PathFinder.find_spec("sitecustomize", [entry for entry in sys.path if os.path.abspath(entry) != _folder])
    if spec is not None and spec.loader is not None:
        from importlib.util import module_from_spec

        sys.modules["sitecustomize"] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


os.environ["RAYPLEX_FENCE_FOLDER"] = _folder
import_module("rayplex_fence.imports").after_import("ray", _install_fence)
_run_shadowed_sitecustomize()
