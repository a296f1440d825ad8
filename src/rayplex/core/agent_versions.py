"""The releases of Rayplex whose agent this server can work with. Jobs get their runtime from the agent."""

from rayplex.core.errors import UnavailableError
from rayplex.core.ray_versions import release_of

HEADER = "x-rayplex-version"
UNSTATED = "0.1.0"
"""Its agent does not send the header."""
OLDEST = "0.1.0"
"""Raise this when the server comes to need something of the agent or the runtime that an earlier one lacks."""


class AgentTooOldError(UnavailableError):
    pass


def check_agent_version(version: str) -> None:
    if release_of(version) < release_of(OLDEST):
        raise AgentTooOldError(
            f"The cluster's agent, and the runtime that it gives to jobs, are from Rayplex {version[:40]}, and this "
            f"server needs {OLDEST} or later. Upgrade Rayplex beside the head and restart the agent; jobs go on."
        )
