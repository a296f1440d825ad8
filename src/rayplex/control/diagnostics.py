"""A cluster's events and node logs, also after it has gone."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rayplex.backends.contract import DIAGNOSIS
from rayplex.control.services import Services
from rayplex.core.names import PRIMARY
from rayplex.core.scheduling.outcome import Event
from rayplex.store import schedules

MOST_EVENTS = 200


@dataclass(frozen=True)
class Diagnostics:
    diagnosis: Sequence[str]
    """Plain sentences on what is wrong."""
    events: Sequence[Event]
    logs: Mapping[str, str]


async def keep(services: Services, cluster_uid: str, logs: Mapping[str, str]) -> None:
    if logs:
        await services.archive.put(_key(cluster_uid), json.dumps(logs).encode())


async def read(services: Services, cluster_uid: str, live: Mapping[str, str]) -> Diagnostics:
    """With no `live` logs, those from when it last ran."""
    events = await services.database.run(schedules.events_of_virtual_cluster, cluster_uid, PRIMARY, MOST_EVENTS)
    return of(events, live or json.loads(await services.archive.read(_key(cluster_uid)) or "{}"))


def of(events: Sequence[Event], node_logs: Mapping[str, str]) -> Diagnostics:
    logs = dict(node_logs)
    return Diagnostics(logs.pop(DIAGNOSIS, "").splitlines(), events, logs)


async def remove(services: Services, cluster_uid: str) -> None:
    await services.archive.remove(_key(cluster_uid))


def _key(cluster_uid: str) -> str:
    return f"clusters/{cluster_uid}.json"
