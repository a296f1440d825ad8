"""Starts one Ray node's processes, as `ray start` would, but with no fixed port and no call to the outside."""

import os
import re
import site
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ray._private import services
from ray._private.node import Node
from ray._private.parameter import RayParams
from ray._private.utils import write_ray_address

from rayplex.core.nodes import LOOPBACK, NodeInfo, NodeSpec

_SYSTEM_CONFIG = {
    # Work that no tagged node fits must wait for one.
    "enable_infeasible_task_early_exit": False,
    # Every job has a runtime environment, so a worker started without one would never be used.
    "enable_worker_prestart": False,
    "prestart_worker_first_driver": False,
}
# A killed raylet is known to be dead in 2 s instead of 13. That would be too eager for a real network.
_LOOPBACK_CONFIG = {
    "health_check_initial_delay_ms": 1000,
    "health_check_period_ms": 500,
    "health_check_timeout_ms": 2000,
    "health_check_failure_threshold": 4,
}


class _QuietNode(Node):  # type: ignore[misc]
    def start_api_server(self, **options: Any) -> None:
        with _dashboard_environment(Path(self.temp_dir)):
            super().start_api_server(**options)


def _run_through(prefixes: dict[str, list[str]]) -> None:
    """Put arguments right after `python` in the commands that the raylet is given, by the name of its flag."""
    start_process, python = services.start_ray_process, subprocess.list2cmdline([sys.executable])
    opening = re.compile(f"^--({'|'.join(prefixes)})={re.escape(python)}( -u)? ")

    def insert(found: re.Match[str]) -> str:
        return f"{found[0]}{subprocess.list2cmdline(prefixes[found[1]])} "

    def start(command: list[str], *args: Any, **options: Any) -> Any:
        return start_process([opening.sub(insert, each) for each in command], *args, **options)

    services.start_ray_process = start


@contextmanager
def _dashboard_environment(folder: Path) -> Iterator[None]:
    """Even with usage statistics off, the dashboard asks cloud metadata addresses where it is, and reports once.

    It does not ask if its home folder has a cluster launcher's configuration, and cannot report to an empty URL.
    """
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    before = dict(os.environ)
    os.environ.update(
        HOME=str(folder), PYTHONUSERBASE=site.getuserbase(), RAY_USAGE_STATS_REPORT_URL="", DASHBOARD_METRIC_PORT="0"
    )
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def launch(spec: NodeSpec) -> NodeInfo:
    head = spec.gcs_address is None
    _run_through({"dashboard_agent_command": ["-m", "rayplex.agent.private.dashboard_agent"]})
    params = RayParams(
        gcs_address=spec.gcs_address,
        gcs_server_port=spec.gcs_port if head else None,
        node_ip_address=spec.ip_address or services.get_node_ip_address(spec.gcs_address),
        temp_dir=spec.folder,
        num_cpus=spec.cpus,
        num_gpus=spec.gpus,
        # Looking for TPUs can ask a metadata address.
        resources={"TPU": 0, **spec.resources},
        labels=spec.labels,
        memory=spec.memory,
        object_store_memory=spec.object_store_memory,
        include_dashboard=True if head else None,
        dashboard_port=0,
        dashboard_agent_listen_port=0,
        no_monitor=True,
        _system_config={**_SYSTEM_CONFIG, **(_LOOPBACK_CONFIG if spec.ip_address == LOOPBACK else {})}
        if head
        else None,
    )
    node = _QuietNode(params, head=head, shutdown_at_exit=False, spawn_reaper=False)
    # A job's supervisor reads this to tell its cluster from others on the host.
    write_ray_address(node.gcs_address, spec.folder)
    essential = [
        info.process.pid for kind in ("gcs_server", "dashboard", "raylet") for info in node.all_processes.get(kind, ())
    ]
    return NodeInfo(node.node_id, node.gcs_address, essential)
