import pytest

from rayplex.core.demand import Demand, Request
from rayplex.core.errors import ConflictError
from rayplex.core.names import PRIMARY
from rayplex.core.resources import Shape
from rayplex.core.scheduling.node_states import node_state
from rayplex.core.scheduling.resizing import Draining
from rayplex.core.tree_file import Wanted
from tests.support.model import Model


def state(model, node_id):
    found = node_state(model.board, model.tree.nodes[node_id])
    return found.state, found.reason


def test_a_cluster_grows_by_the_type_that_fits_and_gives_back_after_the_timeout():
    model = Model(a=3, g=2)
    model.create("team", {"a": 1}, max_nodes=3, idle_timeout_s=30)
    model.flood("team", 5, {"GPU": 1})
    model.run(100)
    assert model.replica_sets("team") == {"a": 1, "g": 2}
    model.flood("team", 0)
    model.run(29)
    assert model.replica_sets("team") == {"a": 1, "g": 2}
    model.run(2)
    assert model.replica_sets("team") == {"a": 1}


@pytest.mark.parametrize(
    ("demand", "size"),
    [
        (Demand(((Request((Shape({"CPU": 1}),) * 3, "STRICT_SPREAD"), 1),)), 4),
        (Demand(((Request((Shape({"CPU": 1}),) * 9, "STRICT_SPREAD"), 1),)), 1),
        (Demand(requested=((Shape({"CPU": 1}), 6),)), 3),
        (Demand(((Request((Shape({"CPU": 3}),)), 5),)), 1),
    ],
)
def test_bundles_and_requests_get_just_the_nodes_that_they_can_use(demand, size):
    """The job fills the node that it starts on."""
    model = Model(a=5)
    model.create("team", {"a": 1}, max_replica_sets={"a": 5})
    model.submit("j", "team")
    model.scheduler.observe_demand({model.tree.get("team").tag: demand}, complete=False)
    model.run(1)
    assert model.replica_sets("team")["a"] == size


def test_queued_jobs_grow_a_cluster_from_nothing():
    model = Model(a=4)
    model.create("gangs", {}, divisible=True, max_nodes=2)
    model.create("sharing", {}, max_nodes=2)
    for number in range(3):
        model.submit(f"g{number}", "gangs", {"a": 1})
        model.submit(f"s{number}", "sharing", cpus=2)
    assert model.order == ["g0", "s0", "g1", "s1"]


def test_siblings_share_spare_nodes_by_weight():
    model = Model(a=10)
    model.create("light", {"a": 1}, max_nodes=10)
    model.create("heavy", {"a": 1}, max_nodes=10, weight=3)
    for name in ("light", "heavy"):
        model.flood(name, 20)
        model.run(100)
    assert (model.replica_sets("light"), model.replica_sets("heavy")) == ({"a": 3}, {"a": 7})
    moves = sum(len(each.moves) for each in model.outcomes)
    model.run(600)
    assert sum(len(each.moves) for each in model.outcomes) == moves


def test_an_owner_gets_its_minimum_back_by_the_deadline():
    model = Model(a=3)
    model.create("borrower", {}, max_nodes=3, reclaim_deadline_s=50)
    model.flood("borrower", 3)
    model.occupy(*model.held("borrower"))
    model.create("owner", {"a": 2}, drain=Draining())
    model.run(49)
    assert model.tree.shortfall("owner") == {"a": 2}
    model.run(2)
    assert (model.replica_sets("owner"), model.replica_sets("borrower")) == ({"a": 2}, {"a": 1})
    assert "was reclaimed, and the deadline came: ending 1 actor there." in model.story("borrower")


def test_a_job_on_a_reclaimed_node_is_queued_again_and_told_why():
    model = Model(a=1)
    model.create("borrower", {}, divisible=True, max_nodes=1, reclaim_deadline_s=50, grace_period_s=5)
    model.submit("j", "borrower", {"a": 1})
    model.create("owner", {"a": 1}, drain=Draining())
    model.run(56)
    assert model.replica_sets("owner") == {"a": 1}
    assert "was reclaimed, and the deadline came" in model.jobs["j"].requeued_because


def test_idle_borrowed_nodes_go_to_a_new_cluster_at_once():
    model = Model(a=2)
    model.create("borrower", {}, max_nodes=2)
    model.flood("borrower", 2)
    model.flood("borrower", 0)
    model.run(5)
    model.create("owner", {"a": 2})
    assert model.replica_sets("owner") == {"a": 2}


def test_jobs_that_name_no_cluster_cannot_starve_the_pool():
    model = Model(a=4)
    model.create("team", {}, divisible=True, max_nodes=4)
    model.submit("anonymous")
    model.flood(PRIMARY, 50)
    model.submit("j", "team", {"a": 2})
    model.run(5)
    assert (model.started("j"), len(model.held(PRIMARY))) == (0, 2)


def test_a_job_that_names_no_cluster_waits_for_an_undivided_node_and_counts_as_demand():
    model = Model(a=1)
    model.create("team", {"a": 1})
    model.submit("anonymous")
    assert model.why("anonymous").summary.startswith("Queued until")
    model.remove("team")
    assert model.order == ["anonymous"]

    scaling = Model(a=(1, 2))
    scaling.create("team", {"a": 1})
    scaling.submit("anonymous")
    scaling.run(3)
    assert scaling.order == ["anonymous"]


