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
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import psutil

from rayplex import __version__
from rayplex.backends.contract import Unwatched
from rayplex.backends.local import node_logs
from rayplex.backends.local.inheritance import inherited
from rayplex.backends.local.processes import Process, end, first_to_end
from rayplex.core.clusters import AgentAddress, Cluster, ClusterSpec, WorkerGroup, check_local_size
from rayplex.core.errors import ConflictError, UnavailableError
from rayplex.core.names import invalid
from rayplex.core.nodes import STAY_ON_LOOPBACK, NodeSpec, preload_setting
from rayplex.core.ray_versions import installed_ray
from rayplex.core.resources import MACHINE_LABEL
from rayplex.files import read_json, secret, write_json

START_TIMEOUT_S = 180
_HEAD, _AGENT, _WORKER = "head", "agent", "worker-"
_MIN_OBJECT_STORE = 100 * 2**20


def end_cluster(folder: Path) -> None:
    """End the cluster whose state is in `folder`. This needs no server."""
    end(Process.all_in(folder))
    link = folder / "ray"
    if link.is_symlink():
        # Once a reboot has emptied /tmp, the name may be someone else's.
        if (link / "owner").is_file() and (link / "owner").read_text() == folder.name:
            shutil.rmtree(link.resolve(), ignore_errors=True)
        link.unlink()


class LocalBackend(Unwatched):
    adds_workers = True
    redial_s = 0.1

    def __init__(self, clusters_folder: Path, work_dir: Path) -> None:
        self._clusters_folder = clusters_folder
        self._work_dir = work_dir
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    @property
    def fixed_ray_version(self) -> str:
        return installed_ray()

    def resolve(self, spec: ClusterSpec) -> ClusterSpec:
        check_local_size(spec)
        if spec.ray_version not in (None, installed_ray()):
            raise invalid(
                f"ray_version is {spec.ray_version}, and the local backend can run only its own, {installed_ray()}."
            )
        return replace(spec, ray_version=installed_ray())

    def not_honoured(self, spec: ClusterSpec) -> list[str]:
        notices = (
            [f"The image {spec.image} is not used: local nodes run in the server's environment."] if spec.image else []
        )
        if spec.head_cpus or spec.head_memory:
            notices.append("The head's CPU and memory count toward quotas, but nothing holds a local head to them.")
        return notices

    async def start(self, cluster: Cluster) -> None:
        # Whoever stops the cluster meanwhile must find every process that this starts.
        head, *workers = await asyncio.shield(self._launch(cluster))
        await _ready(head)
        await asyncio.shield(self.reach_agent(cluster))
        for worker in workers:
            await _ready(worker)

    async def _launch(self, cluster: Cluster) -> list[Process]:
        folder = self._folder(cluster)
        head = Process(folder, _HEAD)
        async with self._locks[cluster.uid]:
            if not head.is_running():
                await asyncio.to_thread(end_cluster, folder)
                _make_ray_folder(folder)
                await self._start_node(cluster, head, WorkerGroup(_HEAD, 1, cpus=0), None)
            return [
                head,
                *await self._add_workers(cluster, {each.name: each.count for each in cluster.spec.worker_groups}),
            ]

    async def reach_agent(self, cluster: Cluster) -> AgentAddress | None:
        folder = self._folder(cluster)
        async with self._locks[cluster.uid]:
            if not Process(folder, _HEAD).is_running():
                # Workers would go on for a minute, running jobs that nobody can see or stop. Ray's logs are kept.
                await asyncio.to_thread(end, Process.all_in(folder))
            head = Process(folder, _HEAD).info()
            if head is None:
                return None
            agent, token = Process(folder, _AGENT), secret(folder / "agent-token")
            # After an upgrade it is replaced, so that new jobs get this release's runtime.
            if not agent.is_running() or ((ready := agent.info()) and ready.get("version") != __version__):
                env = {**_environment(folder), **STAY_ON_LOOPBACK, "RAYPLEX_AGENT_TOKEN": token}
                await asyncio.to_thread(agent.start, "rayplex.agent", [head["gcs_address"]], env)
            return AgentAddress((await _ready(agent))["address"], token)

    async def add_workers(
        self, cluster: Cluster, counts: Mapping[str, int], dead: Collection[str], retired: Collection[str]
    ) -> None:
        async with self._locks[cluster.uid]:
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

    def head_has_ended(self, cluster: Cluster) -> bool:
        return not Process(self._folder(cluster), _HEAD).is_running()

    def ended_workers(self, cluster: Cluster) -> set[str]:
        ended = (each for each in self._workers(cluster) if not each.is_running())
        return {info["node_id"] for worker in ended if (info := read_json(worker.info_file))}

    def worker_memory(self, spec: ClusterSpec) -> int:
        return _share_of_memory(spec) * 7 // 10

    async def stop(self, cluster: Cluster) -> None:
        async with self._locks[cluster.uid]:
            await asyncio.to_thread(end_cluster, self._folder(cluster))

    async def node_logs(self, cluster: Cluster) -> dict[str, str]:
        return await asyncio.to_thread(node_logs.read, self._folder(cluster))

    async def delete(self, cluster: Cluster) -> None:
        await asyncio.to_thread(shutil.rmtree, self._folder(cluster), ignore_errors=True)
        self._locks.pop(cluster.uid, None)

    def _folder(self, cluster: Cluster) -> Path:
        return self._clusters_folder / cluster.uid

    def _workers(self, cluster: Cluster) -> list[Process]:
        return [each for each in Process.all_in(self._folder(cluster)) if each.name.startswith(_WORKER)]

    async def _add_workers(self, cluster: Cluster, counts: Mapping[str, int]) -> list[Process]:
        """Returns those that it has started. Each takes the lowest free number, which is part of its machine's name."""
        folder, started = self._folder(cluster), []
        if ended := [each for each in self._workers(cluster) if not each.is_running()]:
            await asyncio.to_thread(end, ended)
        for group in cluster.spec.worker_groups:
            running = {
                each.name for each in self._workers(cluster) if each.name.rpartition("-")[0] == _WORKER + group.name
            }
            names = (name for index in itertools.count() if (name := f"{_WORKER}{group.name}-{index}") not in running)
            for name in itertools.islice(names, max(counts.get(group.name, 0) - len(running), 0)):
                started.append(Process(folder, name))
                await self._start_node(cluster, started[-1], group, Process(folder, _HEAD).info_file)
        return started

    async def _start_node(self, cluster: Cluster, process: Process, group: WorkerGroup, head_info: Path | None) -> None:
        folder = self._folder(cluster)
        spec = NodeSpec(
            group.name,
            cpus=group.ray_cpus,
            gpus=int(group.resources.get("GPU", 0)),
            resources={name: amount for name, amount in group.resources.items() if name != "GPU"},
            labels={MACHINE_LABEL: _machine_label(process.name)},
            memory=group.memory or self.worker_memory(cluster.spec),
            object_store_memory=max(
                min(group.memory or 2**60, _share_of_memory(cluster.spec)) * 3 // 10, _MIN_OBJECT_STORE
            ),
            folder=str(await asyncio.to_thread(node_logs.new_folder, folder, process.name)),
            work_dir=str(self._work_dir if self._work_dir.is_dir() else folder / "ray"),
            head_info_file=str(head_info) if head_info else None,
            preload=preload_setting(os.environ),
        )
        env = _environment(folder)
        if spec.gpus:
            env["CUDA_VISIBLE_DEVICES"] = ",".join(_claim_gpus(folder, process.name, spec.gpus))
        await asyncio.to_thread(process.start, "rayplex.agent.node", [json.dumps(asdict(spec))], env)


