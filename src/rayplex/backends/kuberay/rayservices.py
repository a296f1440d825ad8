"""A published Serve application as a RayService."""

import hashlib
import hmac
import json
import math
import time

from rayplex.backends.kuberay import evidence, status
from rayplex.backends.kuberay.api import SERVICES, Object
from rayplex.backends.kuberay.mirror import is_going
from rayplex.backends.kuberay.namespace import Namespace
from rayplex.backends.kuberay.payload import Payload
from rayplex.backends.kuberay.rayjob_spec import as_yaml
from rayplex.backends.kuberay.templates import Blueprint, secret_name
from rayplex.core.errors import ConflictError
from rayplex.core.rayjobs.following import last_line
from rayplex.core.serving import Deployment, Service, ServiceHealth, ServiceStatus

SERVE_PORT = 8000
NEXT_STATUS_S = 5
"""The operator asks Ray every two seconds."""
_REVISION, _SHAPE = "rayplex/revision", "rayplex/shape"
_APPLICATION = "app"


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
        payload.check_names()
        await self._namespace.require_reachable()
        try:
            await self._namespace.api.create(SERVICES, self._manifest(service, payload), dry_run=True)
        except ConflictError as error:
            if not self._namespace.services.of(service.uid):
                raise ConflictError(
                    f"The namespace already has a RayService {service.name} that is not this task's."
                ) from error

    async def apply(self, service: Service, payload: Payload) -> None:
        """The operator rolls new code out on the same cluster, and moves to a new one for anything else."""
        namespace, wanted = self._namespace, self._manifest(service, payload)
        if (found := namespace.services.one_of(service.uid)) is None:
            # Until its revision is noted, the next server goes through all of this again.
            found = await namespace.services.create(wanted)
        if payload.secrets:
            meta = found["metadata"]
            owner = {"apiVersion": SERVICES.version, "kind": SERVICES.name, "name": meta["name"], "uid": meta["uid"]}
            metadata = {"name": self._secret(service, payload), "labels": meta["labels"], "ownerReferences": [owner]}
            await namespace.put_secret(metadata, payload.secret_entries())
        annotations = {**found["metadata"].get("annotations", {}), _REVISION: str(service.revision)}
        had_status = bool(found.get("status", {}).get("activeServiceStatus", {}).get("applicationStatuses"))
        if had_status:
            self._stale_until[service.uid] = math.inf
        await namespace.services.patch(found, {"/spec": wanted["spec"], "/metadata/annotations": annotations})

    async def remove(self, service: Service) -> None:
        namespace = self._namespace
        await namespace.require_synced()
        for each in namespace.services.of(service.uid):
            await namespace.services.delete(each)
        await namespace.until(service.uid, lambda: not namespace.services.of(service.uid))
        self._stale_until.pop(service.uid, None)

    async def logs(self, service: Service) -> dict[str, str]:
        return await evidence.gather(self._namespace, service.uid)

    def health(self, service: Service) -> ServiceHealth:
        namespace = self._namespace
        found = namespace.services.one_of(service.uid) or {"metadata": {}}
        reported = found.get("status", {})
        active, pending = (reported.get(each, {}) for each in ("activeServiceStatus", "pendingServiceStatus"))
        moving = status.holds(found, "UpgradeInProgress")
        newest = pending if moving or not active.get("rayClusterName") else active
        application = newest.get("applicationStatuses", {}).get(_APPLICATION, {})
        state, serving = application.get("status"), status.holds(found, "Ready")
        behind = not self._is_noted(service) or time.monotonic() < self._stale_until.get(service.uid, 0)
        problems = namespace.problems(service.uid)
        if service.removing or is_going(found):
            now = ServiceStatus.DELETING
        elif (state in ("DEPLOY_FAILED", "UNHEALTHY") and not behind) or any(each.hopeless for each in problems):
            now = ServiceStatus.UNHEALTHY
        elif serving:
            now = ServiceStatus.UPDATING if moving or behind or state != "RUNNING" else ServiceStatus.READY
        else:
            has_served = status.condition(found, "Ready").get("reason") == "ZeroServeEndpoints"
            now = ServiceStatus.UNHEALTHY if has_served and state != "DEPLOYING" else ServiceStatus.STARTING
        rollout = f"Moving to the new cluster {pending.get('rayClusterName')}." if moving else None
        messages = (
            namespace.problem,
            problems[0].text if problems and now is not ServiceStatus.READY else None,
            last_line(application.get("message", "")),
            rollout,
            "No pod takes requests." if now is ServiceStatus.UNHEALTHY and not serving else None,
            "Waiting for KubeRay's operator." if found.get("spec") and not reported else None,
        )
        deployments = [
            Deployment(name, each.get("status", ""), each.get("message") or None)
            for name, each in sorted(application.get("serveDeploymentStatuses", {}).items())
        ]
        endpoint = f"http://{service.name}-serve-svc.{namespace.api.namespace}.svc:{SERVE_PORT}{service.route_prefix}"
        endpoints = reported.get("numServeEndpoints", 0)
        return ServiceHealth(now, next(filter(None, messages), None), serving, endpoint, endpoints, deployments)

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
            "name": _APPLICATION,
            "import_path": service.import_path,
            "route_prefix": service.route_prefix,
            "runtime_env": payload.runtime_env,
        }
        cluster = blueprint.dedicated(fault_tolerant=True)
        # The operator overlooks a change of counts or tolerations, so each change also shows where it does look.
        digest, head = (
            hashlib.sha256(json.dumps(cluster, sort_keys=True).encode()),
            cluster["headGroupSpec"]["template"],
        )
        head["metadata"]["annotations"] = {**head["metadata"].get("annotations", {}), _SHAPE: digest.hexdigest()[:16]}
        spec = {"serveConfigV2": as_yaml({"applications": [application]}), "rayClusterConfig": cluster}
        return {"metadata": {"name": service.name, "labels": labels, "annotations": {_REVISION: ""}}, "spec": spec}
