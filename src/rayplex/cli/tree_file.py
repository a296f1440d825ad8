"""Reads the file of `rayplex vcluster apply`."""

from pathlib import Path
from typing import Any

from rayplex.cli.settings import SETTINGS, name_of, names
from rayplex.cli.yaml_file import read_yaml
from rayplex.client import RayplexError
from rayplex.core import quantities
from rayplex.core.names import PRIMARY, SEPARATOR
from rayplex.yaml_file import Entry

_CHILDREN = "virtual_clusters"


class TreeFile:
    def __init__(self, path: Path) -> None:
        root = read_yaml(path)
        top = root.fields(("primary", _CHILDREN))
        if _CHILDREN not in top or top[_CHILDREN].value is None:
            raise top.get(_CHILDREN, root).error(
                f"there are no {_CHILDREN}. To remove them all, write `{_CHILDREN}: {{}}`."
            )
        self._entries: dict[str, Entry] = {PRIMARY: top["primary"]} if "primary" in top else {}
        self.primary = _policy(top["primary"].fields(SETTINGS)) if "primary" in top else {}
        self.virtual_clusters = self._branches(top[_CHILDREN], "")
        self.ids = self._entries.keys()

    def blame(self, error: RayplexError) -> RayplexError:
        """The server's refusal, with the line that caused it."""
        entry = self._entries.get(str(error.details.get("virtual_cluster_id")))
        if entry is None:
            return error
        at_fault = entry.fields((*SETTINGS, "divisible", _CHILDREN)).get(name_of(error.details.get("setting")), entry)
        return at_fault.error(str(error))

    def _branches(self, children: Entry, prefix: str) -> dict[str, Any]:
        branches = {}
        for name, entry in children.entries().items():
            self._entries[prefix + name] = entry
            fields = entry.fields((*SETTINGS, "divisible", _CHILDREN))
            below, divisible = fields.pop(_CHILDREN, None), fields.pop("divisible", None)
            branches[name] = {
                "divisible": divisible.read(quantities.yes_or_no) if divisible else bool(below),
                "policy": _policy(fields),
                _CHILDREN: self._branches(below, prefix + name + SEPARATOR) if below else {},
            }
        return branches


def _policy(fields: dict[str, Entry]) -> dict[str, Any]:
    policy = {}
    for name, entry in fields.items():
        field, parse, _ = SETTINGS[name]
        if isinstance(entry.value, list) and parse is names:
            policy[field] = names(",".join(each.read(str) for each in entry.value))
        elif entry.value is not None:
            counts = {} if parse else {key: each.read(quantities.whole_number) for key, each in entry.entries().items()}
            policy[field] = entry.read(parse) if parse else counts
    return policy