class NoLocalNodes(LocalBackend):
    """For a server in a pod, where a local job could read its credentials for Kubernetes."""

    def resolve(self, spec: ClusterSpec) -> ClusterSpec:
        raise ConflictError("This server runs in a pod, and starts no local nodes. Use a workspace on Kubernetes.")


def _share_of_memory(spec: ClusterSpec) -> int:
    """The nodes share this machine, so each gets a share of its memory, split as Ray splits a whole machine's."""
    return psutil.virtual_memory().total // (spec.most_workers + 1)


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
        everyones = (read_json(each) or {} for each in folder.parent.glob("*/ray/gpus.json"))
        taken = {device for each in everyones for devices in each.values() for device in devices}
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        devices = map(str, itertools.count()) if visible is None else filter(None, visible.split(","))
        claims[worker] = list(itertools.islice((each for each in devices if each not in taken), count))
        if len(claims[worker]) < count:
            raise UnavailableError(f"The nodes have more GPUs than CUDA_VISIBLE_DEVICES={visible} allows.")
        write_json(claims_file, claims)
    return claims[worker]


def _make_ray_folder(folder: Path) -> None:
    """Ray's sockets need a shorter path than a home may have, so the home only links to their folder."""
    ray_folder = Path(tempfile.mkdtemp(prefix="rpx", dir="/tmp"))
    folder.mkdir(exist_ok=True)
    (ray_folder / "owner").write_text(folder.name)
    (folder / "ray").symlink_to(ray_folder)


def _environment(folder: Path) -> dict[str, str]:
    env = inherited(os.environ)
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
