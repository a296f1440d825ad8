"""The console's pages and actions, as the server answers them. A new page is timed by itself."""

import re
from collections.abc import Callable
from functools import partial
from urllib.parse import urlencode

from benchmarks.interfaces import steps
from benchmarks.interfaces.site import Site
from benchmarks.interfaces.steps import Interface, Step, Story, about
from benchmarks.interfaces.web import Web

_EXCUSES = {"T/service": steps.NEEDS_KUBERNETES, "^MOUNT": "static files, which a browser fetches once"}
_FORM = "application/x-www-form-urlencoded"
_SEEN = re.compile(r'type="hidden" name="(uid|revision)" value="([^"]*)"')
_QUERIES = {
    "GET /console/C/jobs": ["?within=$team", "?page=10"],
    "GET /console/C/timeline": ["?last=week"],
    "GET /console/W/usage": ["?cluster=default&period=day", "?cluster=default&period=month&by=user"],
    "GET /console/W/runs": ["?page=100"],
    "GET /console/W/admin/audit-log": ["?q=$user"],
}
_SPEC = {"groups": "g", "g.name": "a", "g.cpus": "2", "g.count": "1"}
_CODE = {"source": "editor", "filename": "main.py", "code": "import ray", "entrypoint": "sleep 99"}
_TARGET = {"cluster": lambda site: site.client.get_cluster().uid, "virtual_cluster_id": "team-1"}


def _page(web: Web, name: str, query: str, caller: str) -> Step:
    query = "?user=$user" if name.endswith("/role") else query
    variant = f"{query} {'as a member' * (caller == 'member')}".strip()
    return Step(name, variant, lambda _: web.request("GET", web.url(name, query), caller, None, _FORM))


def _action(web: Web, path: str, form: dict[str, object] | None = None) -> Step:
    def prepare(site: Site) -> Callable[[], object]:
        url, fields = web.url(f"POST /console/{path}"), site.filled(form or {})
        if f"GET /console/{path}" in web.urls and not path.endswith("/role"):
            fields |= dict(_SEEN.findall(web.request("GET", url, "admin", None, _FORM)().decode()))
        return web.request("POST", url, "admin", urlencode(fields).encode(), _FORM)

    return Step(f"POST /console/{path}", "", prepare)


def _changes(site: Site, web: Web) -> list[Story]:
    do, team = partial(_action, web), "C/virtual-clusters/{virtual_cluster}"
    job = {"entrypoint": "sleep 9", "submission_id": "$new", "virtual_cluster_id": "$team", "replica_sets": "a=1"}
    return [
        [do("sign-in", {"token": site.token}), do("sign-out")],
        [
            *(about(job="$new"), do("C/new-job", job), do("C/jobs/{job}/hold", {"held": "on"})),
            *(do("C/jobs/{job}/priority", {"priority": 1}), do("C/jobs/{job}/stop")),
        ],
        [
            *(about(team="kPrimaryClusterID"), do(f"{team}/new", {"name": "$new", "types": "a", "count.a": 1})),
            *(about(team="$new"), do(f"{team}/resize", {"types": "a", "count.a": 2}), do(f"{team}/drain")),
            *(steps.drain_ends, do(f"{team}/remove")),
        ],
        [
            *(about(cluster="$new"), do("W/new-cluster", {"name": "$new", **_SPEC}), do("C/stop")),
            *(steps.cluster_settles, do("C/edit", _SPEC), do("C/start"), do("C/delete"), steps.cluster_goes),
        ],
        [
            *(about(task="$new"), do("W/new-task", {"name": "$new", **_CODE, **_TARGET}), do("T/code", _CODE)),
            *(do("T/configuration", {**_TARGET, "cron": "0 2 1 1 *"}), do("T/run"), do("T/runs/{number}/stop")),
            *(steps.run_ends, do("T/delete")),
        ],
        [
            *(steps.suspended_run, do("T/runs/{number}/resume"), steps.run_ends, do("C/clean-up")),
            *(steps.cluster_goes, steps.delete_task),
        ],
        [
            *(do("W/admin/new-workspace", {"name": "$new", "backend": "local"}), about(workspace="$new")),
            *(do("W/admin/settings", {"max_gpus": 8}), do("W/admin/delete")),
        ],
        [
            *(about(user="$new"), do("W/admin/new-user", {"name": "$new"})),
            *(do("W/admin/role", {"name": "$new", "role": "viewer"}), do("W/admin/tokens", {"user": "$new"})),
            *(steps.newest_token, do("W/admin/tokens/{token}/revoke"), do("W/admin/users/{user}/delete")),
        ],
    ]


def interface(site: Site) -> Interface:
    web = Web(site)
    names = [name for name in web.urls if re.search(" /(console(/|$)|$)", name)]
    reads = [
        [_page(web, name, query, caller)]
        for name in names
        if name.startswith("GET") and not re.search("|".join(_EXCUSES), name)
        for query in ["", *_QUERIES.get(name, ())]
        for caller in web.callers(name)
    ]
    return Interface("Console", names, [*reads, *_changes(site, web)], _EXCUSES)
