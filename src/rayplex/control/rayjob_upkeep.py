"""Looks after the RayJobs of one namespace whose runs have ended, or are not known."""

import asyncio
import contextlib

from rayplex.backends.kuberay.rayjobs import RayJobBackend
from rayplex.control.clusters import Clusters
from rayplex.control.live_runs import LiveRuns
from rayplex.control.tasks import Tasks
from rayplex.core.errors import ConflictError, RayplexError
from rayplex.signals import Signal

KEPT_RAYJOBS = 3
"""Of each task, once they have finished and their clusters have gone."""
PAUSE_S, RETRY_S = 0.2, 1.0


async def keep_up(backend: RayJobBackend, clusters: Clusters, tasks: Tasks, runs: LiveRuns) -> None:
    namespace, due = backend.namespace, asyncio.Event()

    async def note(signal: Signal) -> None:
        await signal.until(due.set)

    noting = [asyncio.create_task(note(each)) for each in (namespace.changed, tasks.changed, runs.finished)]
    try:
        while True:
            await due.wait()
            due.clear()
            try:
                if namespace.synced:
                    await _tidy(backend, clusters, tasks, runs)
            except RayplexError:
                due.set()
                await asyncio.sleep(RETRY_S)
            await asyncio.sleep(PAUSE_S)
    finally:
        for each in noting:
            each.cancel()


async def _tidy(backend: RayJobBackend, clusters: Clusters, tasks: Tasks, runs: LiveRuns) -> None:
    workspace = backend.namespace.workspace.name
    for owner in backend.held() - runs.clusters_in_use():
        await backend.release(owner)
    for found in backend.clusters_without(clusters.with_uid):
        with contextlib.suppress(ConflictError):
            await clusters.adopt(found)
    await backend.prune({name: KEPT_RAYJOBS for within, name in tasks.all if within == workspace})
