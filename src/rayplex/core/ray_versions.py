"""The releases of Ray that the fence and the agent are known to work with."""

import re
from functools import cache

from rayplex.core.errors import InvalidError

OLDEST = (2, 55, 1)
"""The first that can move a tag on a live raylet."""
NEWEST = (2, 61)
"""With any patch release."""


@cache
def installed_ray() -> str:
    from importlib.metadata import version

    return version("ray")


def release_of(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:3]))


def check_ray_version(version: str) -> None:
    release = release_of(version)
    if not (release >= OLDEST and release[:2] <= NEWEST):
        oldest, newest = (".".join(map(str, each)) for each in (OLDEST, NEWEST))
        raise InvalidError(
            f"Ray {version} is not supported: Rayplex can fence jobs on Ray {oldest} to {newest}.x only."
        )
