"""The record of who changed what."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Entry(NamedTuple):
    """Stored in the same transaction as the change."""

    user: str
    workspace: str | None
    """None for what concerns the whole server."""
    action: str
    target: str
    details: Mapping[str, Any]
