"""Values that jobs get as environment variables."""

import re
from dataclasses import dataclass

from rayplex.core.access import Role, User
from rayplex.core.names import invalid

MAX_VALUE_BYTES = 64 * 2**10
_RESERVED = re.compile(r"(_*RAY|PYTHON|LD_).*|PATH|HOME|VIRTUAL_CLUSTER_ID|CUDA_VISIBLE_DEVICES")


@dataclass(frozen=True)
class Secret:
    name: str
    owner: str
    shared: bool
    """Whether every member of the workspace may use it, and so read it."""
    updated_ms: int

    def open_to(self, user: User, workspace: str) -> bool:
        return user.has(Role.MEMBER if self.shared or self.owner == user.name else Role.ADMIN, workspace)


def check_secret(name: str, value: str) -> None:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,127}", name):
        raise invalid(f"the secret name {name[:200]!r} must be that of a variable, such as HF_TOKEN.")
    if _RESERVED.fullmatch(name):
        raise invalid(f"the secret name {name} is that of a variable which sets up Python or Ray.")
    if not value or "\0" in value or len(value.encode(errors="replace")) > MAX_VALUE_BYTES:
        raise invalid(f"a secret's value must be text of 1 to {MAX_VALUE_BYTES} bytes, with no NUL character.")
