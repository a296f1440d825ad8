import pytest

from rayplex.core.jobs import JobStatus
from rayplex.core.names import PRIMARY
from rayplex.core.scheduling.reasons import Holder
from tests.support.model import Model


def pool(nodes, **settings):
    model = Model(a=nodes)
    model.create("pool", {"a": nodes}, divisible=True, **{"grace_period_s": 0, **settings})
    return model


def shared(nodes, **settings):
    model = Model(a=nodes)
    model.create("team", {"a": nodes}, **{"grace_period_s": 0, **settings})
    return model


def test_a_gang_gets_all_its_nodes_at_once_or_none():
    model = pool(3)
    model.submit("first", "pool", {"a": 2}, 10)
    model.submit("gang", "pool", {"a": 3})
    assert len(model.held("pool")) == 1
    model.run(20)
    assert (model.started("gang"), model.replica_sets("pool##gang")) == (10, {"a": 3})


def test_priority_comes_first_and_then_arrival():
    model = pool(1)
    for name, priority in [("running", 0), ("low", -1), ("early", 0), ("late", 0), ("high", 5)]:
        model.submit(name, "pool", {"a": 1}, 10, priority=priority)
    model.run(100)
    assert model.order == ["running", "high", "early", "late", "low"]


def test_users_take_turns_however_many_jobs_one_has_queued():
    model = pool(1)
    for user in ("ann", "bob"):
        for number in range(3):
            model.submit(f"{user}{number}", "pool", {"a": 1}, 100 + (user == "bob"), user)
    model.run(1000)
    assert [name[:3] for name in model.order] == ["ann", "bob"] * 3


def test_use_is_judged_by_the_dominant_resource():
    model = Model(a=9, g=1)
    model.submit("gpu", None, {"g": 1}, 1000, "ann")
    model.submit("cpus", None, {"a": 5}, 1000, "bob")
    for user in ("ann", "bob"):
        model.submit(user, None, {"a": 9, "g": 1}, 10, user)
    model.run(2000)
    assert model.order[2:] == ["bob", "ann"]


@pytest.mark.parametrize(("days", "first"), [(0, "bob"), (5, "ann")])
def test_past_use_is_forgotten(days, first):
    model = pool(1)
    model.submit("long", "pool", {"a": 1}, 1000, "ann")
    model.run(1000 + days * 86400)
    model.submit("short", "pool", {"a": 1}, 200, "bob")
    for user in ("ann", "bob"):
        model.submit(user, "pool", {"a": 1}, 10, user)
    model.run(1000)
    assert model.order[2] == first


def test_an_old_job_of_low_priority_still_starts():
    model = pool(1, ageing_s=100)
    model.submit("high0", "pool", {"a": 1}, 60, priority=3)
    model.submit("low", "pool", {"a": 1}, 60)
    for number in range(1, 10):
        model.submit(f"high{number}", "pool", {"a": 1}, 60, priority=3)
        model.run(60)
    assert 300 <= model.started("low") <= 480


@pytest.mark.parametrize("sharing", [False, True])
@pytest.mark.parametrize(
    ("running_limit", "small_limit", "backfilled"),
    [(100, 100, True), (100, 101, False), (100, None, False), (None, 5, False)],
)
def test_backfill_needs_time_limits_that_prove_it_harmless(sharing, running_limit, small_limit, backfilled):
    model = shared(2) if sharing else pool(2)

    def submit(name, nodes, **options):
        where = {"to": "team", "cpus": 2 * nodes} if sharing else {"to": "pool", "nodes": {"a": nodes}}
        model.submit(name, **where, **options)

    submit("running", 1, seconds=100, time_limit_s=running_limit)
    submit("big", 2, seconds=10)
    submit("small", 1, seconds=500, time_limit_s=small_limit)
    model.run(1000)
    assert (model.started("big"), model.started("small")) == (100, 0 if backfilled else 110)


def test_a_job_for_another_node_type_does_not_wait_behind_the_first():
    model = Model(a=1, b=1)
    for name, node_type in [("running", "a"), ("first", "a"), ("other", "b")]:
        model.submit(name, None, {node_type: 1})
    assert model.order == ["running", "other"]


