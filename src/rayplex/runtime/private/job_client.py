"""Gives Ray's `JobSubmissionClient` the two keywords that ant-ray's has. A call that uses neither is unchanged."""

import functools
import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from ray.dashboard.modules.job import sdk

from .patching import around

_CLUSTER_ENDPOINT = re.compile(r"https?://.+/w/[^/]+/c/[^/]+(/v/.+)?/?")


def extend() -> None:
    @around(sdk, "get_address_for_submission_client")
    def prefer_explicit_endpoint(choose: Callable[..., Any], address: str | None) -> Any:
        # Ray lets RAY_ADDRESS override an explicit address, which would send a job to the wrong virtual cluster.
        if address and _CLUSTER_ENDPOINT.fullmatch(address):
            return address.replace("#", "%23")
        return choose(address)

    @around(sdk.JobSubmissionClient, "submit_job")
    def submit_job(
        submit: Callable[..., Any],
        client: Any,
        *,
        virtual_cluster_id: str | None = None,
        replica_sets: Mapping[str, int] | None = None,
        **options: Any,
    ) -> Any:
        placement = {}
        if virtual_cluster_id is not None:
            placement["virtual_cluster_id"] = virtual_cluster_id
        if replica_sets is not None:
            placement["replica_sets"] = json.dumps(replica_sets)
        if placement:
            if "rayplex_version" not in client._do_request("GET", "/api/version").json():
                raise ValueError(
                    f"{client.get_address()} is not a Rayplex cluster endpoint, so it has no virtual clusters. "
                    "Use the RAY_ADDRESS that `rayplex env` prints."
                )
            options["metadata"] = {**(options.get("metadata") or {}), **placement}
        return submit(client, **options)


def place_every_job(virtual_cluster_id: str | None, replica_sets: Mapping[str, int] | None) -> None:
    """For `ray job submit`, whose own code makes the call."""
    sdk.JobSubmissionClient.submit_job = functools.partialmethod(
        sdk.JobSubmissionClient.submit_job, virtual_cluster_id=virtual_cluster_id, replica_sets=replica_sets
    )
