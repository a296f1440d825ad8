"""What the status of a RayService means."""

from rayplex.backends.kuberay import status
from rayplex.backends.kuberay.api import Object
from rayplex.backends.kuberay.mirror import is_going
from rayplex.backends.kuberay.namespace import Namespace
from rayplex.core.rayjobs.following import last_line
from rayplex.core.serving import Deployment, Service, ServiceHealth, ServiceStatus

APPLICATION = "app"
SERVE_PORT = 8000


def active_and_pending(found: Object) -> tuple[Object, Object]:
    """Of the cluster that has the traffic, and of the one that is to get it."""
    reported = found.get("status", {})
    return reported.get("activeServiceStatus", {}), reported.get("pendingServiceStatus", {})


def health(namespace: Namespace, service: Service, is_stale: bool) -> ServiceHealth:
    """`is_stale` means that the application's status may be that of an earlier deployment."""
    found = namespace.services.one_of(service.uid) or {}
    active, pending = active_and_pending(found)
    moving, serving = status.holds(found, "UpgradeInProgress"), status.holds(found, "Ready")
    newest = pending if moving or not active.get("rayClusterName") else active
    application = newest.get("applicationStatuses", {}).get(APPLICATION, {})
    state, ready = application.get("status"), status.condition(found, "Ready")
    refusal = ready.get("message") if ready.get("reason") == "ValidationFailed" else None
    problems = namespace.problems(service.uid)
    has_failed = state in ("DEPLOY_FAILED", "UNHEALTHY") and not is_stale
    if service.removing or (found and is_going(found)):
        now = ServiceStatus.DELETING
    elif refusal or has_failed or any(each.hopeless for each in problems):
        now = ServiceStatus.UNHEALTHY
    elif serving:
        now = ServiceStatus.UPDATING if moving or is_stale or state != "RUNNING" else ServiceStatus.READY
    else:
        has_served = ready.get("reason") == "ZeroServeEndpoints"
        now = ServiceStatus.UNHEALTHY if has_served and state != "DEPLOYING" else ServiceStatus.STARTING
    messages = (
        namespace.problem,
        refusal,
        problems[0].text if problems and now is not ServiceStatus.READY else None,
        last_line(application.get("message", "")),
        f"Moving to the new cluster {pending.get('rayClusterName')}." if moving else None,
        "No pod takes requests." if now is ServiceStatus.UNHEALTHY and not serving else None,
        status.waiting_for_the_operator(found),
    )
    deployments = [
        Deployment(name, each.get("status", ""), each.get("message") or None)
        for name, each in sorted(application.get("serveDeploymentStatuses", {}).items())
    ]
    endpoint = f"http://{service.name}-serve-svc.{namespace.api.namespace}.svc:{SERVE_PORT}{service.route_prefix}"
    endpoints = found.get("status", {}).get("numServeEndpoints", 0)
    return ServiceHealth(now, next(filter(None, messages), None), serving, endpoint, endpoints, deployments)
