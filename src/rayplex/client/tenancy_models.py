"""What the server returns of workspaces and people."""

from typing import Any, Literal

from rayplex.client.records import Record

Role = Literal["viewer", "member", "admin"]


class Workspace(Record):
    name: str
    backend: str
    cpu_image: str | None
    gpu_image: str | None
    max_clusters: int | None
    max_cpus: float | None
    max_gpus: int | None
    max_memory: int | None
    namespace: str | None
    kubeconfig: str | None
    kube_context: str | None
    server_url: str | None
    pod_settings: dict[str, Any] | None
    id: str


class User(Record):
    name: str
    server_admin: bool
    roles: dict[str, Role]


class Token(Record):
    id: str
    user_name: str
    label: str
    created_ms: int
    token: str | None


class Secret(Record):
    name: str
    owner: str
    shared: bool
    updated_ms: int


class AuditRecord(Record):
    id: int
    at_ms: int
    user: str
    workspace: str | None
    action: str
    target: str
    details: dict[str, Any]
