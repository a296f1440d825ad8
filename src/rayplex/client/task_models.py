"""What the server returns of published tasks and their runs."""

from collections.abc import Mapping
from typing import Any, Literal

from rayplex.client.models import Status, parse_spec
from rayplex.client.records import Record, build
from rayplex.core.clusters import ClusterSpec


class Schedule(Record):
    cron: str
    timezone: str = "UTC"
    overlap: Literal["skip", "queue", "replace", "allow"] = "skip"


class Binding(Record):
    """To the READY Standalone cluster that has this name now."""

    cluster: str
    virtual_cluster_id: str | None = None
    replica_sets: Mapping[str, int] | None = None
    uid: str = ""
    """If it is given, a cluster with another is refused."""


class Task(Record):
    name: str
    version: int
    versions: list[int]
    """Those that can still be run."""
    owner: str
    published_by: str
    published_ms: int
    mode: Literal["standalone", "rayjob-managed"]
    cluster: str | None
    cluster_uid: str | None
    virtual_cluster_id: str | None
    replica_sets: dict[str, int] | None
    stale: str | None
    """Why its binding no longer holds."""
    resources: ClusterSpec | None
    entrypoint: str
    archives: list[str]
    runtime_env: dict[str, Any]
    rayjob_config: dict[str, Any]
    secrets: list[str]
    schedule: Schedule | None
    next_run_ms: int | None
    runs: int
    last_run_status: Status | None

    @classmethod
    def parse(cls, data: Mapping[str, Any]) -> "Task":
        resources, schedule = data["resources"], data["schedule"]
        return build(
            cls, data, resources=resources and parse_spec(resources), schedule=schedule and build(Schedule, schedule)
        )


class CheckFinding(Record):
    file: str
    line: int
    rule: str
    message: str
    replacement: str


class CheckReport(Record):
    findings: list[CheckFinding]
    notices: list[str]
    """The settings that have no effect on the target's backend."""

    @classmethod
    def parse(cls, data: Mapping[str, Any]) -> "CheckReport":
        return build(cls, data, findings=[build(CheckFinding, each) for each in data["findings"]])


class Run(Record):
    task: str
    number: int
    version: int
    status: Status
    deployment_status: str
    """As a RayJob's."""
    reason: str | None
    message: str | None
    user: str
    scheduled: bool
    attempts: int
    cluster: str | None
    cluster_uid: str | None
    submission_id: str | None
    rayjob_config: dict[str, Any]
    """With the default cleanup, if that applies."""
    created_ms: int
    ended_ms: int | None
    cleanup_ms: int | None

    @property
    def finished(self) -> bool:
        return self.ended_ms is not None
