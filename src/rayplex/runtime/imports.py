"""Run an action right after a module is first imported, without importing it ourselves.

This loads at every Python start, so it imports only what the interpreter has loaded already.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType


class _Watcher:
    def __init__(self) -> None:
        self.actions: dict[str, list[Callable[[], None]]] = {}
        self._searching: set[str] = set()

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if name not in self.actions or name in self._searching:
            return None
        from importlib.util import find_spec

        self._searching.add(name)
        try:
            spec = find_spec(name)
        finally:
            self._searching.discard(name)
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_then_act(module: "ModuleType") -> None:
            execute(module)
            # An action that fails stays registered, so a second import fails too instead of going without it.
            for action in self.actions.get(module.__name__, ()):
                action()
            self.actions.pop(module.__name__, None)

        spec.loader.exec_module = execute_then_act  # type: ignore[method-assign]
        return spec


_watcher = _Watcher()


def after_import(name: str, action: "Callable[[], None]") -> None:
    """Call `action` once `name` has been imported: now, if it already is. An error in it fails that import."""
    if name in sys.modules:
        action()
        return
    _watcher.actions.setdefault(name, []).append(action)
    if _watcher not in sys.meta_path:
        sys.meta_path.insert(0, _watcher)
