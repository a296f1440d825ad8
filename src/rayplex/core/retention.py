"""For how long each kind of history is kept."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from rayplex.core.metering import DAY_MS
from rayplex.core.policy import check_range

MAX_DAYS = 36_500


@dataclass(frozen=True)
class Retention:
    """In days, where None is for ever. Usage is not here, because it is always kept."""

    jobs: int | None = None
    runs: int | None = None
    events: int | None = None
    audit_log: int | None = None
    packages: int | None = 7

    def amended(self, changes: Mapping[str, int | None]) -> "Retention":
        for kind, days in changes.items():
            if days is not None:
                check_range(f"the days for {kind}", days, 1, MAX_DAYS)
        return replace(self, **changes)

    def cutoffs(self, now_ms: int) -> dict[str, int]:
        """Of each kind that expires: what ended before then is due."""
        return {kind: now_ms - days * DAY_MS for kind, days in vars(self).items() if days is not None}


FOR_A_NEW_HOME = Retention(jobs=90, runs=90, events=90, audit_log=400)
"""A home from before there was retention keeps all its history until an admin says otherwise."""
