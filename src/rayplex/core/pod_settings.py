"""What a server admin may set for the pods of a workspace on Kubernetes. Kubernetes checks the values."""

import difflib
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from rayplex.core.names import invalid

HEAD, WORKERS, GPU_WORKERS, SUBMITTER = "head", "workers", "gpuWorkers", "submitter"
FAULT_TOLERANCE, AUTOSCALER_IMAGE = "gcsFaultToleranceOptions", "autoscalerImage"

_ROLES = {HEAD: [HEAD], WORKERS: [WORKERS], GPU_WORKERS: [WORKERS, GPU_WORKERS], SUBMITTER: [SUBMITTER]}
_METADATA = {"labels": dict, "annotations": dict}
_POD = {
    **dict.fromkeys(("nodeSelector", "affinity", "securityContext"), dict),
    **dict.fromkeys(("tolerations", "volumes", "imagePullSecrets"), list),
    **dict.fromkeys(("serviceAccountName", "priorityClassName", "runtimeClassName"), str),
}
_CONTAINER = {"env": list, "envFrom": list, "volumeMounts": list, "imagePullPolicy": str}
_CONTAINER_SECURITY = "containerSecurityContext"
_KINDS: Mapping[str, type] = {**_METADATA, **_POD, **_CONTAINER, _CONTAINER_SECURITY: dict}
_BY_NAME = ("env", "volumes", "imagePullSecrets")
_OF_THE_OPERATOR = ("RAY_REDIS_ADDRESS", "REDIS_USERNAME", "RAY_enable_autoscaler_v2")
"""With one of these in its head, KubeRay ignores a RayCluster, and writes no status to say so."""
_NOUNS: Mapping[type, str] = {dict: "keys with values", list: "a list", str: "a string"}


class Settings(NamedTuple):
    metadata: dict[str, Any]
    pod: dict[str, Any]
    container: dict[str, Any]


def normalise(given: Mapping[str, Any]) -> dict[str, Any]:
    """With each key spelt as Kubernetes does."""
    found = _known("", given, {**_KINDS, **dict.fromkeys((*_ROLES, FAULT_TOLERANCE), dict), AUTOSCALER_IMAGE: str})
    for role in found.keys() & _ROLES.keys():
        found[role] = _known(f"{role}.", found[role], _KINDS)
    if (redis := found.get(FAULT_TOLERANCE)) is not None:
        if not redis.get("redisAddress"):
            raise invalid(f"the pod setting {FAULT_TOLERANCE} needs a redisAddress.")
        if isinstance(password := redis.get("redisPassword"), dict) and "value" in password:
            raise invalid("everyone in the workspace can read its pod settings, so redisPassword needs a valueFrom.")
        if "externalStorageNamespace" in redis:
            raise invalid("externalStorageNamespace would give all of the workspace's clusters one GCS.")
        if redis.get("backend", "redis") != "redis" or "storage" in redis:
            raise invalid(f"the pod setting {FAULT_TOLERANCE} is for Redis only.")
    for each in split(found, HEAD).container.get("env", ()):
        if isinstance(each, dict) and each.get("name") in (*_OF_THE_OPERATOR, *["REDIS_PASSWORD"] * bool(redis)):
            raise invalid(f"KubeRay sets the variable {each['name']} of a head, so pod settings cannot.")
    return found


def split(settings: Mapping[str, Any], role: str) -> Settings:
    """A role's own settings are added to those for all pods."""
    merged: dict[str, Any] = {}
    for layer in (settings, *(settings.get(each, {}) for each in _ROLES[role])):
        for name in layer.keys() & _KINDS.keys():
            old, new = merged.get(name, _KINDS[name]()), layer[name]
            merged[name] = {**old, **new} if isinstance(new, dict) else new
            if isinstance(new, list):
                merged[name] = joined(old, new) if name in _BY_NAME else old + new

    def part(names: Collection[str]) -> dict[str, Any]:
        return {name: merged[name] for name in names if name in merged}

    security = {"securityContext": merged[_CONTAINER_SECURITY]} if _CONTAINER_SECURITY in merged else {}
    return Settings(part(_METADATA), part(_POD), {**part(_CONTAINER), **security})


def joined(old: list[Any], new: list[Any]) -> list[Any]:
    """Of lists whose items have names. A new item replaces an old one of its name."""
    replaced = [each.get("name") for each in new if isinstance(each, dict)]
    return [each for each in old if not (isinstance(each, dict) and each.get("name") in replaced)] + new


def _known(path: str, given: Mapping[str, Any], kinds: Mapping[str, type]) -> dict[str, Any]:
    spelling, found = {name.lower(): name for name in kinds}, {}
    for key, value in given.items():
        if (name := spelling.get(key.lower().replace("_", ""))) is None:
            close = difflib.get_close_matches(key, kinds, n=1)
            raise invalid(f"{path}{key[:100]} is not a pod setting{f'; did you mean {close[0]}?' if close else '.'}")
        if name in found:
            raise invalid(f"the pod setting {path}{name} is given twice.")
        if not isinstance(value, kinds[name] | None):
            raise invalid(f"the pod setting {path}{name} must be {_NOUNS[kinds[name]]}.")
        found[name] = value
    return {name: value for name, value in found.items() if value is not None}
