import pytest

from rayplex.core.jobs import JobStatus
from rayplex.core.names import PRIMARY
from rayplex.core.scheduling.upkeep import RETURN_WITHIN_MS
from tests.support.model import NODE_START_S, Model


def test_a_node_that_joins_goes_to_the_primary():
    model = Model(a=1)
    model.create("team", {"a": 1})
    assert model.tree.nodes[model.join("a")].holder == PRIMARY


def test_a_free_node_of_the_same_type_replaces_a_dead_one_at_once():
    model = Model(a=2, b=1)
    model.create("team", {"a": 1})
    model.kill("a0")
    assert [node.id for node in model.tree.undivided("team")] == ["a1"]


def test_with_no_free_node_a_new_one_is_started():
    model = Model(a=(1, 1))
    model.create("team", {"a": 1})
    model.kill("a0")
    model.run(NODE_START_S)
    assert model.held("team") == {"a1"}


def test_with_no_spare_the_shortfall_shows_and_is_filled_before_any_job():
    model = Model(a=2)
    model.create("team", {"a": 1})
    model.submit("running", None, {"a": 1})
    model.submit("waiting", None, {"a": 1}, priority=9)
    model.kill("a0", "a1")
    model.join("b")
    assert model.tree.shortfall("team") == {"a": 1}
    assert [(node.id, node.alive) for node in model.tree.undivided("team")] == [("a0", False)]

    new = model.join("a")
    assert [node.id for node in model.tree.undivided("team")] == [new]
    assert model.started("waiting") is None


def test_every_cluster_gets_its_share_back_after_ray_restarts():
    model = Model(a=3, b=2)
    model.create("team", {"a": 2, "b": 1}, divisible=True)
    model.create("sub", {"a": 1}, parent="team")
    model.submit("j", "team", {"b": 1}, max_retries=1)
    model.kill(*model.reports)
    for node_type in "aaabb":
        model.join(node_type)

    assert model.replica_sets(PRIMARY) == {"a": 3, "b": 2}
    assert model.replica_sets("team") == {"a": 2, "b": 1}
    assert model.replica_sets("team##sub") == {"a": 1}
    assert model.replica_sets("team##j") == {"b": 1}
    assert all(node.alive for node in model.tree.nodes.values())


def test_an_update_ends_the_wait_for_a_replacement():
    model = Model(a=1, b=1)
    model.create("team", {"a": 1})
    model.kill("a0")
    model.update("team", {"b": 1})
    model.join("a")
    assert model.held("team") == {"b1"}


def test_a_job_is_retried_only_as_often_as_it_asked():
    model = Model(a=3)
    model.submit("j", None, {"a": 1}, max_retries=1)
    model.kill(*model.held(f"{PRIMARY}##j"))
    assert "died while the job ran. This is retry 1 of 1." in model.jobs["j"].requeued_because
    model.kill(*model.held(f"{PRIMARY}##j"))
    assert (model.order, model.jobs["j"].progress.status) == (["j", "j"], JobStatus.FAILED)


def test_two_gangs_that_each_lose_a_node_do_not_wait_for_each_other():
    model = Model(a=4)
    for name in ("older", "younger"):
        model.submit(name, None, {"a": 2})
        model.run(1)
    model.kill(
        *(max(model.held(f"{PRIMARY}##{name}") - {model.jobs[name].progress.driver_node_id}) for name in model.order)
    )
    model.run(120)
    assert model.replica_sets(f"{PRIMARY}##older") == {"a": 2}
    assert model.jobs["younger"].queued
    assert "gave way to" in model.why("younger").summary


def queued_again_with_another_behind(nodes, **settings):
    """The job `first` has lost its driver's node, and its other node is not yet known to be empty."""
    model = Model(a=nodes)
    model.configure(PRIMARY, **settings)
    model.submit("first", None, {"a": 2}, max_retries=1)
    model.submit("behind", None, {"a": 1})
    driver = model.jobs["first"].progress.driver_node_id
    (other,) = model.held(f"{PRIMARY}##first") - {driver}
    model.occupy(other)
    model.kill(driver)
    return model, other


@pytest.mark.parametrize(("nodes", "settings"), [(2, {}), (4, {"max_running_jobs": 1})], ids=["node", "slot"])
def test_a_job_that_is_queued_again_keeps_its_place_while_its_job_cluster_is_released(nodes, settings):
    model, other = queued_again_with_another_behind(nodes, **settings)
    model.join("a")
    model.run(1)
    model.vacate(other)
    assert model.order == ["first", "first"]


def test_its_place_is_kept_from_no_job_that_outranks_it():
    model, _ = queued_again_with_another_behind(2)
    model.join("a")
    model.submit("urgent", None, {"a": 1}, priority=1)
    assert model.order == ["first", "urgent"]


@pytest.mark.parametrize(
    "end",
    [lambda model: model.run(RETURN_WITHIN_MS / 1000), lambda model: model.stop("first")],
    ids=["its leftovers stay", "it is cancelled"],
)
def test_its_place_is_not_kept_in_vain(end):
    model, _ = queued_again_with_another_behind(2)
    model.join("a")
    end(model)
    assert model.order == ["first", "behind"]
