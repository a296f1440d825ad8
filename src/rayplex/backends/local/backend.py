"""Starts and ends the processes of a cluster on this machine."""

import asyncio
import hashlib
import itertools
import json
import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Collection, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import psutil

from rayplex.backends.local.processes import Process, end, first_to_end
from rayplex.core.clusters import AgentAddress, Cluster, WorkerGroup
from rayplex.core.errors import UnavailableError
from rayplex.core.nodes import STAY_ON_LOOPBACK, NodeSpec, preload_setting
from rayplex.core.resources import MACHINE_LABEL
from rayplex.files import read_json, secret, write_json

START_TIMEOUT_S = 180
_HEAD, _AGENT, _WORKER = "head", "agent", "worker-"
_MIN_OBJECT_STORE = 100 * 2**20
# A job must inherit neither the server's secrets nor the client settings of the shell that started it.
_NOT_INHERITED = (
    "RAYPLEX_",
    "RAY_AUTH_",
    "RAY_ADDRESS",
    "RAY_API_SERVER_ADDRESS",
    "RAY_DASHBOARD_ADDRESS",
    "VIRTUAL_CLUSTER_ID",
)


def end_cluster(folder: Path) -> None:
    """End the cluster whose state is in `folder`. This needs no server."""
    end(Process.all_in(folder))
    link = folder / "ray"
    if link.is_symlink():
        # Once a reboot has emptied /tmp, the name may be someone else's.
        if (link / "owner").is_file() and (link / "owner").read_text() == folder.name:
            shutil.rmtree(link.resolve(), ignore_errors=True)
        link.unlink()


