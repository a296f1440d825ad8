"""One Python file, with its names traced back to what they were imported or assigned from."""

import ast
from collections import Counter
from collections.abc import Iterator
from typing import Any

UNKNOWN = object()
_MOST_STEPS = 20


class Source:
    def __init__(self, content: bytes) -> None:
        self.nodes = list(ast.walk(ast.parse(content)))
        self.calls = [node for node in self.nodes if isinstance(node, ast.Call)]
        self.imports: list[tuple[ast.stmt, str]] = []
        self._imported: dict[str, str] = {}
        for node in self.nodes:
            if isinstance(node, ast.Import | ast.ImportFrom):
                self._note_import(node)
        self.uses_ray = any(name.partition(".")[0] == "ray" for _, name in self.imports)
        bound = Counter(
            node.id for node in self.nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
        )
        bound.update(node.arg for node in self.nodes if isinstance(node, ast.arg))
        self._assigned = {
            target.id: value
            for target, value in self.assignments()
            if isinstance(target, ast.Name) and bound[target.id] == 1
        }

    def assignments(self) -> Iterator[tuple[ast.expr, ast.expr]]:
        for node in self.nodes:
            if isinstance(node, ast.Assign):
                yield from ((target, node.value) for target in node.targets)
            elif isinstance(node, ast.AnnAssign) and node.value:
                yield node.target, node.value

    def origin(self, node: ast.expr) -> ast.expr:
        """What a name stands for, if the file assigns it just once."""
        for _ in range(_MOST_STEPS):
            if isinstance(node, ast.Name) and node.id in self._assigned:
                node = self._assigned[node.id]
        return node

    def name(self, node: ast.expr, steps: int = _MOST_STEPS) -> str:
        """Such as `ray.data.range().iterator().to_torch`."""
        node = self.origin(node)
        if isinstance(node, ast.Name):
            return self._imported.get(node.id, node.id)
        if steps and isinstance(node, ast.Attribute):
            return f"{self.name(node.value, steps - 1)}.{node.attr}"
        return f"{self.name(node.func, steps - 1)}()" if steps and isinstance(node, ast.Call) else "?"

    def calls_to(self, *endings: str) -> Iterator[ast.Call]:
        return (
            call
            for call in self.calls
            if last_part(call.func) in endings or self.name(call.func).rpartition(".")[2] in endings
        )

    def keywords(self, node: ast.expr) -> dict[str, ast.expr]:
        """Of a call, or the items of a dict."""
        node = self.origin(node)
        if isinstance(node, ast.Dict):
            items = zip(node.keys, node.values, strict=True)
            return {str(key.value): value for key, value in items if isinstance(key, ast.Constant)}
        return {each.arg: each.value for each in node.keywords if each.arg} if isinstance(node, ast.Call) else {}

    def value(self, node: ast.expr | None) -> Any:
        """`UNKNOWN` unless it is written out. A node that is missing is None."""
        if node is None:
            return None
        node = self.origin(node)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult | ast.Pow):
            return self._product(node)
        try:
            return ast.literal_eval(node)
        except (ValueError, TypeError):
            return UNKNOWN

    def _product(self, node: ast.BinOp) -> Any:
        """Such as `8 * 1024**3`, or a list of bundles repeated."""
        left, right = self.value(node.left), self.value(node.right)
        if isinstance(node.op, ast.Pow):
            small = type(left) is int and type(right) is int and abs(left) <= 2**20 and 0 <= right <= 50
            return left**right if small else UNKNOWN
        if isinstance(left, list) and type(right) is int and len(left) * right <= 10_000:
            return left * right
        return (
            left * right if all(type(each) in (int, float) and abs(each) < 2**64 for each in (left, right)) else UNKNOWN
        )

    def _note_import(self, node: ast.Import | ast.ImportFrom) -> None:
        prefix = f"{'.' * node.level}{node.module or ''}." if isinstance(node, ast.ImportFrom) else ""
        for alias in node.names:
            self.imports.append((node, prefix + alias.name))
            if prefix or alias.asname:
                self._imported[alias.asname or alias.name] = prefix + alias.name


def last_part(node: ast.expr) -> str:
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""
