"""The fields that say where a job runs and what it gets, which the forms of jobs and of tasks share."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from rayplex.console.forms import FieldErrors, Form, names
from rayplex.console.visit import Visit
from rayplex.control.cluster import LiveCluster
from rayplex.core import admission
from rayplex.core.access import Rights
from rayplex.core.errors import ConflictError, ForbiddenError, InvalidError, NotFoundError, refusal
from rayplex.core.jobs import JobRequest
from rayplex.core.names import PRIMARY
from rayplex.core.tree import Kind

_TERMS = ("replica_sets", "cpus", "gpus", "priority")


def usable_virtual_clusters(cluster: LiveCluster, rights: Rights) -> list[str]:
    return [
        each.id for each in cluster.partition.tree.walk() if each.kind is not Kind.JOB and rights.sees_into(each.id)
    ]


def read_virtual_cluster(form: Form) -> str | None:
    return None if (chosen := form.text("virtual_cluster_id")) in ("", PRIMARY) else chosen


async def read_secrets(visit: Visit, old: list[str] | None = None) -> list[str]:
    """Those of a task that stay as they were may be another user's."""
    if (wanted := names(visit.form.text("secrets"))) != old:
        with visit.form.blaming("secrets", NotFoundError, ForbiddenError):
            await visit.plane.services.secrets.require(visit.user, visit.workspace, wanted)
    return wanted


@contextlib.contextmanager
def blaming_terms(cluster: LiveCluster, request: JobRequest) -> Iterator[None]:
    """If the job can never run there, the fault is of the first field that brings about the same refusal."""
    try:
        yield
    except (ConflictError, InvalidError) as error:
        tried = JobRequest(request.entrypoint, virtual_cluster_id=request.virtual_cluster_id)
        for name in _TERMS:
            tried = replace(tried, **{name: getattr(request, name)})
            if refusal(partial(admission.terms_for, cluster.desk.board, tried)) == str(error):
                raise FieldErrors({name: str(error)}) from error
        raise