class LocalBackend:
    def __init__(self, clusters_folder: Path, work_dir: Path) -> None:
        self._clusters_folder = clusters_folder
        self._work_dir = work_dir
        self._lock = asyncio.Lock()

    async def start(self, cluster: Cluster) -> None:
        folder = self._folder(cluster)
        head = Process(folder, _HEAD)
        async with self._lock:
            if not head.is_running():
                await asyncio.to_thread(end_cluster, folder)
                _make_ray_folder(folder)
                await self._start_node(cluster, head, WorkerGroup(_HEAD, 1, cpus=0), None)
            workers = await self._add_workers(cluster, {group.name: group.count for group in cluster.worker_groups})
        await _ready(head)
        await self.reach_agent(cluster)
        for worker in workers:
            await _ready(worker)

    async def reach_agent(self, cluster: Cluster) -> AgentAddress | None:
        folder = self._folder(cluster)
        async with self._lock:
            if not Process(folder, _HEAD).is_running():
                # Workers would go on for a minute, running jobs that nobody can see or stop. Ray's logs are kept.
                await asyncio.to_thread(end, Process.all_in(folder))
            head = Process(folder, _HEAD).info()
            if head is None:
                return None
            agent, token = Process(folder, _AGENT), secret(folder / "agent-token")
            if not agent.is_running():
                env = {**_environment(folder), **STAY_ON_LOOPBACK, "RAYPLEX_AGENT_TOKEN": token}
                await asyncio.to_thread(agent.start, "rayplex.agent", [head["gcs_address"]], env)
            return AgentAddress((await _ready(agent))["address"], token)

    async def add_workers(self, cluster: Cluster, counts: Mapping[str, int], dead: Collection[str]) -> None:
        async with self._lock:
            if Process(self._folder(cluster), _HEAD).is_running():
                if stuck := [each for each in self._workers(cluster) if (each.info() or {}).get("node_id") in dead]:
                    await asyncio.to_thread(end, stuck)
                await self._add_workers(cluster, counts)

    async def until_a_worker_ends(self, cluster: Cluster) -> str | None:
        worker = await first_to_end(self._workers(cluster))
        joined = worker.info_file.exists()
        failure = None if joined else f"The {worker.name} could not start: {worker.last_words()} (see {worker.log})"
        if not joined:
            await asyncio.to_thread(end, [worker])
        return failure

    def ended_workers(self, cluster: Cluster) -> set[str]:
        ended = (each for each in self._workers(cluster) if not each.is_running())
        return {info["node_id"] for worker in ended if (info := read_json(worker.info_file))}

    def worker_memory(self, cluster: Cluster) -> int:
        return _share_of_memory(cluster) * 7 // 10

    async def stop(self, cluster: Cluster) -> None:
        async with self._lock:
            await asyncio.to_thread(end_cluster, self._folder(cluster))

    def _folder(self, cluster: Cluster) -> Path:
        folder = self._clusters_folder / cluster.uid
        folder.mkdir(exist_ok=True)
        return folder

    def _workers(self, cluster: Cluster) -> list[Process]:
        return [each for each in Process.all_in(self._folder(cluster)) if each.name.startswith(_WORKER)]

    async def _add_workers(self, cluster: Cluster, counts: Mapping[str, int]) -> list[Process]:
        """Returns those that it has started. Each takes the lowest free number, which is part of its machine's name."""
        folder, started = self._folder(cluster), []
        if ended := [each for each in self._workers(cluster) if not each.is_running()]:
            await asyncio.to_thread(end, ended)
        for group in cluster.worker_groups:
            slots = (Process(folder, f"{_WORKER}{group.name}-{index}") for index in range(group.most))
            vacant = [each for each in slots if not each.is_running()]
            for worker in vacant[: max(counts.get(group.name, 0) - group.most + len(vacant), 0)]:
                await self._start_node(cluster, worker, group, Process(folder, _HEAD).info_file)
                started.append(worker)
        return started

    async def _start_node(self, cluster: Cluster, process: Process, group: WorkerGroup, head_info: Path | None) -> None:
        folder = self._folder(cluster)
        spec = NodeSpec(
            group.name,
            cpus=group.cpus,
            gpus=int(group.resources.get("GPU", 0)),
            resources={name: amount for name, amount in group.resources.items() if name != "GPU"},
            labels={MACHINE_LABEL: _machine_label(process.name)},
            memory=self.worker_memory(cluster),
            object_store_memory=max(_share_of_memory(cluster) * 3 // 10, _MIN_OBJECT_STORE),
            folder=tempfile.mkdtemp(prefix="", dir=(folder / "ray").resolve()),
            work_dir=str(self._work_dir if self._work_dir.is_dir() else folder / "ray"),
            head_info_file=str(head_info) if head_info else None,
            preload=preload_setting(os.environ),
        )
        env = _environment(folder)
        if spec.gpus:
            env["CUDA_VISIBLE_DEVICES"] = ",".join(_claim_gpus(folder, process.name, spec.gpus))
        await asyncio.to_thread(process.start, "rayplex.agent.node", [json.dumps(asdict(spec))], env)


def _share_of_memory(cluster: Cluster) -> int:
    """The nodes share this machine, so each gets a share of its memory, split as Ray splits a whole machine's."""
    return psutil.virtual_memory().total // (cluster.most_workers + 1)


def _machine_label(process_name: str) -> str:
    """A label's value has fewer characters to choose from than a node type, and at most 63."""
    name = process_name.removeprefix(_WORKER)
    if re.fullmatch(r"[a-zA-Z0-9][a-zA-Z0-9_.-]{0,62}", name):
        return name
    return f"{hashlib.sha256(name.encode()).hexdigest()[:8]}-{name.rpartition('-')[2]}"


def _claim_gpus(folder: Path, worker: str, count: int) -> list[str]:
    """Each raylet numbers its GPUs from 0, so without devices of its own every node would use the machine's first."""
    claims_file = folder / "ray" / "gpus.json"
    claims: dict[str, list[str]] = read_json(claims_file) or {}
    if worker not in claims:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        devices = map(str, itertools.count()) if visible is None else filter(None, visible.split(","))
        first = sum(map(len, claims.values()))
        claims[worker] = list(itertools.islice(devices, first, first + count))
        if len(claims[worker]) < count:
            raise UnavailableError(f"The nodes have more GPUs than CUDA_VISIBLE_DEVICES={visible} allows.")
        write_json(claims_file, claims)
    return claims[worker]


def _make_ray_folder(folder: Path) -> None:
    """Ray's sockets need a shorter path than a home may have, so the home only links to their folder."""
    ray_folder = Path(tempfile.mkdtemp(prefix="rpx", dir="/tmp"))
    (ray_folder / "owner").write_text(folder.name)
    (folder / "ray").symlink_to(ray_folder)


def _environment(folder: Path) -> dict[str, str]:
    env = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)}
    return {
        **env,
        # So that a job's `python` is the one that has Ray, even if its environment was never activated.
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{env.get('PATH', os.defpath)}",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secret(folder / "ray-token"),
    }


async def _ready(process: Process) -> Any:
    deadline = time.monotonic() + START_TIMEOUT_S
    while (info := process.info()) is None:
        if not process.is_running():
            raise UnavailableError(f"The {process.name} could not start: {process.last_words()} (see {process.log})")
        if time.monotonic() > deadline:
            raise UnavailableError(f"The {process.name} did not start in {START_TIMEOUT_S} s (see {process.log})")
        await asyncio.sleep(0.02)
    return info
