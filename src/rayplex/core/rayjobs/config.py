"""Checks a RayJob configuration, and fills in the default cleanup."""

import json
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from rayplex.core.rayjobs import cleanup
from rayplex.core.rayjobs.fields import FIELDS, Refused
from rayplex.core.rayjobs.reading import amount, choice, flag, keys, refusal, whole

Config = Mapping[str, Any]

_MODES = ("K8sJobMode", "HTTPMode", "InteractiveMode", "SidecarMode")
_OF_A_SUBMITTER_POD = ("submitterConfig", "submitterPodTemplate")
_EXCLUDED_BY_MODE = {
    "InteractiveMode": ("backoffLimit", *_OF_A_SUBMITTER_POD),
    **dict.fromkeys(("HTTPMode", "SidecarMode"), _OF_A_SUBMITTER_POD),
}


def normalise(given: Config, managed: bool, backend: str, autoscaling: bool = False) -> dict[str, Any]:
    """The fields that were given, each in one spelling."""
    config = keys("", dict(given), FIELDS)
    where = f"a RayJob-managed cluster on the {backend} backend" if managed else "a Standalone cluster"
    for name, value in config.items():
        meaning = FIELDS[name].meaning(managed, backend)
        if isinstance(meaning, Refused):
            raise refusal(name, f"cannot be set for {where}: {meaning}")
        config[name] = _READERS[name](name, value) if name in _READERS else value
        if config[name] and meaning.startswith("Only"):
            raise refusal(name, f"must be {meaning.split('`')[1]} or left out for {where}")
    if managed:
        cleanup.rules_of(with_defaults(config), autoscaling)
        if config.get("suspend"):
            check_suspendable(config)
    for name in _EXCLUDED_BY_MODE.get(config.get("submissionMode", ""), ()):
        if config.get(name, 0) != 0:
            raise refusal(name, f"cannot be used in {config['submissionMode']}")
    return config


def with_defaults(config: Config) -> dict[str, Any]:
    """For a RayJob-managed cluster. A policy that is given in any part gets nothing added."""
    return {**({} if config.keys() & cleanup.FIELDS else cleanup.DEFAULTS), **config}


def check_suspendable(config: Config) -> None:
    if not with_defaults(config).get("shutdownAfterJobFinishes"):
        raise refusal("suspend", "needs shutdownAfterJobFinishes: true")


def _mapping(path: str, value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise refusal(path, "must hold keys with values")
    return value


def _pod_template(path: str, value: object) -> dict[str, Any]:
    """Kubernetes checks the rest."""
    template = _mapping(path, value)
    spec = _mapping(f"{path}.spec", template.get("spec", {}))
    _mapping(f"{path}.metadata.labels", _mapping(f"{path}.metadata", template.get("metadata", {})).get("labels", {}))
    containers = spec.get("containers", [])
    if not (isinstance(containers, list) and all(isinstance(each, dict) for each in containers)):
        raise refusal(f"{path}.spec.containers", "must be a list of containers")
    if spec.get("restartPolicy", "Never") not in ("Never", "OnFailure"):
        raise refusal(f"{path}.spec.restartPolicy", "must be Never or OnFailure")
    return template


def _resources(path: str, value: Any) -> dict[str, float]:
    """KubeRay takes them as JSON in a string."""
    try:
        given = json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        raise refusal(path, "is not valid JSON") from None
    return {name: amount(f"{path}.{name}", each) for name, each in _mapping(path, given).items()}


def _strings(path: str, value: object) -> dict[str, str]:
    for name, each in _mapping(path, value).items():
        if not isinstance(each, str):
            raise refusal(f"{path}.{name}", f"must be a string; put {each!r} in quotes")
    return _mapping(path, value)


def _submitter(path: str, value: object) -> dict[str, int]:
    return {name: whole(f"{path}.{name}", each) for name, each in keys(path, value, ["backoffLimit"]).items()}


_READERS: Mapping[str, Callable[[str, Any], Any]] = {
    **dict.fromkeys(("shutdownAfterJobFinishes", "suspend"), flag),
    **dict.fromkeys(("ttlSecondsAfterFinished", "backoffLimit"), whole),
    **dict.fromkeys(("activeDeadlineSeconds", "preRunningDeadlineSeconds"), partial(whole, least=1)),
    **dict.fromkeys(("entrypointNumCpus", "entrypointNumGpus"), amount),
    "entrypointResources": _resources,
    "metadata": _strings,
    "submissionMode": partial(choice, choices=_MODES),
    "submitterConfig": _submitter,
    "submitterPodTemplate": _pod_template,
}
