"""The spec of a run's RayJob."""

import base64
import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from rayplex.backends.kuberay.api import Object
from rayplex.backends.kuberay.templates import ENTRYPOINT, MOUNT, NO_GPUS, Blueprint
from rayplex.core import pod_settings
from rayplex.core.names import invalid

INTERACTIVE = "InteractiveMode"

_THROUGH_A_SHELL = ("K8sJobMode", "SidecarMode")
_PLAIN_WORDS = re.compile(r"[\w@%+=:,./-]+( [\w@%+=:,./-]+)*", re.ASCII)
_LONGEST_PLAIN = 1000
_MAX_LINE_BYTES = 124 * 2**10
"""The operator's line for bash is one argument, of which Linux takes 128 KiB. The rest is for its own words."""
_MANGLED = re.compile(r"[`\x7f\U00010000-\U0010ffff]+")
"""Bash would run the first. Go quotes whichever of the others it cannot print in a form that is not JSON."""
_NOT_YAML = re.compile(r"[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_SUBMITTER = {
    "name": "ray-job-submitter",
    "env": [NO_GPUS],
    "resources": {"requests": {"cpu": "100m", "memory": "256Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}},
}


def build(
    blueprint: Blueprint, job_id: str, entrypoint: str, config: Mapping[str, Any], runtime_env: Mapping[str, Any]
) -> Object:
    """`config` is the user's. The cluster's Secret must have the entrypoint."""
    spec = {"submissionMode": "K8sJobMode", **config}
    mode, runtime_env = spec["submissionMode"], dict(runtime_env)
    if mode in _THROUGH_A_SHELL:
        # The operator pastes these into a line for bash, and `ray job submit` joins the entrypoint's words again.
        runtime_env = _shielded(runtime_env)
        spec.update(
            pasted := {name: _shielded(spec[name]) for name in spec.keys() & {"metadata", "entrypointResources"}}
        )
        if (size := _quoted_size([runtime_env, *pasted.values()])) > _MAX_LINE_BYTES:
            raise invalid(
                f"in {mode} the runtime env and the metadata go on one command line, where they take {size} bytes, "
                f"and the limit is {_MAX_LINE_BYTES}. Use submissionMode: HTTPMode."
            )
        if len(entrypoint) > _LONGEST_PLAIN or not _PLAIN_WORDS.fullmatch(entrypoint):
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
    return _NOT_YAML.sub(lambda found: rf"\u{ord(found[0]):04x}", json.dumps(value, ensure_ascii=False, indent=2))


def _shielded(value: Any) -> Any:
    """What Kubernetes leaves alone, and bash turns back into `value` within the operator's double quotes."""
    if isinstance(value, dict):
        return {_shielded(key): _shielded(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_shielded, value))
    if not isinstance(value, str):
        return value
    return _MANGLED.sub(
        lambda found: f"$(echo {base64.b64encode(found[0].encode()).decode()}|base64 -d)",
        value.replace("$", "${RAYPLEX_UNSET:-$}"),
    )


def _quoted_size(value: object) -> int:
    """As Go writes it: JSON with HTML's characters escaped, and that as a string with the unprintable escaped."""
    text = json.dumps(json.dumps(value, ensure_ascii=False), ensure_ascii=False)
    return sum(7 if each in "<>&" or not each.isprintable() else len(each.encode()) for each in text)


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
