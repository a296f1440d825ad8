"""What the node launcher is told, and what it answers."""

from dataclasses import dataclass, field

LOOPBACK = "127.0.0.1"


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
    """The head to join. A node without one is the head."""
    gcs_port: int = 0
    ip_address: str | None = LOOPBACK


@dataclass(frozen=True)
class NodeInfo:
    node_id: str
    gcs_address: str
    essential_pids: list[int]
    """When any of these ends, so does the node."""


def type_from_hardware(resources: dict[str, float], labels: dict[str, str]) -> str:
    """For a node that was started without a type. Memory is left out: Ray's figure varies between equal machines."""
    name = f"cpu{resources.get('CPU', 0):g}"
    if gpus := resources.get("GPU"):
        name += f"-gpu{gpus:g}"
    if accelerator := labels.get("ray.io/accelerator-type"):
        name += f"-{accelerator}"
    return name
