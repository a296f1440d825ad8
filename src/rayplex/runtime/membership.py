"""Which virtual cluster a job belongs to, and the tags that say the same of a node."""

import json
from collections.abc import Mapping
from typing import NamedTuple, TypeVar

METADATA_KEY = "rayplex.membership"
TAG_PREFIX = "rayplex_tag_"
NAMESPACE_ROOT = "rayplex/"
HEAD_RESOURCE = "node:__internal_head__"
SLIVER = 0.0001
"""How much of its tag each task, actor and bundle asks for: the smallest amount that Ray counts."""
DRAINING, PLUGGED = f"{TAG_PREFIX}draining", f"{TAG_PREFIX}plugged"
"""Marks on a node, hidden like tags. Their amounts are its deadline in seconds, or 1 for none; and its true CPUs."""
KV_NAMESPACE = "rayplex"
REQUESTS = "requests/"

_V = TypeVar("_V")


def tag_name(tag: int) -> str:
    return f"{TAG_PREFIX}{tag}"


def tags_in(resources: Mapping[str, object]) -> set[int]:
    """The tags among `resources`, leaving out the copies that Ray makes of them for placement groups."""
    suffixes = (name[len(TAG_PREFIX) :] for name in resources if name.startswith(TAG_PREFIX))
    return {int(suffix) for suffix in suffixes if suffix.isdigit()}


def without_tags(resources: Mapping[str, _V]) -> dict[str, _V]:
    return {name: amount for name, amount in resources.items() if not name.startswith(TAG_PREFIX)}


def requests_key(tag: str, ray_submission_id: str) -> str:
    """Where in the GCS a job's `request_resources` is kept."""
    return f"{REQUESTS}{tag}/{ray_submission_id}"


def driver_key(ray_submission_id: str) -> str:
    """Where a job's first driver says which Ray job it is."""
    return f"driver/{ray_submission_id}"


def grace_key(ray_submission_id: str) -> str:
    """Where the agent says how many seconds a job that it stops has to end."""
    return f"grace/{ray_submission_id}"


def secrets_key(ray_submission_id: str) -> str:
    """Where a job's secrets are kept. Its runtime environment would show them to all who can see the job."""
    return f"secrets/{ray_submission_id}"


def prefix_of(virtual_cluster_id: str) -> str:
    """What goes before each of a virtual cluster's namespaces, which keeps its names from other tenants'."""
    return f"{NAMESPACE_ROOT}{virtual_cluster_id}/"


class Membership(NamedTuple):
    virtual_cluster_id: str
    tag: str
    ray_cluster_id: str
    """A job may start a private Ray of its own, which has no tags; the fence holds on this cluster only."""
    fence_uri: str
    serve_port: int
    ray_submission_id: str | None
    """The attempt that the work belongs to; None for what `serve deploy` starts."""
    has_secrets: bool = False

    @property
    def prefix(self) -> str:
        return prefix_of(self.virtual_cluster_id)

    def encode(self) -> str:
        return json.dumps(self._asdict())

    @classmethod
    def decode(cls, text: str) -> "Membership":
        return cls(**json.loads(text))
