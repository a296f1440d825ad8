"""Creating, resizing, draining and removing virtual clusters."""

import contextlib
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from starlette.responses import Response

from rayplex.console.forms import FieldErrors, Form
from rayplex.console.pages.virtual_clusters import VIRTUAL_CLUSTER, why_not_administered
from rayplex.console.routing import action, page
from rayplex.console.visit import Visit
from rayplex.console.words import holder
from rayplex.control.overviews import at_stake
from rayplex.core import plans, quantities
from rayplex.core.errors import BusyError, refusal
from rayplex.core.names import check_name
from rayplex.core.policy import MAX_COUNT, MAX_SECONDS, Policy, amend, check_range, without_zeros
from rayplex.core.scheduling.resizing import Draining
from rayplex.core.tree import VirtualCluster

_MOST_NODES_TO_CHOOSE = 200


@page(VIRTUAL_CLUSTER + "/new")
async def new_virtual_cluster(visit: Visit) -> Response:
    parent = visit.cluster.partition.tree.get(visit.names["virtual_cluster"])
    why = why_not_administered(visit, parent.id)
    return visit.render("virtual_clusters/new.html", parent=parent, free=_free(visit, parent.id), why=why)


@action(VIRTUAL_CLUSTER + "/new")
async def create_virtual_cluster(visit: Visit) -> Response:
    form, partition, parent_id = visit.form, visit.cluster.partition, visit.names["virtual_cluster"]
    partition.require_control(visit.rights, parent_id)
    name = form.required("name", str, "", partial(check_name, "name"))
    if name and plans.logical_id(name, parent_id) in partition.tree.clusters:
        form.fault("name", f"The virtual cluster {name} already exists.")
    (wanted, most), drain = _read_size(visit, Policy()), _read_drain(form)
    form.finish()
    settings = {} if most is None else {"max_nodes": most}
    with _blaming_counts(form):
        await partition.create(visit.rights, name, parent_id, form.flag("divisible"), wanted, settings, drain)
    return visit.done(visit.url("virtual_clusters"), f"Created {name}.")


@page(VIRTUAL_CLUSTER + "/resize")
async def resize_form(visit: Visit) -> Response:
    old = _logical(visit)
    return visit.render("virtual_clusters/resize.html", free=_free(visit, old.above), **_context(visit, old.above))


@action(VIRTUAL_CLUSTER + "/resize")
async def resize(visit: Visit) -> Response:
    partition, old = visit.cluster.partition, _as_seen(visit, of_parent=True)
    (wanted, most), drain = _read_size(visit, old.policy), _read_drain(visit.form)
    visit.form.finish()
    if wanted != old.policy.min_replica_sets:
        with _blaming_counts(visit.form):
            old = await partition.update(visit.rights, old.id, None, wanted, old.revision, drain)
    if most != old.policy.max_nodes:
        await partition.configure(
            visit.rights, old.id, {"max_nodes": most}, old.revision, drain.deadline_s if drain else None
        )
    return visit.done(visit.url("virtual_clusters"), f"Resized {holder(old.id)}.")


@page(VIRTUAL_CLUSTER + "/drain")
async def drain_form(visit: Visit) -> Response:
    old = _logical(visit)
    nodes = visit.cluster.partition.nodes(visit.rights, old.id, _MOST_NODES_TO_CHOOSE)
    alive = [each for each in nodes if each.state != "dead"]
    return visit.render("virtual_clusters/drain.html", nodes=alive, **_context(visit, old.id))


@action(VIRTUAL_CLUSTER + "/drain")
async def drain(visit: Visit) -> Response:
    form, old = visit.form, _as_seen(visit, of_parent=False)
    node_ids, deadline_s = form.texts("nodes") if form.text("which") == "some" else None, _read_deadline(form)
    if node_ids == []:
        form.fault("which", "Choose at least one node.")
    form.finish()
    await visit.cluster.partition.remove_nodes(visit.rights, old.id, node_ids, Draining(deadline_s))
    return visit.done(visit.url("virtual_clusters"), f"Draining {holder(old.id)}.")


@page(VIRTUAL_CLUSTER + "/remove")
async def confirm_removal(visit: Visit) -> Response:
    old, board = _logical(visit), visit.cluster.desk.board
    context = _context(visit, old.above)
    context["why"] = context["why"] or refusal(lambda: plans.plan_release(board.tree, board.activity, old, [old.id]))
    return visit.render("virtual_clusters/remove.html", **context)


@action(VIRTUAL_CLUSTER + "/remove")
async def remove_virtual_cluster(visit: Visit) -> Response:
    old = _as_seen(visit, of_parent=True)
    await visit.cluster.partition.remove(visit.rights, old.id)
    return visit.done(visit.url("virtual_clusters"), f"Removed {holder(old.id)}.")


def _logical(visit: Visit) -> VirtualCluster:
    return plans.logical(visit.cluster.partition.tree, visit.names["virtual_cluster"])


def _as_seen(visit: Visit, of_parent: bool) -> VirtualCluster:
    found = _logical(visit)
    visit.cluster.partition.require_control(visit.rights, found.above if of_parent else found.id)
    visit.form.require_seen(found.revision, holder(found.id))
    return found


def _context(visit: Visit, administered: str) -> dict[str, Any]:
    found = _logical(visit)
    return {
        "subject": found,
        "impact": at_stake(visit.plane, visit.cluster, visit.rights, found.id),
        "why": why_not_administered(visit, administered),
    }


def _free(visit: Visit, parent_id: str) -> dict[str, int]:
    """Of each node type, how many idle ones the parent has to give."""
    board = visit.cluster.desk.board
    return {name: len(board.nodes.idle(parent_id, name)) for name in board.capacity.known_types()}


def _read_size(visit: Visit, old: Policy) -> tuple[dict[str, int], int | None]:
    form, wanted = visit.form, dict(old.min_replica_sets)
    for name in form.texts("types"):
        count = form.optional(
            f"count.{name}", quantities.whole_number, lambda n: check_range("the count", n, 0, MAX_COUNT)
        )
        wanted[name] = count or 0

    def check(most: int) -> None:
        amend(Policy(), {"min_replica_sets": wanted, "max_nodes": most}, divisible=True)

    return without_zeros(wanted), form.optional("max_nodes", quantities.whole_number, check)


@contextlib.contextmanager
def _blaming_counts(form: Form) -> Iterator[None]:
    """A shortage of nodes is shown at the count of a type that it names."""
    try:
        yield
    except BusyError as error:
        named = re.findall(r"of type (\S+?)[,.]?(?: |$)", str(error))
        field = next((f"count.{name}" for name in named if name in form.texts("types")), "")
        advice = "" if form.flag("drain") else " If nodes are in use, Drain busy nodes waits for them."
        raise FieldErrors({field: f"{error}{advice}"}) from error


def _read_drain(form: Form) -> Draining | None:
    return Draining(_read_deadline(form)) if form.flag("drain") else None


def _read_deadline(form: Form) -> float | None:
    return form.optional("deadline", quantities.seconds, lambda s: check_range("the deadline", s, 0, MAX_SECONDS))
