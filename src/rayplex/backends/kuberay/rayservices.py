"""A published Serve application as a RayService."""

import hashlib
import hmac
import json
import math
import time

from rayplex.backends.kuberay import evidence, service_status, status
from rayplex.backends.kuberay.api import CLUSTERS, SERVICES, Object
from rayplex.backends.kuberay.namespace import Namespace
from rayplex.backends.kuberay.payload import Payload
from rayplex.backends.kuberay.rayjob_spec import as_yaml
from rayplex.backends.kuberay.templates import GPU, SHAPE, Blueprint, digest, secret_name
from rayplex.core import quantities
from rayplex.core.errors import ConflictError
from rayplex.core.metering import Amounts
from rayplex.core.serving import Service, ServiceHealth

NEXT_STATUS_S = 5
"""The operator asks Ray every two seconds."""
_REVISION, _SECRETS = "rayplex/revision", "rayplex/secrets"
"""The second names the Secrets that we have made for it, since we have no right to list any."""


class RayServices:
    def __init__(self, namespace: Namespace, key: bytes) -> None:
        """`key` keeps a Secret's name from telling anything of its values."""
        self._namespace = namespace
        self._key = key
        self._stale_until: dict[str, float] = {}

    def is_behind(self, service: Service) -> bool:
        """Whether its RayService is known to be missing, or to be of an earlier deployment."""
        found = self._namespace.services.one_of(service.uid)
        revision = found and found["metadata"].get("annotations", {}).get(_REVISION)
        return self._namespace.synced and revision != str(service.revision)

    def note_status(self, service: Service) -> None:
        """Call this at each change. The operator notes a new spec along with a status from before it applied that."""
        if self._stale_until.get(service.uid) == math.inf and self._is_noted(service):
            self._stale_until[service.uid] = time.monotonic() + NEXT_STATUS_S

    async def check(self, service: Service, payload: Payload) -> None:
        payload.check()
        await self._namespace.require_reachable()
        api, is_new = self._namespace.api, not self._namespace.services.of(service.uid)
        if not await api.accepts(SERVICES, self._manifest(service, payload)) and is_new:
            raise ConflictError(f"The namespace already has a RayService {service.name} that is not this task's.")
        if is_new and await api.has(CLUSTERS, service.name):
            raise ConflictError(
                f"The namespace has a RayCluster {service.name}, whose head would have the same address. "
                "Publish the task under another name."
            )

    async def apply(self, service: Service, payload: Payload) -> None:
        """The operator rolls new code out on the same cluster, and moves to a new one for anything else."""
        namespace, wanted = self._namespace, self._manifest(service, payload)
        if (found := namespace.services.one_of(service.uid)) is None:
            # Until its revision is noted, the next server goes through all of this again.
            found = await namespace.services.create(wanted)
        meta, secrets = found["metadata"], _secrets_of(found)
        if payload.secrets:
            if (secret := self._secret(service, payload)) not in secrets:
                # One that an earlier RayService has left is about to be collected with that.
                await namespace.remove_secret(service.uid, secret)
            secrets.add(secret)
            owner = {"apiVersion": SERVICES.version, "kind": SERVICES.name, "name": meta["name"], "uid": meta["uid"]}
            metadata = {"name": secret, "labels": meta["labels"], "ownerReferences": [owner]}
            await namespace.put_secret(metadata, payload.secret_entries())
        annotations = {
            **meta.get("annotations", {}),
            _REVISION: str(service.revision),
            _SECRETS: " ".join(sorted(secrets)),
        }
        if service_status.active_and_pending(found)[0].get("applicationStatuses"):
            self._stale_until[service.uid] = math.inf
        await namespace.services.patch(found, {"/spec": wanted["spec"], "/metadata/annotations": annotations})

    def spent_secrets(self, service: Service) -> set[str]:
        """Those that no pod can come to need. None while there are two clusters, or there may be about to."""
        found, clusters = self._namespace.services.one_of(service.uid), self._namespace.clusters.of(service.uid)
        if found is None or not self._is_noted(service):
            return set()
        active, pending = (each.get("rayClusterName") for each in service_status.active_and_pending(found))
        if pending or [each["metadata"]["name"] for each in clusters] != [active]:
            return set()
        in_use = json.dumps([found["spec"], clusters[0]["spec"]])
        return {each for each in _secrets_of(found) if each not in in_use}

    async def remove_spent_secrets(self, service: Service) -> None:
        namespace, spent = self._namespace, self.spent_secrets(service)
        for name in spent:
            await namespace.remove_secret(service.uid, name)
        if spent and (found := namespace.services.one_of(service.uid)):
            annotations = {**found["metadata"]["annotations"], _SECRETS: " ".join(sorted(_secrets_of(found) - spent))}
            await namespace.services.patch(found, {"/metadata/annotations": annotations})

    async def remove(self, service: Service) -> None:
        namespace = self._namespace
        await namespace.require_synced(service.uid)
        for each in namespace.services.of(service.uid):
            await namespace.services.delete(each)
        await namespace.until(service.uid, lambda: not namespace.services.of(service.uid))
        self._stale_until.pop(service.uid, None)

    def workers(self, service: Service) -> dict[str, tuple[str, Amounts]]:
        """The group of each that runs, and what it holds. During a rollout, a group's pods are of two sizes."""
        running = filter(status.is_running, self._namespace.pods.of(service.uid))
        return {
            each["metadata"]["name"]: (group, _held_by(each)) for each in running if (group := status.group_of(each))
        }

    async def logs(self, service: Service) -> dict[str, str]:
        return await evidence.gather(self._namespace, service.uid)

    def health(self, service: Service) -> ServiceHealth:
        is_stale = not self._is_noted(service) or time.monotonic() < self._stale_until.get(service.uid, 0)
        return service_status.health(self._namespace, service, is_stale)

    def _is_noted(self, service: Service) -> bool:
        found = self._namespace.services.one_of(service.uid)
        if found is None or self.is_behind(service):
            return False
        return bool(found.get("status", {}).get("observedGeneration") == found["metadata"]["generation"])

    def _secret(self, service: Service, payload: Payload) -> str:
        """New values get a new name, and so new pods."""
        content = json.dumps([service.uid, sorted(payload.secrets.items())]).encode()
        return f"{secret_name(service.uid)}-{hmac.new(self._key, content, hashlib.sha256).hexdigest()[:8]}"

    def _manifest(self, service: Service, payload: Payload) -> Object:
        labels, env = self._namespace.labels(service.uid), payload.env(self._secret(service, payload))
        blueprint = Blueprint(self._namespace.workspace, service.resources, labels, None, env=env)
        application = {
            "name": service_status.APPLICATION,
            "import_path": service.import_path,
            "route_prefix": service.route_prefix,
            "runtime_env": payload.runtime_env,
        }
        cluster = blueprint.dedicated(fault_tolerant=True)
        # The operator overlooks a change of counts or tolerations, so each change also shows where it does look.
        head = cluster["headGroupSpec"]["template"]["metadata"]
        head["annotations"] = {**head.get("annotations", {}), SHAPE: digest(cluster)}
        spec = {"serveConfigV2": as_yaml({"applications": [application]}), "rayClusterConfig": cluster}
        return {"metadata": {"name": service.name, "labels": labels, "annotations": {_REVISION: ""}}, "spec": spec}


def _held_by(pod: Object) -> Amounts:
    container = next(each for each in pod["spec"]["containers"] if each["name"] == status.RAY_CONTAINER)
    limits = container["resources"].get("limits", {})
    # Kubernetes writes 1000 as 1k.
    cpus = quantities.cpus(limits.get("cpu", "0").replace("k", "000"))
    return Amounts(1, cpu_held=math.ceil(cpus), gpu_held=int(limits.get(GPU, 0)))


def _secrets_of(found: Object) -> set[str]:
    return set(found["metadata"].get("annotations", {}).get(_SECRETS, "").split())
