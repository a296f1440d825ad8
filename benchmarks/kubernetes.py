"""A server with 1,000 RayClusters on a real API server. There is no operator: this writes their statuses."""

import random
import re
import statistics
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import psutil

from benchmarks.measuring import figure, seconds
from rayplex.client import Client, ClusterSpec, WorkerGroup
from tests.support.deployment import eventually
from tests.support.kubernetes import Kubernetes, Objects
from tests.support.stand_in import conditions
from tests.support.workspaces import Server

CLUSTERS, CHANGES, IDLE_S = 1000, 100, 60
_REQUESTS = re.compile(r'apiserver_request_total\{.*\bresource="(\w+)".*\bverb="(\w+)".*\} (\S+)')
_OURS = ("rayclusters", "rayjobs", "rayservices", "pods", "secrets", "events")


def report(objects: Objects, name: str, head_is_ready: bool) -> None:
    holding = conditions(HeadPodReady=head_is_ready, RayClusterProvisioned=True)
    objects.set_status("rayclusters", name, conditions=holding, readyWorkerReplicas=1, desiredWorkerReplicas=1)


def until_shown(objects: Objects, client: Client, head_is_ready: bool) -> None:
    report(objects, client.address.cluster, head_is_ready)
    while (client.get_cluster().status == "READY") != head_is_ready:
        pass


def requests_so_far(kubernetes: Kubernetes) -> Counter[str]:
    """By verb, as the API server counts them."""
    total = Counter[str]()
    for resource, verb, count in _REQUESTS.findall(kubernetes.http.get("/metrics").text):
        total[verb] += int(float(count)) * (resource in _OURS)
    return total


def run() -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        kubernetes = stack.enter_context(Kubernetes(folder))
        objects, server = stack.enter_context(kubernetes.namespace()), Server(folder).start()
        stack.callback(lambda: server.crash())
        client = server.client.of_cluster("default", "many")
        client.create_workspace(backend="kuberay", namespace=objects.name, kubeconfig=str(kubernetes.kubeconfig))
        names, spec = [f"c{number}" for number in range(CLUSTERS)], ClusterSpec([WorkerGroup("a", 1, 1)])
        creations = [seconds(lambda: client.of_cluster(name).create_cluster(spec)) for name in names]  # noqa: B023
        for name in names:
            eventually(lambda: objects.get("rayclusters", name))  # noqa: B023
            report(objects, name, True)

        def all_are_ready() -> bool:
            return {each.status for each in client.list_clusters()} == {"READY"}

        eventually(all_are_ready)
        figure("`cluster create`, one of the last 100", f"{1000 * statistics.median(creations[-100:]):.0f} ms")
        waits = [
            seconds(lambda: until_shown(objects, client.of_cluster(name), ready))  # noqa: B023
            for name in random.Random(0).sample(names, CHANGES // 2)
            for ready in (False, True)
        ]
        figure("A status change shows", f"{1000 * statistics.median(waits):.0f} ms, at most {1000 * max(waits):.0f} ms")
        figure(
            "Listing them all", f"{1000 * statistics.median(seconds(client.list_clusters) for _ in range(5)):.0f} ms"
        )

        process, before = psutil.Process(server.running.pid), requests_so_far(kubernetes)
        assert before["POST"] >= CLUSTERS, "the API server's counts are not being read"
        process.cpu_percent()
        time.sleep(IDLE_S)
        load, sent = process.cpu_percent(), requests_so_far(kubernetes) - before
        figure(f"Requests in {IDLE_S} idle seconds", f"{sent.pop('WATCH', 0)} watches renewed, {sent.total()} others")
        figure("The idle server", f"{load:.1f}% of a core, {process.memory_info().rss / 1e6:.0f} MB")
        server.crash()
        figure(
            "A restart, until all show READY", f"{seconds(lambda: (server.start(), eventually(all_are_ready))):.1f} s"
        )
