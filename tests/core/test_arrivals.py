from rayplex.core.names import PRIMARY
from rayplex.core.resources import NodeReport
from tests.support.model import Model


def test_a_node_that_joins_goes_to_the_primary():
    model = Model(a=1)
    model.create("team", {"a": 1})
    assert model.tree.nodes[model.join("a")].holder == PRIMARY


def test_a_dead_node_stays_listed_until_one_of_its_type_replaces_it():
    model = Model(a=2)
    model.create("team", {"a": 1})
    model.kill("a0")
    model.kill("a1")
    model.join("b")
    assert model.replica_sets("team") == {}
    assert [(node.id, node.alive) for node in model.tree.undivided("team")] == [("a0", False)]

    new = model.join("a")
    assert [node.id for node in model.tree.undivided("team")] == [new]


def test_every_cluster_gets_its_share_back_after_ray_restarts():
    model = Model(a=3, b=2)
    model.create("team", {"a": 2, "b": 1}, divisible=True)
    model.create("sub", {"a": 1}, parent="team")
    model.create_for_job("j", {"b": 1}, parent="team")
    model.report(complete=True)
    model.release("team##j")
    model.report(
        *(NodeReport(f"new{n}", node_type, "host", True) for n, node_type in enumerate("aaabb")), complete=True
    )

    assert model.replica_sets(PRIMARY) == {"a": 3, "b": 2}
    assert model.replica_sets("team") == {"a": 2, "b": 1}
    assert model.replica_sets("team##sub") == {"a": 1}
    assert all(node.alive for node in model.tree.nodes.values())


def test_an_update_ends_the_wait_for_a_replacement():
    model = Model(a=2)
    model.create("team", {"a": 1})
    model.kill("a0")
    model.update("team", {"a": 1})
    model.join("a")
    assert model.held("team") == {"a1"}
