"""Usage of workers that no agent reports."""

from rayplex.core.metering import Account, Amounts, Meter
from rayplex.core.names import PRIMARY


def test_a_pod_counts_until_it_is_missing_and_an_agents_node_goes_on():
    meter, node, pod = Meter(), Account("team", "ann", "a"), ("bob", "b", Amounts(1, cpu_held=2))
    meter.track("node", [node], Amounts(1), 0)
    meter.track_pods({"first": pod, "second": pod}, 0)
    meter.track_pods({"second": pod}, 10_000)
    meter.track_pods({}, 30_000)

    assert meter.collect(60_000) == {(0, node): Amounts(60), (0, Account(PRIMARY, "bob", "b")): Amounts(40, 0, 80)}
