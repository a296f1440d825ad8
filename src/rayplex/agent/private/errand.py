"""Errands that need a Ray driver, which the agent is not: `python -m … ERRAND GCS_ADDRESS`, with JSON in and out."""

import asyncio
import json
import logging
import os
import sys
from typing import Any

import ray

from rayplex.runtime.private import fence

_SURVEY_TIMEOUT_S = 40


def survey(gcs_address: str, _: object) -> dict[str, bool | None]:
    """Whether each node has Rayplex installed; None if it did not answer."""
    ray.init(gcs_address, namespace="_ray_internal_rayplex", log_to_driver=False, logging_level=logging.ERROR)

    def has_package() -> bool:
        from importlib.util import find_spec

        return find_spec("rayplex") is not None

    alive = [node["NodeID"] for node in ray.nodes() if node["Alive"]]
    answers = {
        each: ray.remote(has_package).options(num_cpus=0, label_selector={"ray.io/node-id": each}).remote()
        for each in alive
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

    ray.init(gcs_address, namespace="serve", log_to_driver=False, logging_level=logging.ERROR)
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
        json.dump({"survey": survey, "serve": serve}[sys.argv[1]](sys.argv[2], json.load(sys.stdin)), answer)
    ray.shutdown()
