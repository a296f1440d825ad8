"""The harness's checks can fail."""

from dataclasses import replace

import pytest

from tests.faults.invariants import check_outcome, check_placement, check_starts, check_tags
from tests.faults.witnesses import RayState
from tests.faults.workload import Ended

LOG = "The job begins.\nLine 0.\nLine 1.\nThe job ends after 2 lines.\n"
JOB = Ended("one", "tasks", "ads", True, "SUCCEEDED", "", 1, LOG)
HELD = [("n", "primary", 0, 10), ("n", "ads", 10, 20), ("n", "lab", 20, None)]


@pytest.mark.parametrize(
    ("change", "lost_a_node", "complaint"),
    [
        ({"status": "FAILED", "message": "A node died."}, True, "wrong outcome"),
        ({"status": "FAILED", "message": "No space left", "log": ""}, False, "wrong outcome"),
        ({"attempts": 2, "may_retry": False}, True, "started again"),
        ({"attempts": 2}, False, "started again"),
        ({"log": LOG.replace("Line 0.\n", "")}, False, "not whole"),
        ({"log": LOG + LOG}, False, "does not begin once"),
    ],
)
def test_a_wrong_outcome_or_log_is_found(change, lost_a_node, complaint):
    check_outcome(JOB, lost_a_node, False)
    with pytest.raises(AssertionError, match=complaint):
        check_outcome(replace(JOB, **change), lost_a_node, False)


@pytest.mark.parametrize(("second", "complaint"), [("first", "Started twice"), ("second", "started 2 times")])
def test_a_start_too_many_is_found(second, complaint):
    with pytest.raises(AssertionError, match=complaint):
        check_starts([{"job": "one", "attempt": each} for each in ("first", second)], {"one": JOB})


def test_a_success_that_never_ran_is_found():
    with pytest.raises(AssertionError, match="without running"):
        check_starts([], {"one": JOB})


@pytest.mark.parametrize(
    ("at_ms", "history", "complaint"),
    [
        (9, HELD, "node of primary"),
        (21, HELD, "node of lab"),
        (60_000, HELD[:2], "dead node"),
        (15, [*HELD, ("n", "other", 30, None)], "at once"),
    ],
)
def test_work_outside_its_virtual_cluster_and_a_node_held_twice_are_found(at_ms, history, complaint):
    check_placement([{"job": "one", "node": "n", "ms": 15}], {"one": JOB}, HELD)
    with pytest.raises(AssertionError, match=complaint):
        check_placement([{"job": "one", "node": "n", "ms": at_ms}], {"one": JOB}, history)


@pytest.mark.parametrize(
    ("tags", "complaint"), [([], "has the tags"), ([2, 3], "has the tags"), ([1], "Holders and tags do not match")]
)
def test_a_missing_leaked_or_shared_tag_is_found(tags, complaint):
    totals = {
        node: {"CPU": 2, **{f"rayplex_tag_{each}": 1000 for each in has}} for node, has in (("m", [1]), ("n", tags))
    }
    with pytest.raises(AssertionError, match=complaint):
        check_tags({"m": "ads", "n": "lab"}, RayState(totals, totals, [], []))
