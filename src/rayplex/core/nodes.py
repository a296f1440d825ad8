"""What a backend tells the node launcher, and what the launcher answers."""

from dataclasses import dataclass


@dataclass(frozen=True)
class NodeSpec:
    type: str
    cpus: int
    memory: int
    object_store_memory: int
    folder: str
    """Ray's temporary folder for this node alone. It holds sockets, so its path must be short."""
    work_dir: str
    """Where a job runs if it brings no working directory."""
    gcs_address: str | None = None
    """The head to join. A node without one is the head."""
    ip_address: str = "127.0.0.1"


@dataclass(frozen=True)
class NodeInfo:
    node_id: str
    gcs_address: str
    essential_pids: list[int]
    """When any of these ends, so does the node."""
