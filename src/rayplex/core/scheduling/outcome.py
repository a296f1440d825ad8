"""What the scheduler has decided since it was last asked. All of it is stored before any of it is acted on."""

from dataclasses import dataclass, field
from typing import NamedTuple

from rayplex.core.audit_log import Entry
from rayplex.core.jobs import Job
from rayplex.core.scheduling.fair_share import Use
from rayplex.core.tree import Node, VirtualCluster


class Event(NamedTuple):
    at_ms: int
    virtual_cluster_id: str
    submission_id: str | None
    job_uid: str | None
    message: str


class Move(NamedTuple):
    at_ms: int
    node_id: str
    node_type: str
    holder: str | None
    """None if the node has died."""
    cause: str


@dataclass
class Outcome:
    clusters: dict[str, VirtualCluster | None] = field(default_factory=dict)
    nodes: dict[str, Node | None] = field(default_factory=dict)
    """The latest state of each that changed; None if it is gone."""
    moves: list[Move] = field(default_factory=list)
    jobs: dict[str, Job] = field(default_factory=dict)
    """The latest state of each job that changed, by uid."""
    new_jobs: dict[str, str | None] = field(default_factory=dict)
    """Which of them are new, with the idempotency key of each."""
    waits: list[tuple[Job, int]] = field(default_factory=list)
    """The jobs that started, and for how many milliseconds each was queued."""
    events: list[Event] = field(default_factory=list)
    uses: dict[str, Use] = field(default_factory=dict)
    cordons: dict[str, int | None] | None = None
    """All of them, if any changed."""
    sealed: dict[str, int] | None = None
    audit: list[Entry] = field(default_factory=list)
    recheck: set[str] = field(default_factory=set)
    """Nodes whose tag or drain may now have to be another."""

    @property
    def has_news(self) -> bool:
        """Whether there is anything to store."""
        return bool(self.clusters or self.nodes or self.jobs or self.events or self.audit) or self.cordons is not None
