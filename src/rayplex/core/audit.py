"""Ray's record of where work ran, set against our history of who held each node."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum

CLOCK_SLACK_MS = 1000
"""Ray's times come from the nodes' clocks, and the history's from the server's."""


class Verdict(str, Enum):
    INSIDE = "inside"
    HELPER = "helper"
    OUTSIDE = "outside"
    BYPASSED = "bypassed"
    """The work was not submitted through Rayplex."""
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Placement:
    kind: str
    """driver, task, actor or bundle."""
    name: str
    node_id: str
    at_ms: int
    ray_job_id: str
    helper: bool = False
    """One of Ray's listed helpers, on the head."""
    moved: bool = False
    """It was placed again, at some time after `at_ms`: Ray keeps only the latest node, with the first time."""


@dataclass(frozen=True)
class RayRecord:
    own: Sequence[Placement]
    strangers: Sequence[Placement]
    """Of drivers that bypassed Rayplex while the job ran."""
    gaps: Sequence[str]


@dataclass(frozen=True)
class Holding:
    node_id: str
    holder: str
    from_ms: int
    until_ms: int | None


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    kind: str
    name: str
    node_id: str
    holder: str | None
    ray_job_id: str
    count: int


@dataclass(frozen=True)
class Audit:
    virtual_cluster_id: str | None
    verdict: Verdict
    findings: list[Finding]
    gaps: list[str]
    """Where Ray's record is cut short. The verdict covers only what it has."""


def audit(virtual_cluster_id: str | None, record: RayRecord, history: Iterable[Holding]) -> Audit:
    """`virtual_cluster_id` is None for a driver that bypassed Rayplex."""
    by_node: dict[str, list[Holding]] = {}
    for holding in history:
        by_node.setdefault(holding.node_id, []).append(holding)

    def holder_at(placement: Placement) -> str | None:
        def near(slack: int) -> list[str]:
            return [
                each.holder
                for each in by_node.get(placement.node_id, ())
                if placement.moved or each.from_ms - slack <= placement.at_ms
                if each.until_ms is None or placement.at_ms <= each.until_ms + slack
            ]

        return virtual_cluster_id if virtual_cluster_id in near(CLOCK_SLACK_MS) else next(iter(near(0)), None)

    def judge(placement: Placement, holder: str | None) -> Verdict:
        if virtual_cluster_id is None:
            return Verdict.BYPASSED
        return (
            Verdict.HELPER if placement.helper else Verdict.INSIDE if holder == virtual_cluster_id else Verdict.OUTSIDE
        )

    own = [(each, holder_at(each)) for each in record.own]
    judged = [(judge(each, holder), each, holder) for each, holder in own]
    judged += [
        (Verdict.BYPASSED, each, virtual_cluster_id)
        for each in record.strangers
        if holder_at(each) == virtual_cluster_id
    ]
    counts = Counter(
        (verdict, each.kind, each.name, each.node_id, holder, each.ray_job_id) for verdict, each, holder in judged
    )
    findings = [Finding(*key, count) for key, count in sorted(counts.items(), key=lambda item: item[0][:4])]

    if virtual_cluster_id is None:
        overall = Verdict.BYPASSED
    elif any(finding.verdict is Verdict.OUTSIDE for finding in findings):
        overall = Verdict.OUTSIDE
    else:
        overall = Verdict.INSIDE if record.own else Verdict.UNKNOWN
    return Audit(virtual_cluster_id, overall, findings, list(record.gaps))
