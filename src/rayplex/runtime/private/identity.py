"""The membership of this process."""

import os

from ray._private.worker import global_worker

from .. import environment
from ..membership import METADATA_KEY, Membership


def inherited() -> Membership | None:
    """The membership of the job that started this process, whether or not it has connected to Ray."""
    encoded = os.environ.get(environment.MEMBERSHIP)
    return Membership.decode(encoded) if encoded else None


def inherited_on(ray_cluster_id: str) -> Membership | None:
    member = inherited()
    return member if member is not None and member.ray_cluster_id == ray_cluster_id else None


def current() -> Membership | None:
    """The membership of the connected job: None before `ray.init()`, and on a private Ray that the job started."""
    core_worker = getattr(global_worker, "core_worker", None)
    if core_worker is None:
        return None
    if core_worker.membership is None:
        # Job metadata cannot be changed by a task, but a worker gets it only with its first one.
        encoded = core_worker.get_job_config().metadata.get(METADATA_KEY)
        if not encoded:
            return inherited_on(global_worker.node.cluster_id.hex())
        core_worker.membership = Membership.decode(encoded)
    member: Membership = core_worker.membership
    return member
