"""What the node launcher is told, and what it answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field

GCS_PORT, RAYLET_PORT, METRICS_PORT, DASHBOARD_PORT, AGENT_PORT = 6379, 6380, 8080, 8265, 8266
"""In a pod. Nodes that may share a machine take any that are free."""
LOOPBACK = "127.0.0.1"
STAY_ON_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
"""Without this, Ray replaces loopback with the address that it finds by routing toward a public one."""


@dataclass(frozen=True)
class NodeSpec:
    """Where an amount is None, Ray measures the machine."""

    type: str | None
    folder: str
    """Ray's temporary folder for this node alone. It holds sockets, so its path must be short."""
    work_dir: str
    """Where a job runs if it brings no working directory."""
    cpus: int | None = None
    gpus: int | None = None
    memory: int | None = None
    object_store_memory: int | None = None
    resources: dict[str, float] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    gcs_address: str | None = None
    head_info_file: str | None = None
    """The head to join: its address, or the file in which it will appear. A node with neither is the head."""
    gcs_port: int = 0
    raylet_port: int = 0
    metrics_port: int | None = None
    ip_address: str | None = LOOPBACK
    preload: list[str] | None = None
    """The modules that the fork server imports besides Ray's own. None is no fork server."""


@dataclass(frozen=True)
class NodeInfo:
    node_id: str
    gcs_address: str
    essential_pids: list[int]
    """When any of these ends, so does the node."""


def preload_setting(environment: Mapping[str, str]) -> list[str] | None:
    if environment.get("RAYPLEX_FAST_START", "").strip().lower() in ("0", "false", "no", "off"):
        return None
    return environment.get("RAYPLEX_PRELOAD", "").replace(",", " ").split()


def type_from_hardware(resources: dict[str, float], labels: dict[str, str]) -> str:
    """For a node that was started without a type. Memory is left out: Ray's figure varies between equal machines."""
    name = f"cpu{resources.get('CPU', 0):g}"
    if gpus := resources.get("GPU"):
        name += f"-gpu{gpus:g}"
    if accelerator := labels.get("ray.io/accelerator-type"):
        name += f"-{accelerator}"
    return name