def test_workers_go_from_none_to_two_and_back_unless_one_stores_an_object():
    model = Model(a=(0, 3))
    model.submit("j", None, {"a": 2}, 10)
    model.run(5)
    assert model.tree.alive == {"a": 2}
    model.with_objects.add("a0")
    model.run(100)
    assert model.held(PRIMARY) == {"a0"}
    assert state(model, "a0") == ("idle", "It stores an object that is still in use.")
    model.with_objects.clear()
    model.run(100)
    assert (model.tree.nodes, len(model.reports)) == ({}, 2)


def test_a_job_is_refused_only_past_the_most_that_scaling_allows():
    model = Model(a=(0, 2))
    with pytest.raises(ConflictError, match="short of 1 of type a"):
        model.submit("j", None, {"a": 3})


def test_a_drain_takes_the_idle_node_first_and_waits_for_the_busy_one():
    model = Model(a=3)
    model.create("team", {"a": 3})
    model.occupy("a0", "a1")
    model.update("team", {"a": 1}, drain=Draining())
    (leaving,) = model.board.nodes.draining
    model.run(10**5)
    assert (model.held("team"), state(model, leaving)) == ({"a0", "a1"}, ("draining", "Waiting for 1 actor."))
    model.vacate(leaving)
    assert model.held("team") == {"a0", "a1"} - {leaving}


def test_growing_again_calls_a_drain_off():
    model = Model(a=1)
    model.create("team", {"a": 1})
    model.occupy("a0")
    model.remove_nodes("team", None, Draining(30))
    model.update("team", {"a": 1}, drain=Draining())
    model.run(100)
    assert (model.actors, state(model, "a0")[0]) == ({"a0": "team"}, "busy")


def test_a_cordon_replaces_the_node_and_outlives_its_raylet():
    model = Model(a=2)
    model.create("team", {"a": 1})
    model.cordon("a0")
    assert model.held("team") == {"a1"}
    model.kill("a0")
    again = model.join("a", machine="a0")
    model.submit("j")
    model.run(100)
    assert (state(model, again)[0], model.order) == ("cordoned", [])
    model.uncordon("a0")
    assert model.order == ["j"]


def test_a_cordon_deep_inside_a_virtual_cluster_has_its_minimum_filled():
    model = Model(a=2)
    model.create("team", {"a": 1}, divisible=True)
    model.create("squad", {}, parent="team", max_nodes=1)
    model.submit("j", "team##squad", seconds=20)
    model.cordon(*model.held("team##squad"))
    assert model.tree.shortfall("team") == {}
    model.run(30)
    assert model.replica_sets("team") == {"a": 1}


def test_a_job_that_a_cordon_leaves_without_room_holds_up_no_other():
    model = Model(a=2)
    model.create("team", {}, divisible=True, max_nodes=2)
    model.create("borrower", {}, max_nodes=1)
    model.submit("running", "borrower")
    model.run(10)
    model.submit("large", "team", {"a": 2})
    model.submit("small", "team", {"a": 1})
    assert model.order == ["running"]
    model.cordon(*model.held("borrower"))
    assert model.order == ["running", "small"]


def test_a_tree_is_applied_whole_or_not_at_all():
    def sized(count, **children):
        return Wanted({"min_replica_sets": {"a": count}}, bool(children), children)

    model = Model(a=4)
    model.apply(old=sized(2), kept=sized(2))
    with pytest.raises(ConflictError, match="minimums would come to 5") as error:
        model.apply(kept=sized(1), new=sized(4))
    assert error.value.details["virtual_cluster_id"] == "new"
    assert model.replica_sets("old") == model.replica_sets("kept") == {"a": 2}

    differences = model.apply(kept=sized(1), new=sized(3, sub=sized(2)))
    assert [(each.action, each.virtual_cluster_id) for each in differences] == [
        ("remove", "old"),
        ("update", "kept"),
        ("create", "new"),
        ("create", "new##sub"),
    ]
    assert [len(model.held(each)) for each in (PRIMARY, "kept", "new", "new##sub")] == [0, 1, 1, 2]
    assert model.apply(kept=sized(1), new=sized(3, sub=sized(2))) == []


@pytest.mark.parametrize(("deadline_s", "taken_after_s"), [(None, 50), (5, 5)])
def test_a_minimum_does_not_wait_for_ever_on_a_drain_that_had_begun(deadline_s, taken_after_s):
    model = Model(a=1)
    model.create("old", {"a": 1}, reclaim_deadline_s=50)
    model.occupy("a0")
    model.update("old", {}, drain=Draining())
    model.create("new", {"a": 1}, drain=Draining())
    model.update("new", {"a": 1}, drain=Draining(deadline_s))
    model.run(taken_after_s - 1)
    assert model.held("new") == set()
    model.run(2)
    assert model.held("new") == {"a0"}


def test_an_uncordoned_node_goes_to_the_job_that_waited_for_it():
    model = Model(a=1, b=1)
    model.cordon("b1")
    model.create("borrower", {}, max_nodes=2)
    model.flood("borrower", 2)
    model.submit("j", None, {"b": 1})
    assert model.why("j").summary.endswith("Cordoned: 1 of type b.")
    model.run(10)
    model.uncordon("b1")
    assert model.order == ["j"]