def test_small_jobs_share_nodes_up_to_their_claims_and_the_cap():
    model = shared(1, max_running_jobs=3, default_cpus=1)
    for name in "abc":
        model.submit(name, "team", seconds=10)
    assert model.order == ["a", "b"]
    model.run(10)
    for name in "def":
        model.submit(name, "team", cpus=0)
    assert model.order == list("abcde")
    assert model.why("f").summary == "Queued: team runs at most 3 jobs at a time."


def test_the_default_size_and_time_limit_apply_and_the_grace_period_follows():
    model = pool(2, default_replica_sets={"a": 2}, default_time_limit_s=60, grace_period_s=5)
    model.submit("slow", "pool")
    model.submit("next", "pool")
    model.run(100)
    assert model.started("next") == 65
    assert (model.jobs["slow"].progress.status, model.jobs["slow"].progress.message) == (
        JobStatus.FAILED,
        "The job reached its time limit of 60 s.",
    )


def test_queued_jobs_can_be_held_reprioritised_and_cancelled():
    model = pool(1)
    for name in ("running", "held", "cancelled", "plain", "raised"):
        model.submit(name, "pool", {"a": 1}, 10)
    model.change("held", held=True)
    model.change("raised", priority=1)
    model.stop("cancelled")
    model.run(100)
    assert model.order == ["running", "raised", "plain"]
    model.change("held", held=False)
    assert model.started("held") == 100
    assert model.jobs["cancelled"].progress.status is JobStatus.STOPPED


@pytest.mark.parametrize("preemption", [False, True])
def test_preemption_is_opt_in_and_takes_the_fewest_jobs(preemption):
    model = pool(3, preemption=preemption, grace_period_s=5)
    for name, priority in [("lowest", -1), ("low", 0), ("equal", 2)]:
        model.submit(name, "pool", {"a": 1}, 100, priority=priority)
    model.submit("urgent", "pool", {"a": 1}, 10, priority=2)
    model.run(500)
    assert model.started("urgent") == (5 if preemption else 100)
    assert model.order[4:] == ["lowest"] * preemption
    assert model.jobs["lowest"].requeued_because == (
        (preemption and "It was preempted by job urgent, of priority 2.") or None
    )


def test_why_gives_the_place_the_lack_its_holders_and_the_start():
    model = pool(3)
    model.submit("running", "pool", {"a": 2}, time_limit_s=100)
    model.submit("ahead", "pool", {"a": 3}, time_limit_s=50)
    model.submit("mine", "pool", {"a": 2})
    model.submit("behind", "pool", {"a": 2})
    why = model.why("mine")
    assert (why.place, why.queue_length, why.lacks) == (2, 3, {"a": 1})
    assert why.held_by == [Holder("job", "running", {"a": 2}, model.zero_ms + 100_000)]
    assert why.estimated_start_ms == model.zero_ms + 150_000
    assert model.why("behind").estimated_start_ms is None


def test_a_job_that_no_longer_fits_holds_nobody_up_and_starts_when_it_does():
    model = Model(a=3)
    model.submit("running", None, {"a": 1}, 10)
    model.submit("big", None, {"a": 3})
    model.kill(max(model.held(PRIMARY)))
    model.submit("small", None, {"a": 1}, 5)
    model.run(20)
    assert model.why("big").summary.startswith("Queued until the cluster has more nodes.")
    model.join("a")
    assert model.order == ["running", "small", "big"]


@pytest.mark.parametrize("sharing", [False, True])
def test_a_preempted_job_does_not_slip_back_while_another_victim_writes_its_checkpoint(sharing):
    model = (shared if sharing else pool)(2, preemption=True)
    for name, nodes, grace_s, priority in [("quick", 1, 0, 0), ("slow", 1, 100, 0), ("urgent", 2, 0, 9)]:
        where = {"to": "team", "cpus": 2 * nodes} if sharing else {"to": "pool", "nodes": {"a": nodes}}
        model.submit(name, **where, grace_period_s=grace_s, priority=priority, time_limit_s=3600 if grace_s else 50)
    assert model.why("urgent").estimated_start_ms == model.zero_ms + 100_000
    model.run(101)
    assert model.order == ["quick", "slow", "urgent"]
