"""What may be used as an id. Ids end up in URLs, file names and environment variables, so the rule is strict."""

import re

from rayplex.core.errors import InvalidError

PRIMARY = "kPrimaryClusterID"
SEPARATOR = "##"
MAX_NAME_LENGTH = 128
MAX_LABEL_LENGTH = 47
"""KubeRay cuts the names of what it makes for a cluster with a longer one."""

_NAME = re.compile(r"\w[\w.:@+=~-]*")


def check_name(what: str, name: str) -> None:
    if not name:
        raise invalid(f"the {what} is empty.")
    if len(name.encode(errors="replace")) > MAX_NAME_LENGTH:
        raise invalid(f"the {what} is longer than {MAX_NAME_LENGTH} bytes.")
    if SEPARATOR in name:
        raise invalid(f"the {what} {name!r} contains '{SEPARATOR}', which only joins a parent's id to its child's.")
    if not _NAME.fullmatch(name):
        raise invalid(f"the {what} {name!r} must be letters, digits and _ . : @ + = ~ -, and start with no sign.")


def check_label(what: str, name: str) -> None:
    """For the names of workspaces and clusters."""
    if not re.fullmatch(r"[a-z0-9]([a-z0-9-]*[a-z0-9])?", name) or len(name) > MAX_LABEL_LENGTH:
        raise invalid(
            f"the {what} {name[:200]!r} must be 1 to {MAX_LABEL_LENGTH} lowercase letters, digits and hyphens, "
            "and start and end with a letter or digit."
        )


def label_from(name: str, length: int) -> str:
    """As much of any name as Kubernetes takes for an object's."""
    stem = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")
    return (stem if stem[:1].isalpha() else f"run-{stem}")[:length].rstrip("-")


def own_name(cluster_id: str) -> str:
    """A virtual cluster's id without its parent's. That of a job cluster is its job's submission id."""
    return cluster_id.rpartition(SEPARATOR)[2]


def invalid(reason: str) -> InvalidError:
    """ant-ray's scripts match on this opening."""
    return InvalidError(f"Invalid request, {reason}")
