"""Calls about how long the server keeps history. They take a server admin."""

from typing import Literal

from rayplex.client.calls import Calls
from rayplex.client.records import Record


class Retention(Record):
    kind: Literal["jobs", "runs", "events", "audit_log", "packages"]
    days: int | None
    """None is for ever."""
    due: int | None
    """How many are older than that, and are about to be removed. Packages are not counted."""


class RetentionCalls(Calls):
    def get_retention(self) -> list[Retention]:
        return list(map(Retention.parse, self._http.call("GET", "/retention")))

    def set_retention(self, *, dry_run: bool = False, **days: int | None) -> list[Retention]:
        """By kind. Those that are left out stay as they are."""
        return list(map(Retention.parse, self._http.call("PATCH", "/retention", query={"dry_run": dry_run}, body=days)))
