"""What the server returns of workspaces and people."""

from dataclasses import dataclass
from typing import Any, Literal

from rayplex.client.models import Flat

Role = Literal["viewer", "member", "admin"]


@dataclass(frozen=True)
class Workspace(Flat):
    name: str
    backend: str
    cpu_image: str | None
    gpu_image: str | None
    max_clusters: int | None
    max_cpus: float | None
    max_gpus: int | None
    max_memory: int | None


@dataclass(frozen=True)
class User(Flat):
    name: str
    server_admin: bool
    roles: dict[str, Role]


@dataclass(frozen=True)
class Token(Flat):
    id: str
    user_name: str
    label: str
    created_ms: int
    token: str | None


@dataclass(frozen=True)
class Secret(Flat):
    name: str
    owner: str
    shared: bool
    updated_ms: int


@dataclass(frozen=True)
class AuditRecord(Flat):
    id: int
    at_ms: int
    user: str
    workspace: str | None
    action: str
    target: str
    details: dict[str, Any]
