"""The fields of Task Resource Configuration, which the form for publishing has too."""

from dataclasses import replace
from typing import Any

from rayplex.console.forms import replica_sets
from rayplex.console.job_form import read_secrets, read_virtual_cluster, usable_virtual_clusters
from rayplex.console.spec_form import NEW_SPEC, read_spec
from rayplex.console.uploads import read_archives
from rayplex.console.visit import Visit
from rayplex.control import cron
from rayplex.control.clock import now_ms
from rayplex.core import tasks
from rayplex.core.clusters import ClusterStatus
from rayplex.core.errors import ConflictError, ForbiddenError, NotFoundError
from rayplex.core.names import PRIMARY
from rayplex.core.policy import check_replica_sets
from rayplex.core.tasks import Binding, Definition, Overlap, Schedule
from rayplex.yaml_file import rayjob_fields

_BLANK = Definition("blank.zip", "true", binding=Binding("", ""))


def settings_context(visit: Visit, old: Definition | None) -> dict[str, Any]:
    """A refresh says in its query which cluster is selected now."""
    plane, binding = visit.plane, old.binding if old else None
    standalone = (each for each in plane.clusters.all(visit.workspace) if not each.record.run_uid)
    ready = {each.record.uid: each for each in standalone if each.status is ClusterStatus.READY}
    bound = plane.clusters.with_uid(binding.uid) if binding else None
    chosen = ready.get(visit.query.get("cluster", "")) or bound
    return {
        "definition": old or replace(_BLANK, binding=None),
        "ready": [(uid, each.record.name) for uid, each in ready.items()],
        "waits_for": bound.record.name if bound and bound.record.uid not in ready else None,
        "chosen": chosen.record if chosen else None,
        "open_to_user": usable_virtual_clusters(chosen, chosen.rights(visit.user)) if chosen else [PRIMARY],
        "spec": (old and old.managed) or NEW_SPEC,
    }


async def read_settings(visit: Visit, old: Definition | None) -> dict[str, Any]:
    """The fields of a definition. Of an `old` one, only those that change."""
    form, backend = visit.form, visit.plane.workspaces.get(visit.workspace).backend
    managed = read_spec(visit) if form.text("mode") == "managed" else None
    binding = None if managed else _read_binding(visit, old.binding if old else None)
    valid = replace(_BLANK, binding=None, managed=managed) if managed and managed.worker_groups else _BLANK

    def check(**changes: Any) -> None:
        tasks.normalise(replace(valid, **changes), backend)

    kept = [each for each in (old.archives if old else ()) if each.package in form.texts("kept_archives")]
    fields = {
        "binding": binding,
        "managed": managed,
        "archives": list(dict.fromkeys([*kept, *await read_archives(visit, "archives")])),
        "runtime_env": form.mapping("runtime_env", lambda value: check(runtime_env=value)),
        "rayjob_config": form.mapping("rayjob_config", lambda value: check(rayjob_config=value), rayjob_fields),
        "secrets": await read_secrets(visit, list(old.secrets) if old else None),
        "schedule": _read_schedule(visit),
    }
    if old:
        old = replace(old, archives=list(old.archives), secrets=list(old.secrets))
    return {name: value for name, value in fields.items() if old is None or value != getattr(old, name)}


def _read_binding(visit: Visit, old: Binding | None) -> Binding | None:
    form, plane = visit.form, visit.plane
    cluster = plane.clusters.with_uid(form.text("cluster") or (old.uid if old else None))
    if cluster is None or cluster.record.workspace != visit.workspace:
        form.fault("cluster", "Select a READY cluster.")
        return None
    nodes = form.optional("replica_sets", replica_sets, check_replica_sets)
    wanted = Binding(cluster.record.name, cluster.record.uid, read_virtual_cluster(form), nodes)
    if old and replace(old, bound_ms=0) == wanted:
        return old
    with form.blaming("cluster", ConflictError, ForbiddenError, NotFoundError):
        plane.tasks.bind(visit.user, visit.workspace, wanted)
    return wanted


def _read_schedule(visit: Visit) -> Schedule | None:
    form = visit.form
    timezone = form.optional("timezone", cron.known_timezone) or "UTC"
    overlap = form.optional("overlap", Overlap) or Overlap.SKIP
    return form.optional(
        "cron", lambda text: Schedule(text, timezone, overlap), lambda it: cron.next_after(it, now_ms())
    )
