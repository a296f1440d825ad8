from hypothesis import given
from hypothesis import strategies as st

from rayplex.backends.kuberay import sizing

STATES = ("running", "pending", "retired", "going")


def pod(name, state):
    metadata = {"name": name, "labels": {"ray.io/node-type": "worker", "ray.io/group": "g"}}
    going = {"deletionTimestamp": "now"} if state == "going" else {}
    return {"metadata": {**metadata, **going}, "status": {"phase": "Pending" if state == "pending" else "Running"}}


def resized(group, states, count):
    retired = [name for name, state in states.items() if state == "retired"]
    pods = [pod(*each) for each in states.items()]
    changes = sizing.changes({"spec": {"workerGroupSpecs": [group]}}, pods, {"g": count}, retired)
    return {**group, **{path.rpartition("/")[2]: value for path, value in changes.items()}}


@given(st.lists(st.sampled_from(STATES), max_size=6), st.integers(0, 2), st.integers(0, 8))
def test_the_operator_never_has_to_choose_among_running_pods(kinds, unseen, count):
    states = {f"pod-{index}": state for index, state in enumerate(kinds)}

    group = resized({"groupName": "g", "replicas": len(states) + unseen}, states, count)

    named = set(group.get("scaleStrategy", {}).get("workersToDelete", ()))
    assert {name for name, state in states.items() if state in ("retired", "going")} <= named
    assert all(states[name] != "running" for name in named)
    assert group["replicas"] >= count
    if "running" in kinds:
        assert group["replicas"] >= len(states) - len(named) + unseen
    assert resized(group, states, count) == group


def test_a_retired_pod_is_not_replaced_and_a_spare_pending_one_is_taken_back():
    states = {"busy": "running", "idle": "retired", "waiting": "pending"}

    group = resized({"groupName": "g", "replicas": 3}, states, 1)

    assert (group["replicas"], group["scaleStrategy"]) == (1, {"workersToDelete": ["idle", "waiting"]})
