"""The methods of the Python client."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any

from benchmarks.interfaces import steps
from benchmarks.interfaces.site import Site
from benchmarks.interfaces.steps import SPEC, Interface, Step, about
from rayplex.client import Binding, Client

_METHODS = {name: each for name, each in inspect.getmembers(Client, inspect.isfunction) if not name.startswith("_")}
_READS = {
    "": """server_status get_cluster list_clusters watch_cluster get_impact get_diagnostics get_dashboard_link
        list_nodes get_usage list_virtual_clusters list_jobs list_leftovers list_tasks list_runs list_services
        list_workspaces get_workspace whoami get_console_link list_users list_tokens list_secrets read_audit_log
        get_retention""",
    "$team": "get_virtual_cluster list_virtual_cluster_events",
    "$job": "get_job explain_job list_job_events",
    "done-0": "wait_for_job audit_job reap_job get_job_logs stream_job_logs",
    "$task": "get_task check_task get_run wait_for_run list_runs stream_run_logs get_run_diagnostics",
    "site-1": "of_cluster",
}


def _call(name: str, /, *arguments: Any, **options: Any) -> Step:
    def prepare(site: Site) -> Callable[[], object]:
        method, given, named = getattr(site.aimed, name), list(map(site.filled, arguments)), site.filled(options)

        def call() -> object:
            answer = method(*given, **named)
            return list(answer) if isinstance(answer, Iterator) else answer

        return call

    return Step(name, ", ".join([*(each for each in arguments if isinstance(each, str)), *options])[:40], prepare)


def interface(site: Site) -> Interface:
    code = site.folder / "main.py"
    reads = [_call(name, *filter(None, [subject])) for subject, names in _READS.items() for name in names.split()]
    reads += [
        _call("list_virtual_clusters", detail=True),
        _call("list_jobs", status="PENDING"),
        _call("check_code", code),
    ]
    reads += [
        _call("apply_virtual_clusters", site.tree),
        _call("set_prices", {"a": 2}),
        _call("set_retention", jobs=90),
    ]
    changes = [
        [
            _call("submit_job", "sleep 9", submission_id="$new", virtual_cluster_id="$team", replica_sets={"a": 1}),
            *(_call("change_job", "$new", priority=1), _call("stop_job", "$new"), _call("delete_job", "$new")),
        ],
        [
            *(_call("create_virtual_cluster", "$new", {"a": 1}), _call("update_virtual_cluster", "$new", {"a": 2})),
            *(_call("configure_virtual_cluster", "$new", {"weight": 2}), _call("drain_virtual_cluster", "$new")),
            *(steps.drain_ends, _call("remove_virtual_cluster", "$new")),
        ],
        [_call("cordon", "$machine"), _call("uncordon", "$machine")],
        [
            *(about(cluster="$new"), _call("create_cluster", SPEC), _call("scale_cluster", 2), _call("stop_cluster")),
            *(steps.cluster_settles, _call("edit_cluster", SPEC), _call("start_cluster"), _call("delete_cluster")),
            steps.cluster_goes,
        ],
        [
            about(cluster="$new"),
            _call("attach_cluster", "$agent", "token"),
            _call("detach_cluster"),
            steps.delete_cluster,
        ],
        [
            *(about(task="$new"), _call("publish_task", "$new", code, target=Binding("default", "team-1"))),
            *(
                _call("update_task", "$new", entrypoint="sleep 99"),
                _call("run_task", "$new"),
                _call("stop_run", "$new"),
            ),
            *(steps.run_ends, _call("delete_task", "$new")),
        ],
        [
            *(steps.suspended_run, _call("suspend_run", "$task", suspend=False), steps.run_ends),
            *(_call("clean_up_cluster"), steps.cluster_goes, steps.delete_task),
        ],
        [
            about(workspace="$new"),
            _call("create_workspace"),
            _call("update_workspace", max_gpus=8),
            _call("delete_workspace"),
        ],
        [
            *(_call("create_user", "$new", {}), _call("set_role", "$new", "viewer"), _call("create_token", "$new")),
            *(steps.newest_token, _call("revoke_token", "$token"), _call("delete_user", "$new")),
        ],
        [_call("set_secret", "$new", "value"), _call("delete_secret", "$new")],
    ]
    stories = [*([each] for each in reads), *changes]
    return Interface("Client calls", list(_METHODS), stories, {"_service": steps.NEEDS_KUBERNETES})
