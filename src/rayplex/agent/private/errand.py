"""Errands that need a Ray driver, which the agent is not: `python -m … ERRAND GCS_ADDRESS`, with JSON in and out."""

import asyncio
import contextlib
import faulthandler
import itertools
import json
import logging
import os
import sys
import time
from typing import Any

import ray

from rayplex.agent.errands import TIMEOUT_S
from rayplex.core.resources import NODE_LABEL
from rayplex.runtime.membership import PLUGGED
from rayplex.runtime.private import fence

_SURVEY_TIMEOUT_S = 40


def _connect(gcs_address: str, namespace: str = "_ray_internal_rayplex") -> None:
    ray.init(gcs_address, namespace=namespace, log_to_driver=False, logging_level=logging.ERROR)


def plug(gcs_address: str, first: dict[str, float]) -> None:
    """Each line of input has the CPUs of all the nodes that are to be plugged. Runs until the input ends.

    A task that waits for another lends its CPUs to the node, and takes them back whether or not they are still there.
    So the plug takes CPUs that are added just for it, and they are removed while it has lent them.
    """
    _connect(gcs_address)
    mark = PLUGGED

    def resize(node_id: str, resources: dict[str, float]) -> Any:
        return ray._private.worker.global_worker.gcs_client.resize_raylet_resource_instances(node_id, resources)

    def remove_cpus(node_id: str, cpus: float) -> None:
        while resize(node_id, {"CPU": cpus})["CPU"] > cpus:
            time.sleep(0.005)
        resize(node_id, {mark: 0})

    def on(node_id: str, function: Any, cpus: float) -> Any:
        return ray.remote(function).options(num_cpus=cpus, max_retries=0, label_selector={NODE_LABEL: node_id}).remote

    def hold(node_id: str, cpus: float) -> None:
        ray.get(on(node_id, remove_cpus, 0)(node_id, cpus))
        time.sleep(10**9)

    plugs: dict[str, Any] = {}
    for wanted in itertools.chain([first], map(json.loads, sys.stdin)):
        for node_id in plugs.keys() - wanted.keys():
            ray.cancel(plugs.pop(node_id), force=True)
        for node_id in wanted.keys() - plugs.keys():
            plugs[node_id] = on(node_id, hold, wanted[node_id])(node_id, wanted[node_id])
            with contextlib.suppress(ray.exceptions.RayError, ValueError):
                resize(node_id, {"CPU": 2 * wanted[node_id], mark: wanted[node_id]})


def survey(gcs_address: str, _: object) -> dict[str, bool | None]:
    """Whether each node has Rayplex installed; None if it did not answer."""
    _connect(gcs_address)

    def has_package() -> bool:
        from importlib.util import find_spec

        return find_spec("rayplex") is not None

    alive = [node["NodeID"] for node in ray.nodes() if node["Alive"]]
    answers = {
        each: ray.remote(has_package).options(num_cpus=0, label_selector={NODE_LABEL: each}).remote() for each in alive
    }
    done, _ = ray.wait(list(answers.values()), num_returns=len(answers), timeout=_SURVEY_TIMEOUT_S)
    return {node_id: ray.get(answer) if answer in done else None for node_id, answer in answers.items()}


class _Request:
    """As much of an aiohttp request as Serve's handlers read."""

    def __init__(self, call: dict[str, Any]) -> None:
        self.query, self.headers, self._body = call["query"], {"User-Agent": "rayplex"}, call["body"]

    async def json(self) -> Any:
        return self._body


def serve(gcs_address: str, call: dict[str, Any]) -> dict[str, Any]:
    """Run a handler of Serve's REST API, as the dashboard would, but inside the fence that the environment names."""
    fence.install()
    from ray.dashboard.modules.serve.serve_head import ServeHead

    _connect(gcs_address, "serve")
    head = ServeHead.__new__(ServeHead)
    head._controller, head._controller_lock, head._controller_start_lock = None, asyncio.Lock(), asyncio.Lock()
    handler = {
        "GET": head.get_serve_instance_details,
        "PUT": head.put_all_applications,
        "DELETE": head.delete_serve_applications,
    }
    response = asyncio.run(handler[call["method"]](_Request(call)))
    return {"status": response.status, "content_type": response.content_type, "text": response.text or ""}


if __name__ == "__main__":
    # Whatever Ray prints must not mix with the answer.
    with os.fdopen(os.dup(1), "w") as answer:
        os.dup2(2, 1)
        if sys.argv[1] != "plug":
            faulthandler.dump_traceback_later(TIMEOUT_S - 5)
        errand: Any = {"plug": plug, "survey": survey, "serve": serve}[sys.argv[1]]
        json.dump(errand(sys.argv[2], json.loads(sys.stdin.readline() or "{}")), answer)
    ray.shutdown()
