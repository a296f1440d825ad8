"""YAML or JSON as text with line numbers, so that each value is read by its own rule and can be blamed."""

import difflib
import json
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import yaml

from rayplex.core.errors import InvalidError

MAX_KEYS, MAX_CHARACTERS = 200_000, 4 * 2**20
"""With its aliases expanded."""
MAX_DEPTH = 40

_NO_BREAK_SPACE = "there is a no-break space, as in text from a web page; type a plain space instead"
_USUAL_CAUSES = {
    r"^ *\t": "it is indented with a tab, and YAML takes only spaces",
    r"^\s*\xa0|[:-]\xa0": _NO_BREAK_SPACE,
    r"^```": "this is a fence from Markdown; remove it",
    r"^\s*/[/*]": "comments start with #",
}

_T = TypeVar("_T")


@dataclass(frozen=True)
class Entry:
    path: Path | str
    line: int
    key: str
    value: "str | dict[str, Entry] | list[Entry] | None"
    tag: str = ""
    """What YAML takes a single value for."""

    def error(self, problem: str) -> InvalidError:
        return InvalidError(f"{self.path}, line {self.line}: {problem}")

    def read(self, parse: Callable[[str], _T]) -> _T:
        if not isinstance(self.value, str):
            raise self.error(
                f"{self.key} needs a single value{', after a colon and a space' if ':' in self.key else ''}."
            )
        try:
            return parse(self.value)
        except (ValueError, KeyError) as error:
            raise self.error(f"{self.key}: {error}.") from None

    def mapping(self) -> dict[str, Any]:
        """As JSON would have it. A date stays the text that it was."""
        return {key: entry._plain() for key, entry in self.entries().items()}

    def _plain(self) -> object:
        if isinstance(self.value, list):
            return [each._plain() for each in self.value]
        if isinstance(self.value, str) and self.tag.endswith((":int", ":float", ":bool")):
            return self.read(lambda text: yaml.SafeLoader("").construct_object(yaml.ScalarNode(self.tag, text)))
        return self.mapping() if isinstance(self.value, dict) else self.value

    def entries(self) -> dict[str, "Entry"]:
        if not isinstance(self.value, dict | None):
            found = repr(self.value[:60]) if isinstance(self.value, str) else "a list"
            raise self.error(f"{self.key} must hold keys with values, not {found}.")
        return self.value or {}

    def fields(self, known: Collection[str]) -> dict[str, "Entry"]:
        """Letter case, and dashes for underscores, make no difference to these keys."""
        found: dict[str, Entry] = {}
        for key, entry in self.entries().items():
            name = key.lower().replace("-", "_")
            if name not in known:
                close = difflib.get_close_matches(name, known, n=1)
                hint = f"Did you mean {close[0]}?" if close else f"It takes {', '.join(known)}."
                raise entry.error(f"{key!r} is not a key of {self.key}. {hint}")
            if name in found:
                raise entry.error(f"{name} is given twice.")
            found[name] = entry
        return found


class _Loader(yaml.SafeLoader):
    """Parsing is slow, so it stops at the limit, before any alias is expanded."""

    def __init__(self, text: str, most_keys: int) -> None:
        super().__init__(text)
        self._most_keys = most_keys
        self._count = 0

    def compose_node(self, parent: yaml.Node | None, index: Any) -> Any:
        # A key itself has no index.
        self._count += index is not None
        if self._count > self._most_keys:
            raise yaml.MarkedYAMLError(None, None, f"there are more than {self._most_keys} keys", self.get_mark())  # type: ignore[no-untyped-call, unused-ignore]
        return super().compose_node(parent, index)


class _JsonLoader(_Loader):
    """To YAML 1.1, JSON's 1e3 would be text."""


_JsonLoader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"-?[\d.]+[eE][-+]?\d+$"), "-0123456789")  # type: ignore[no-untyped-call, unused-ignore]


def parse_yaml(content: bytes, path: Path | str, is_json: bool, most_keys: int = MAX_KEYS) -> Entry:
    """`path` is what errors call the text."""
    try:
        text = content.decode(json.detect_encoding(content))
        # JSON may be indented with tabs, which YAML may not.
        text = text.replace("\t", " ") if is_json else text
        root = (_JsonLoader if is_json else _Loader)(text, most_keys).get_single_node()
    except yaml.MarkedYAMLError as error:
        raise InvalidError(f"{path}, {_explained(error, text)}.") from None
    except (yaml.YAMLError, UnicodeError) as error:
        raise InvalidError(f"{path} is not text in UTF-8 or UTF-16: {str(error).splitlines()[0]}.") from None
    except RecursionError:
        raise InvalidError(f"{path} is nested more than {MAX_DEPTH} deep.") from None
    return _Expansion(path, most_keys).entry("the file", 1, root, 0)


def rayjob_fields(root: Entry) -> dict[str, Any]:
    """The fields themselves, or a whole RayJob that has them under `spec`."""
    if "spec" in root.entries():
        root = root.fields(("apiversion", "kind", "metadata", "spec"))["spec"]
    if root.value is None:
        raise root.error("there are no fields. For none, write `{}`.")
    return root.mapping()


def _explained(error: yaml.MarkedYAMLError, text: str) -> str:
    """The parser often stumbles only on the line after the cause."""
    number = error.problem_mark.line + 1 if error.problem_mark else 1
    for before, line in enumerate(reversed(text.splitlines()[max(number - 2, 0) : number])):
        for sign, cause in _USUAL_CAUSES.items():
            if re.search(sign, line):
                return f"line {number - before}: {cause}"
    return f"line {number}: {', '.join(filter(None, (error.context, error.problem)))}"


class _Expansion:
    def __init__(self, path: Path | str, most_keys: int) -> None:
        self._path = path
        self._most_keys = most_keys
        self._count = self._characters = 0

    def entry(self, key: str, line: int, node: yaml.Node | None, depth: int) -> Entry:
        self._count += 1
        empty = Entry(self._path, line, key, None)
        if depth > MAX_DEPTH or self._count > self._most_keys:
            raise empty.error(f"the file expands past the limits of {MAX_DEPTH} levels and {self._most_keys} keys.")
        self._characters += len(key) + (len(node.value) if isinstance(node, yaml.ScalarNode) else 0)
        if self._characters > MAX_CHARACTERS:
            raise empty.error(f"the file expands past the limit of {MAX_CHARACTERS // 2**20} MiB.")
        if key.startswith("\xa0") or (isinstance(node, yaml.ScalarNode) and not node.style and ":\xa0" in node.value):
            raise empty.error(f"{_NO_BREAK_SPACE}.")
        if node is None or node.tag.endswith(":null"):
            return empty
        if isinstance(node, yaml.ScalarNode):
            return Entry(self._path, line, key, node.value, node.tag)
        if isinstance(node, yaml.SequenceNode):
            items = [self.entry(key, each.start_mark.line + 1, each, depth + 1) for each in node.value]
            return Entry(self._path, line, key, items)
        own: dict[str, Entry] = {}
        merged: dict[str, Entry] = {}
        for name, value in node.value:
            if not isinstance(name, yaml.ScalarNode):
                raise empty.error(f"a key of {key} is not plain text.")
            entry = self.entry(name.value, name.start_mark.line + 1, value, depth + 1)
            if name.tag.endswith(":merge"):
                for source in entry.value if isinstance(entry.value, list) else [entry]:
                    merged = {**source.entries(), **merged}
            elif own.setdefault(name.value, entry) is not entry:
                raise entry.error(f"{name.value!r} is given twice, first on line {own[name.value].line}.")
        return Entry(self._path, line, key, {**merged, **own})
