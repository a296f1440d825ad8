"""Why something cannot be done with a cluster now, for showing beforehand. Each use case makes its own checks."""

from enum import Enum
from functools import partial

from rayplex.control.cluster import LiveCluster
from rayplex.control.plane import ControlPlane
from rayplex.core.access import User
from rayplex.core.clusters import ClusterStatus, ClusterType
from rayplex.core.errors import refusal


class Action(str, Enum):
    DIAGNOSE = "diagnose"
    OPEN_DASHBOARD = "open_dashboard"
    STOP = "stop"
    EDIT = "edit"
    START = "start"
    DELETE = "delete"
    CLEAN_UP = "clean_up"


_STOPPED = (ClusterStatus.STOPPING, ClusterStatus.SUSPENDED)
_NEEDS = {
    Action.OPEN_DASHBOARD: ([ClusterStatus.READY], "Its dashboard opens once it is READY; see Diagnostic Logs."),
    Action.STOP: ([each for each in ClusterStatus if each not in _STOPPED], "There is nothing more to stop."),
    Action.EDIT: ([ClusterStatus.SUSPENDED], "Stop it, and wait for SUSPENDED, to edit it."),
    Action.START: ([ClusterStatus.SUSPENDED, ClusterStatus.UNHEALTHY], "A SUSPENDED or UNHEALTHY one can be started."),
}


async def obstacles(
    plane: ControlPlane, user: User, cluster: LiveCluster, status: ClusterStatus
) -> dict[Action, str | None]:
    """For each action that its type of cluster has; None if it is possible."""
    record, rights = cluster.record, cluster.rights(user)
    found: dict[Action, str | None] = dict.fromkeys(
        (Action.DIAGNOSE, Action.OPEN_DASHBOARD), refusal(rights.require_whole_sight)
    )
    if record.type is ClusterType.MANAGED:
        run = await plane.runs.owner_of(cluster)
        check = partial(plane.runs.require_control, user, run) if run else rights.require_admin
        found[Action.CLEAN_UP] = refusal(check)
    else:
        found |= dict.fromkeys((Action.STOP, Action.EDIT, Action.START, Action.DELETE), refusal(rights.require_admin))

    def in_the_way(action: Action) -> str | None:
        if action is Action.DIAGNOSE:
            return None
        if status is ClusterStatus.DELETING:
            return "The cluster is being deleted."
        if record.attached and action is not Action.OPEN_DASHBOARD:
            possible = action is Action.DELETE and record.suspended
            return (
                None if possible else "Rayplex does not run an attached cluster's nodes; see `rayplex cluster detach`."
            )
        statuses, advice = _NEEDS.get(action, ([status], ""))
        return None if status in statuses else f"The cluster is {status.value}. {advice}"

    return {action: forbidden or in_the_way(action) for action, forbidden in found.items()}
