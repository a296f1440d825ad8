"""Starts one Ray node's processes, as `ray start` would, but sooner, with no fixed port and no call to the outside."""

import os
import site
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from ray._private import services
from ray._private.node import Node
from ray._private.parameter import RayParams
from ray._private.utils import write_ray_address

from rayplex.core.nodes import LOOPBACK, NodeInfo, NodeSpec
from rayplex.runtime.forking import stub

_SYSTEM_CONFIG = {
    # Work that no tagged node fits must wait for one.
    "enable_infeasible_task_early_exit": False,
    # A raylet would report only 100 kinds of waiting work, so one tenant's could hide another's.
    "max_resource_shapes_per_load_report": 10_000,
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
_ESSENTIAL = ("gcs_server", "dashboard", "raylet")
_HERE = Path(__file__).parent


class _Node(Node):  # type: ignore[misc]
    def __init__(self, params: Any, head: bool) -> None:
        self.essential_pids: list[int] = []
        self.dashboard: Future[None] | None = None
        self._start_process, services.start_ray_process = services.start_ray_process, self._start
        super().__init__(params, head=head, shutdown_at_exit=False, spawn_reaper=False)

    def start_api_server(self, **options: Any) -> None:
        """The dashboard takes seconds, and neither this raylet nor the workers need to wait for it."""
        self.dashboard = ThreadPoolExecutor(1).submit(super().start_api_server, **options)

    def _start(self, command: list[str], kind: str, **options: Any) -> Any:
        forked = ["-S", "-E", stub.__file__] if stub.SOCKET in os.environ else []
        if kind == "dashboard":
            options["env_updates"] = {**(options.get("env_updates") or {}), **_quiet_dashboard(Path(self.temp_dir))}
        elif kind == "log_monitor":
            python, unbuffered, *rest = command
            command = [python, *forked, unbuffered, str(_HERE / "log_monitor.py"), self._node_id, *rest]
        elif kind == "raylet":
            command = _insert(command, "python_worker_command", "", forked)
            for agent in ("runtime_env_agent_command", "dashboard_agent_command"):
                command = _insert(command, agent, " -u", [str(_HERE / "node_agents.py")])
                command = _insert(command, agent, "", [*forked, stub.STAY] if forked else [])
        info = self._start_process(command, kind, **options)
        if kind in _ESSENTIAL:
            self.essential_pids.append(info.process.pid)
        return info


def _insert(raylet_command: list[str], flag: str, after: str, arguments: list[str]) -> list[str]:
    """Put arguments after `python` in one of the commands that the raylet is given."""
    opening = f"--{flag}={subprocess.list2cmdline([sys.executable])}{after}"
    longer = f"{opening} {subprocess.list2cmdline(arguments)}".rstrip()
    return [longer + each.removeprefix(opening) if each.startswith(opening) else each for each in raylet_command]


def _quiet_dashboard(folder: Path) -> dict[str, str]:
    """Even with usage statistics off, the dashboard asks cloud metadata addresses where it is, and reports once.

    It does not ask if its home folder has a cluster launcher's configuration, and cannot report to an empty URL.
    """
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    return {
        "HOME": str(folder),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_USAGE_STATS_REPORT_URL": "",
        "DASHBOARD_METRIC_PORT": "0",
    }


def _redis() -> dict[str, Any]:
    """For a fault-tolerant GCS, from the variables that KubeRay sets."""
    if not (address := os.environ.get("RAY_REDIS_ADDRESS")):
        return {}
    login = {f"redis_{each}": os.environ.get(f"REDIS_{each.upper()}", "") for each in ("username", "password")}
    return {"external_addresses": [address, address], "num_redis_shards": 1, **login}


def launch(spec: NodeSpec, on_ready: Callable[[NodeInfo], None]) -> list[int]:
    """Calls `on_ready` once the node is in the cluster. Returns the pids without which it cannot go on."""
    head = spec.gcs_address is None
    config = {**_SYSTEM_CONFIG, **(_LOOPBACK_CONFIG if spec.ip_address == LOOPBACK else {})}
    params = RayParams(
        gcs_address=spec.gcs_address,
        gcs_server_port=spec.gcs_port if head else None,
        node_manager_port=spec.raylet_port,
        metrics_export_port=spec.metrics_port,
        **(_redis() if head else {}),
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
        _system_config=config if head else None,
    )
    node = _Node(params, head)
    # A job's supervisor reads this to tell its cluster from others on the host.
    write_ray_address(node.gcs_address, spec.folder)
    on_ready(NodeInfo(node.node_id, node.gcs_address, node.essential_pids))
    if node.dashboard:
        node.dashboard.result()
    return node.essential_pids
