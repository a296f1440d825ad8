"""What `rayplex doctor` reports."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    check: str
    result: Literal["ok", "warning", "problem"]
    found: str
    remedy: str | None = None
