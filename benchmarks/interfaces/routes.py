"""The routes of the native API, the cluster endpoints and the dashboard proxy. A new GET is timed by itself."""

import json
import re
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any

from websockets.sync.client import connect

from benchmarks.interfaces import steps
from benchmarks.interfaces.site import Site
from benchmarks.interfaces.steps import Interface, Step, Story, about
from benchmarks.interfaces.web import Web

_EXCUSES = {
    "T/service|/downloads/": steps.NEEDS_KUBERNETES,
    "SOCKET D/": "only relays Ray's dashboard, and needs Ray",
}
_OF_A_FINISHED_JOB = "/(log|logs|tail|audit)$"
_QUERIES = {
    "GET C/jobs": ["?status=PENDING", "?status=STOPPED", "?virtual_cluster_id=$team&status=FAILED", "?before=last"],
    "GET C/virtual-clusters": ["?detail=true", "?filter=virtual_cluster_id=$team"],
    "GET C/nodes": ["?virtual_cluster_id=$team"],
    "GET C/usage": ["?by=user", "?period=day"],
    "GET W/runs": ["?task=$task"],
    "GET W/clusters": ["?type=rayjob-managed"],
    "GET /api/v1/audit-log": ["?workspace=default", "?user=$user", "?user=nobody"],
}
_SPEC = asdict(steps.SPEC)
_JOB = {"entrypoint": "sleep 9", "submission_id": "$new", "virtual_cluster_id": "$team", "replica_sets": {"a": 1}}
_TASK = {"package": "code.zip", "entrypoint": "true", "binding": {"cluster": "default", "virtual_cluster_id": "team-1"}}


def _step(web: Web, name: str, body: Any = None, query: str = "", caller: str = "admin", bound: bool = False) -> Step:
    def prepare(site: Site) -> Callable[[], object]:
        method, url, content = name.split()[0], web.url(name, query, bound), site.filled(body)
        if method == "SOCKET":
            return partial(_listen, url.replace("http", "ws", 1), site.token)
        content = content if content is None or isinstance(content, bytes) else json.dumps(content).encode()
        return web.request(method, url, caller, content, "application/json")

    return Step(name, " ".join(filter(None, (query, "bound" * bound, "as a member" * (caller == "member")))), prepare)


def _listen(url: str, token: str) -> str:
    with connect(url, additional_headers={"authorization": f"Bearer {token}"}, proxy=None) as socket:
        return "".join(socket)


def _reads(web: Web, names: list[str]) -> list[Story]:
    return [
        [about(job="done-0" if re.search(_OF_A_FINISHED_JOB, name) else "$job"), _step(web, name, None, query, caller)]
        for name in names
        if name.startswith(("GET", "SOCKET")) and not re.search("|".join([*_EXCUSES, "/packages/"]), name)
        for query in ["", *_QUERIES.get(name, ())]
        for caller in web.callers(name)
    ]


def _changes(site: Site, web: Web) -> list[Story]:
    ask, package = partial(_step, web), (site.folder / "code.zip").read_bytes()
    job, team, cluster, task = about(job="$new"), about(team="$new"), about(cluster="$new"), about(task="$new")
    one, new_team = "C/virtual-clusters/{cluster_id}", {"virtualClusterId": "$new"}

    def a_node(site: Site) -> list[str]:
        return list(site.client.get_virtual_cluster(site.names["team"]).undivided_nodes)[:1]

    return [
        [ask("POST /api/v1/console-tickets"), ask("POST C/dashboard"), ask("PATCH C/prices", {"a": 2})],
        [ask("PATCH /api/v1/retention", {"jobs": 90}), about(job="done-0"), ask("POST C/jobs/{job_id}/reap")],
        [ask("PUT C/virtual-clusters", {"virtual_clusters": site.tree})],
        [ask("GET E/api/jobs/", bound=True)],
        [ask("PUT E/api/serve/applications/", {}), ask("DELETE E/api/serve/applications/")],
        [
            *(job, ask("POST C/jobs", _JOB), ask("PATCH C/jobs/{job_id}", {"priority": 1})),
            *(ask("POST C/jobs/{job_id}/stop"), ask("DELETE C/jobs/{job_id}")),
        ],
        [job, ask("POST E/api/jobs/", _JOB), ask("POST E/api/jobs/{job_id}/stop"), ask("DELETE E/api/jobs/{job_id}")],
        [
            *(team, ask("POST C/virtual-clusters", {"id": "$new", "replica_sets": {"a": 1}})),
            *(ask(f"PUT {one}", {"replica_sets": {"a": 2}}), ask(f"PATCH {one}", {"policy": {"weight": 2}})),
            *(ask(f"POST {one}/drain", {}), steps.drain_ends, ask(f"DELETE {one}")),
        ],
        [
            *(team, ask("POST E/virtual_clusters", {**new_team, "replicaSets": {"a": 2}})),
            ask("POST E/virtual_clusters/remove_nodes", {**new_team, "nodesToRemove": a_node}),
            ask("POST E/virtual_clusters/update_autoscaling_config", {**new_team, "maxNodes": 3}),
            ask("DELETE E/virtual_clusters/{cluster_id}"),
        ],
        [ask("PUT C/cordons/{machine}", {}), ask("DELETE C/cordons/{machine}")],
        [
            *(cluster, ask("POST W/clusters", {"name": "$new", "spec": _SPEC}), ask("POST C/scale", {"count": 2})),
            *(ask("POST C/stop"), steps.cluster_settles, ask("PUT C/spec", _SPEC), ask("POST C/start")),
            *(ask("DELETE C"), steps.cluster_goes),
        ],
        [
            *(cluster, ask("POST C/attach", {"agent_url": "$agent", "agent_token": "token"}), ask("POST C/detach")),
            steps.delete_cluster,
        ],
        [about(name="$new.zip"), ask("PUT E/api/packages/gcs/{name}", package), ask("GET E/api/packages/gcs/{name}")],
        [
            *(about(name="code.zip"), ask("PUT W/packages/{name}", package), ask("GET W/packages/{name}")),
            *(task, ask("POST W/task-checks", _TASK), ask("PUT T", _TASK), ask("PATCH T", {"entrypoint": "sleep 99"})),
            *(ask("POST T/runs"), ask("POST T/runs/{number}/stop"), steps.run_ends, ask("DELETE T")),
        ],
        [
            *(steps.suspended_run, ask("PATCH T/runs/{number}", {"suspend": False}), steps.run_ends),
            *(ask("POST C/cleanup"), steps.cluster_goes, steps.delete_task),
        ],
        [
            *(about(workspace="$new"), ask("POST /api/v1/workspaces", {"name": "$new"})),
            *(ask("PATCH W", {"max_gpus": 8}), ask("DELETE W")),
        ],
        [
            *(ask("POST /api/v1/users", {"name": "$new"}), ask("PUT W/roles/{name}", {"role": "viewer"})),
            *(ask("POST /api/v1/tokens", {"user_name": "$new"}), steps.newest_token),
            *(ask("DELETE /api/v1/tokens/{token_id}"), ask("DELETE /api/v1/users/{name}")),
        ],
        [ask("PUT W/secrets/{name}", {"value": "value"}), ask("DELETE W/secrets/{name}")],
    ]


def interface(site: Site) -> Interface:
    web = Web(site)
    names = [name for name in web.urls if not re.search(" /(console(/|$)|$)", name)]
    return Interface("Routes", names, [*_reads(web, names), *_changes(site, web)], _EXCUSES)
