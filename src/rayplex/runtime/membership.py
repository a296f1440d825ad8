"""Which virtual cluster a job belongs to, and the tags that say the same of a node."""

import json
from collections.abc import Mapping
from typing import NamedTuple, TypeVar

METADATA_KEY = "rayplex.membership"
TAG_PREFIX = "rayplex_tag_"
SLIVER = 0.0001
"""How much of its tag each task, actor and bundle asks for: the smallest amount that Ray counts."""

_V = TypeVar("_V")


def tag_name(tag: int) -> str:
    return f"{TAG_PREFIX}{tag}"


def tags_in(resources: Mapping[str, object]) -> set[int]:
    """The tags among `resources`, leaving out the copies that Ray makes of them for placement groups."""
    suffixes = (name[len(TAG_PREFIX) :] for name in resources if name.startswith(TAG_PREFIX))
    return {int(suffix) for suffix in suffixes if suffix.isdigit()}


def without_tags(resources: Mapping[str, _V]) -> dict[str, _V]:
    return {name: amount for name, amount in resources.items() if not name.startswith(TAG_PREFIX)}


class Membership(NamedTuple):
    virtual_cluster_id: str
    tag: str
    ray_cluster_id: str
    """A job may start a private Ray of its own, which has no tags; the fence holds on this cluster only."""
    fence_uri: str

    def encode(self) -> str:
        return json.dumps(self._asdict())

    @classmethod
    def decode(cls, text: str) -> "Membership":
        return cls(**json.loads(text))
