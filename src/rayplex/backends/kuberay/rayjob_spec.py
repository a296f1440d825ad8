"""The spec of a run's RayJob."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from rayplex.backends.kuberay.api import Object
from rayplex.backends.kuberay.payload import Payload
from rayplex.backends.kuberay.templates import ENTRYPOINT, MOUNT, NO_GPUS, Blueprint
from rayplex.core import pod_settings

INTERACTIVE = "InteractiveMode"

_THROUGH_A_SHELL = ("K8sJobMode", "SidecarMode")
_PLAIN_WORDS = re.compile(r"[\w@%+=:,./-]+( [\w@%+=:,./-]+)*", re.ASCII)
# What bash turns back into these two characters, within the double quotes that the operator puts around JSON.
_UNEXPANDED = {ord("$"): "${RAYPLEX_UNSET:-$}", ord("`"): "$(echo YA==|base64 -d)"}
_SUBMITTER = {
    "name": "ray-job-submitter",
    "env": [NO_GPUS],
    "resources": {"requests": {"cpu": "100m", "memory": "256Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}},
}


def build(blueprint: Blueprint, job_id: str, entrypoint: str, config: Mapping[str, Any], payload: Payload) -> Object:
    """`config` is the user's. The cluster's Secret must have the entrypoint."""
    spec = {"submissionMode": "K8sJobMode", **config}
    mode, runtime_env = spec["submissionMode"], dict(payload.runtime_env)
    if mode in _THROUGH_A_SHELL:
        # The operator pastes all three into a line for bash, and `ray job submit` joins the entrypoint's words again.
        runtime_env, spec["metadata"] = _shielded(runtime_env), _shielded(spec.get("metadata", {}))
        if not _PLAIN_WORDS.fullmatch(entrypoint):
            blueprint, entrypoint = replace(blueprint, files=[ENTRYPOINT]), f"sh {MOUNT}/{ENTRYPOINT}"
    if "entrypointResources" in spec:
        spec["entrypointResources"] = json.dumps(spec["entrypointResources"])
    if mode == "K8sJobMode":
        spec["submitterPodTemplate"] = _submitter(blueprint, spec.get("submitterPodTemplate", {}))
    if mode != INTERACTIVE:
        spec.update(jobId=job_id, entrypoint=entrypoint, runtimeEnvYAML=as_yaml(runtime_env))
    cluster = blueprint.dedicated()
    # On a head that had started again, the operator would submit the job a second time.
    cluster["headGroupSpec"]["template"]["spec"]["restartPolicy"] = "Never"
    return {**spec, "rayClusterSpec": cluster}


def as_yaml(value: object) -> str:
    """JSON is YAML, and its strings are never taken for numbers or booleans. YAML has no escapes for surrogates."""
    return json.dumps(value, ensure_ascii=False, indent=2)


def _shielded(value: Any) -> Any:
    if isinstance(value, dict):
        return {_shielded(key): _shielded(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_shielded, value))
    return value.translate(_UNEXPANDED) if isinstance(value, str) else value


def _submitter(blueprint: Blueprint, given: Mapping[str, Any]) -> Object:
    """Ours, with whatever the user's template sets in its place."""
    ours, theirs = blueprint.pod(pod_settings.SUBMITTER, _SUBMITTER), given.get("spec", {})
    first, *others = theirs.get("containers") or [{}]
    metadata = {**ours["metadata"], **given.get("metadata", {})}
    return {
        "metadata": {**metadata, "labels": {**metadata["labels"], **ours["metadata"]["labels"]}},
        "spec": {
            **ours["spec"],
            "restartPolicy": "Never",
            **theirs,
            "containers": [{**ours["spec"]["containers"][0], **first}, *others],
        },
    }
