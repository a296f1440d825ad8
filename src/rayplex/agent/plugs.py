"""Keeps a node's free CPUs below zero, so that it starts no further task. `private/errand.py` has how.

The errand ends with the agent, which pulls all plugs. A node's CPUs are doubled for a moment while one goes in, and it
then carries the true number as a resource, from which `repair` puts it right after any crash.
"""

import asyncio
import contextlib
import json
from collections.abc import Mapping

from rayplex.agent.errands import start_errand
from rayplex.agent.tags import Tags
from rayplex.core.errors import UnavailableError
from rayplex.core.resources import Resources
from rayplex.runtime.membership import PLUGGED


class Plugs:
    def __init__(self, gcs_address: str, tags: Tags) -> None:
        self._gcs_address = gcs_address
        self._tags = tags
        self._cpus: dict[str, float] = {}
        self._errand: asyncio.subprocess.Process | None = None
        self._starting = asyncio.Lock()

    def has(self, node_id: str) -> bool:
        return node_id in self._cpus

    async def insert(self, node_id: str, cpus: float) -> None:
        async with self._starting:
            is_new = not self.has(node_id)
            if self._errand is None or self._errand.returncode is not None:
                self._errand, is_new = await start_errand("plug", self._gcs_address, {}, quiet=True), True
            self._cpus[node_id] = cpus
            if is_new:
                self._tell()

    def pull(self, node_id: str) -> None:
        if self._cpus.pop(node_id, None) is not None:
            self._tell()

    async def repair(self, totals: Mapping[str, Resources]) -> None:
        for node_id in [each for each in totals if PLUGGED in totals[each] and not self.has(each)]:
            with contextlib.suppress(UnavailableError):
                cpus = (await self._tags.resize(node_id, {})).get(PLUGGED)
                if cpus and (await self._tags.resize(node_id, {"CPU": cpus}))["CPU"] <= cpus:
                    await self._tags.resize(node_id, {PLUGGED: 0})

    def _tell(self) -> None:
        if self._errand and self._errand.stdin and self._errand.returncode is None:
            self._errand.stdin.write(json.dumps(self._cpus).encode() + b"\n")
            if not self._cpus:
                self._errand.stdin.close()
                self._errand = None
