"""Detached work that outlives the job that made it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Leftover:
    kind: str
    """actor, placement_group, or job: one that was submitted from inside its owner."""
    id: str
    name: str
    namespace: str
    class_name: str
    state: str
    virtual_cluster_id: str
    ray_submission_id: str
