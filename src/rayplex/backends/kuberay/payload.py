"""A task's code and settings in the form in which they reach pods."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rayplex.backends.kuberay.api import Object
from rayplex.backends.kuberay.templates import from_secret
from rayplex.core.names import invalid

MAX_SECRET_BYTES = 900 * 2**10
"""A Kubernetes Secret takes 1 MiB, and a run's also has its entrypoint."""


@dataclass(frozen=True)
class Payload:
    task: str
    user: str
    runtime_env: Mapping[str, Any]
    """With URLs for its packages."""
    secrets: Mapping[str, str]

    def check(self) -> None:
        for name in self.secrets:
            if name.startswith("NVIDIA_") or name in ("REDIS_USERNAME", "REDIS_PASSWORD"):
                raise invalid(
                    f"on Kubernetes the variable {name} is not a task's to set, so a secret cannot have that name."
                )
        if (size := sum(map(len, self.secret_entries().values()))) > MAX_SECRET_BYTES:
            raise invalid(f"the task's secrets have {size} bytes, and on Kubernetes the limit is {MAX_SECRET_BYTES}.")

    def secret_entries(self) -> dict[str, bytes]:
        return {_key(name): value.encode() for name, value in self.secrets.items()}

    def env(self, secret: str) -> list[Object]:
        """The pods are this task's alone, so its secrets are their variables, and appear in no spec."""
        return [from_secret(name, secret, _key(name)) for name in self.secrets]


def _key(name: str) -> str:
    return f"env.{name}"
