from rayplex.core.names import PRIMARY
from rayplex.core.scheduling.picture import picture
from rayplex.core.scheduling.resizing import Draining
from tests.support.model import Model


def looks(model, cluster_id):
    return sorted((look.state, look.borrowed) for look in picture(model.board, cluster_id, ()).looks().elements())


def test_what_is_held_above_the_guarantee_is_drawn_as_borrowed():
    model = Model(a=4)
    model.create("team", {"a": 1}, divisible=True, max_nodes=3)
    model.submit("wide", "team", {"a": 3})
    assert [borrowed for _, borrowed in looks(model, "team")].count(True) == 2
    assert [each.job for each in picture(model.board, "team", ()).tiles] == ["wide"] * 3
    assert [borrowed for _, borrowed in looks(model, "team##wide")].count(True) == 2

    (hidden,) = picture(model.board, PRIMARY, {"team"}).children
    assert ([each.job for each in hidden.tiles], hidden.children) == ([""] * 3, [])


def test_dead_and_draining_nodes_stay_with_their_holder():
    model = Model(a=3)
    model.create("team", {"a": 3})
    model.occupy("a0")
    model.remove_nodes("team", ["a0"], Draining())
    model.kill("a1")
    assert looks(model, "team") == [("dead", False), ("draining", False), ("idle", False)]
    assert {each.state for each in picture(model.board, "team", (), with_the_dead=False).looks()} == {
        "draining",
        "idle",
    }
