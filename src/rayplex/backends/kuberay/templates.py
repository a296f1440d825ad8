"""The spec of a RayCluster and of its pods."""

import hashlib
import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from rayplex.backends.kuberay.api import Object
from rayplex.backends.kuberay.diagnosis import VERSION_MISMATCH
from rayplex.backends.kuberay.status import RAY_CONTAINER
from rayplex.core import pod_settings
from rayplex.core.clusters import ClusterSpec, WorkerGroup
from rayplex.core.nodes import AGENT_PORT, GCS_PORT, RAYLET_PORT
from rayplex.core.workspaces import Workspace

RAY_TOKEN, AGENT_TOKEN, RUNTIME, ENTRYPOINT = "auth_token", "agent_token", "runtime.zip", "entrypoint"
"""Keys of a cluster's Secret. KubeRay fixes the first."""
MOUNT = "/etc/rayplex"
SHAPE = "rayplex/shape"
"""An annotation, with the `digest` of a RayCluster's spec."""
GPU = "nvidia.com/gpu"
NO_GPUS = {"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}
"""NVIDIA's images ask for every GPU of the machine."""

_UNPACKED = "/tmp/rayplex-runtime"
_CHECK_VERSION = f"""
import sys
from importlib.metadata import version
found, wanted = version("ray"), sys.argv[1]
if found != wanted:
    sys.exit(f"{VERSION_MISMATCH}: The image has Ray {{found}}, but the Ray version given is {{wanted}}. Change one.")
"""
_LAUNCH = f"""
python -m zipfile -e {MOUNT}/{RUNTIME} {_UNPACKED} || exit 1
export PYTHONPATH={_UNPACKED}${{PYTHONPATH:+:$PYTHONPATH}}
exec python -m rayplex.agent.pod "$1"
"""
_OF_THE_AUTOSCALER = ("imagePullPolicy", "securityContext")
_API_TOKEN_FILES = [
    {"serviceAccountToken": {"path": "token"}},
    {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
]


def secret_name(owner: str) -> str:
    return f"rayplex-{owner}"


def digest(spec: Object) -> str:
    return hashlib.sha256(json.dumps(spec, sort_keys=True).encode()).hexdigest()[:16]


def from_secret(variable: str, secret: str, key: str) -> Object:
    return {"name": variable, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}}


@dataclass(frozen=True)
class Blueprint:
    workspace: Workspace
    spec: ClusterSpec
    labels: Mapping[str, str]
    secret: str | None
    """With its Ray token and its `files`. With none, the operator makes a token."""
    files: Sequence[str] = ()
    env: Sequence[Object] = field(default_factory=list)

    def shared(self) -> Object:
        """A cluster that Rayplex splits and sizes. Its pods run our launcher in place of `ray start`."""
        made = {**self._cluster(), **self._fault_tolerance()}
        self._use_launcher(made["headGroupSpec"]["template"], None)
        for group, each in zip(self.spec.worker_groups, made["workerGroupSpecs"], strict=True):
            self._use_launcher(each["template"], group)
            # With bounds, the operator would meet a lower maximum by deleting pods of its own choice.
            del each["minReplicas"], each["maxReplicas"]
        return made

    def dedicated(self, fault_tolerant: bool = False) -> Object:
        """A cluster for one job or service, which runs stock Ray and KubeRay's autoscaler."""
        made = {**self._cluster(), **(self._fault_tolerance() if fault_tolerant else {})}
        if self.spec.autoscales:
            made.update(enableInTreeAutoscaling=True, autoscalerOptions=self._autoscaler(made["headGroupSpec"]))
        return made

    def pod(self, role: str, container: Object) -> Object:
        """`container` on the workspace's image, with its pod settings for that role."""
        given = pod_settings.split(self.workspace.pod_settings or {}, role)
        main = {**given.container, "image": self.workspace.image_for(self.spec), **container}
        main["terminationMessagePolicy"] = "FallbackToLogsOnError"
        main["env"] = pod_settings.joined(given.container.get("env", []), container.get("env", []))
        main["volumeMounts"] = list(given.container.get("volumeMounts", ()))
        spec = {
            "automountServiceAccountToken": "serviceAccountName" in given.pod,
            # A Service whose name begins with `ray` would otherwise put variables of its own among Ray's.
            "enableServiceLinks": False,
            **given.pod,
            "containers": [main],
            "volumes": list(given.pod.get("volumes", ())),
        }
        labels = {**given.metadata.get("labels", {}), **self.labels}
        return {"metadata": {**given.metadata, "labels": labels}, "spec": spec}

    def _autoscaler(self, head_group: Object) -> Object:
        """It may change any RayCluster and pod of the namespace, so nothing of the task's may get its token."""
        head = head_group["template"]["spec"]
        # The operator gives those rights to the head's service account, and makes one if the head names none.
        head.pop("serviceAccountName", None)
        head["automountServiceAccountToken"] = False
        head["volumes"].append({"name": "rayplex-api-token", "projected": {"sources": _API_TOKEN_FILES}})
        mount = {"name": "rayplex-api-token", "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}
        image = (self.workspace.pod_settings or {}).get(pod_settings.AUTOSCALER_IMAGE, "rayproject/ray:VERSION")
        inherited = {name: value for name, value in head["containers"][0].items() if name in _OF_THE_AUTOSCALER}
        image = image.replace("VERSION", str(self.spec.ray_version))
        return {"version": "v2", "image": image, "volumeMounts": [mount], **inherited}

    def _cluster(self) -> Object:
        spec = self.spec
        head = self._ray_pod(pod_settings.HEAD, spec.head_cpus, spec.head_memory, 0)
        return {
            "rayVersion": spec.ray_version,
            "authOptions": {"mode": "token", **({"secretName": self.secret} if self.secret else {})},
            "headGroupSpec": {"rayStartParams": {"num-cpus": "0", "num-gpus": "0"}, "template": head},
            "workerGroupSpecs": list(map(self._group, spec.worker_groups)),
        }

    def _group(self, group: WorkerGroup) -> Object:
        # Ray's autoscaler refuses 2.0 for 2.
        custom = {name: int(amount) if amount == int(amount) else amount for name, amount in group.resources.items()}
        gpus = int(custom.pop("GPU", 0))
        # The operator pastes this into a shell line. Ray's autoscaler takes off its quotes, and every backslash.
        quoted = json.dumps(json.dumps(custom, ensure_ascii=False), ensure_ascii=False)
        role = pod_settings.GPU_WORKERS if gpus else pod_settings.WORKERS
        return {
            "groupName": group.name,
            "replicas": group.count,
            "minReplicas": group.count,
            "maxReplicas": group.most,
            "rayStartParams": {"resources": quoted} if custom else {},
            "template": self._ray_pod(role, group.cpus, group.memory, gpus),
        }

    def _ray_pod(self, role: str, cpus: float | None, memory: int | None, gpus: int) -> Object:
        amounts = {"cpu": f"{round(1000 * (cpus or 0))}m", "memory": str(memory), **({GPU: str(gpus)} if gpus else {})}
        env = [{"name": "RAY_USAGE_STATS_ENABLED", "value": "0"}, *self.env]
        if not gpus:
            env.append(NO_GPUS)
        # The operator runs a container's own command before `ray start`.
        check = shlex.join(["python", "-c", _CHECK_VERSION, str(self.spec.ray_version)])
        container = {"name": RAY_CONTAINER, "command": [f"{{ {check} || exit 1; }}"], "env": env}
        made = self.pod(role, {**container, "resources": {"requests": amounts, "limits": amounts}})
        if self.files:
            items = [{"key": each, "path": each} for each in self.files]
            made["spec"]["volumes"].append({"name": "rayplex", "secret": {"secretName": self.secret, "items": items}})
            made["spec"]["containers"][0]["volumeMounts"].append({"name": "rayplex", "mountPath": MOUNT})
        return made

    def _use_launcher(self, template: Object, group: WorkerGroup | None) -> None:
        """With no `group`, for the head."""
        template["metadata"]["annotations"] = {
            **template["metadata"].get("annotations", {}),
            "ray.io/overwrite-container-cmd": "true",
        }
        # Its jobs have been stopped by the time that a pod is deleted, and KubeRay's init container ignores SIGTERM.
        template["spec"]["terminationGracePeriodSeconds"] = 5
        container, node = template["spec"]["containers"][0], group and {**asdict(group), "count": 0, "max_count": None}
        container["command"] = ["/bin/bash", "-c", container["command"][0] + _LAUNCH, "rayplex", json.dumps(node)]
        container["env"].append({"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}})
        if group is None:
            container["env"].append(from_secret("RAYPLEX_AGENT_TOKEN", str(self.secret), AGENT_TOKEN))
        # A head is ready once its agent listens, so that the status of the RayCluster covers both.
        ready, alive = (RAYLET_PORT, RAYLET_PORT) if group else (AGENT_PORT, GCS_PORT)
        container["readinessProbe"] = {"tcpSocket": {"port": ready}, "periodSeconds": 1, "failureThreshold": 5}
        container["livenessProbe"] = {"tcpSocket": {"port": alive}, "periodSeconds": 30, "failureThreshold": 10}

    def _fault_tolerance(self) -> dict[str, Any]:
        options = (self.workspace.pod_settings or {}).get(pod_settings.FAULT_TOLERANCE)
        return {"gcsFaultToleranceOptions": options} if options else {}
