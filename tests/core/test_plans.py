import pytest

from rayplex.core import plans
from rayplex.core.errors import ConflictError, InvalidError, NotFoundError
from rayplex.core.names import PRIMARY
from rayplex.core.tree import TAG_POOL_SLACK
from tests.support.model import Model


@pytest.fixture
def model():
    return Model(a=3, b=2)


def test_nested_clusters_take_their_nodes_from_their_parent(model):
    model.create("team", {"a": 2, "b": 1}, divisible=True)
    sub = model.create("sub", {"a": 1}, parent="team")
    model.submit("j", "team", {"b": 1})

    assert sub.id == "team##sub"
    assert model.replica_sets("team##j") == {"b": 1}
    assert model.replica_sets("team") == {"a": 2, "b": 1}
    assert len(model.held("team")) == 1
    assert len(model.held(PRIMARY)) == 2


def test_a_shortfall_recommends_what_could_be_added_now(model):
    model.occupy("a0")
    with pytest.raises(
        ConflictError, match=r"^No enough nodes to add to the virtual cluster\. .* 4 of type a"
    ) as error:
        model.create("team", {"a": 4, "b": 1})
    assert error.value.details == {"replica_sets_to_recommend": {"a": 2, "b": 1}}


def test_an_unknown_node_type_is_named_with_the_known_ones(model):
    with pytest.raises(ConflictError, match="no node type gpu; the cluster has a, b"):
        model.create("team", {"gpu": 1})


def test_a_shrink_takes_the_idle_node(model):
    model.create("team", {"a": 3})
    model.occupy("a0", "a2")
    model.update("team", {"a": 2})
    assert model.held("team") == {"a0", "a2"}


def test_an_update_that_cannot_shrink_does_not_grow_either(model):
    model.create("team", {"a": 2})
    model.occupy("a0")
    with pytest.raises(ConflictError, match=r"^No enough nodes to remove from the virtual cluster\.") as error:
        model.update("team", {"b": 2})
    assert error.value.details == {"replica_sets_to_recommend": {"a": 1}}
    assert model.replica_sets("team") == {"a": 2}


def test_a_parent_cannot_give_up_its_childs_nodes(model):
    model.create("team", {"a": 2}, divisible=True)
    model.create("sub", {"a": 2}, parent="team")
    with pytest.raises(ConflictError, match="No enough nodes to remove"):
        model.update("team", {"a": 1})


def test_a_job_that_has_not_started_keeps_one_node_of_its_holder(model):
    model.create("team", {"a": 2})
    model.board.occupy("team", 1)
    with pytest.raises(ConflictError, match="No enough nodes to remove"):
        model.update("team", {})
    model.update("team", {"b": 1})
    with pytest.raises(ConflictError, match=r"still in use\. It has an unfinished job"):
        model.remove("team")


def test_unplaced_work_keeps_a_cluster_whose_nodes_are_idle(model):
    model.create("team", {"a": 1})
    plan = plans.plan_release(model.tree, model.board.activity, model.tree.get("team"))
    with pytest.raises(ConflictError, match="still in use"):
        plans.require_idle(model.tree, plan, [["a0"]], work_waiting=True)


def test_a_revision_rises_even_if_the_clock_goes_back(model):
    old = model.create("team", {"a": 1})
    assert plans.revised(old, None, {}, None, now_ns=5).revision > old.revision


def test_tags_are_reused_but_not_at_once(model):
    tags = []
    for _ in range(3 * TAG_POOL_SLACK):
        tags.append(model.create("team", {}).tag)
        model.remove("team")
    assert len(set(tags)) == len(set(tags[:TAG_POOL_SLACK])) == TAG_POOL_SLACK


def test_nesting_has_a_limit(model):
    parent = None
    for _ in range(plans.MAX_DEPTH):
        parent = model.create("x", {}, divisible=True, parent=parent).id
    with pytest.raises(InvalidError, match="at most 8 deep"):
        model.create("x", {}, parent=parent)


@pytest.mark.parametrize(
    ("request_", "kind", "message"),
    [
        (lambda m: m.create("", {}), InvalidError, "^Invalid request, the virtual cluster id is empty"),
        (lambda m: m.create("a##b", {}), InvalidError, "contains '##'"),
        (lambda m: m.create("a/b", {}), InvalidError, "must be letters"),
        (lambda m: m.create("x\n", {}), InvalidError, "must be letters"),
        (lambda m: m.create("x" * 129, {}), InvalidError, "longer than 128"),
        (lambda m: m.create(PRIMARY, {}), InvalidError, "^Invalid request, .* primary"),
        (lambda m: m.create("x", {"a": -1}), InvalidError, "^Invalid request, .* negative"),
        (lambda m: m.create("x", {"": 1}), InvalidError, "^Invalid request, the node type is empty"),
        (lambda m: m.create("x", {}, parent="solid"), InvalidError, "not divisible"),
        (lambda m: m.create("x", {}, parent="nobody"), NotFoundError, "nobody does not exist"),
        (lambda m: m.create("solid", {}), ConflictError, "already exists"),
        (lambda m: m.submit("k", None, {"a": 0}), InvalidError, "at least one node"),
        (lambda m: m.update(PRIMARY, {}), InvalidError, "^Invalid request, .* primary"),
        (lambda m: m.update("solid", {}, revision=2), ConflictError, r"^The revision \(2\) is expired, the latest"),
        (lambda m: m.update("solid", {}, divisible=True), ConflictError, "^The requested attributes are incompatible"),
        (lambda m: m.update("team##j", {}), InvalidError, "is a job cluster"),
        (lambda m: m.create("x", {"a": 1}, max_nodes=0), InvalidError, "max_nodes is 0, below the minimum"),
        (lambda m: m.configure("solid", max_replica_sets={"a": 0}), InvalidError, "maximum of a is 0, below"),
        (lambda m: m.configure("solid", max_replica_sets={"c": 1}), ConflictError, "no node type c"),
        (lambda m: m.configure("solid", min_replica_sets={"a": 3}), ConflictError, "can guarantee 3 of type a"),
        (lambda m: m.configure("solid", weight=0), InvalidError, "weight must be from"),
        (lambda m: m.configure("solid", default_replica_sets={"a": 1}), InvalidError, "for a divisible cluster"),
        (lambda m: m.configure(PRIMARY, max_nodes=1), InvalidError, "the primary has every worker"),
        (lambda m: m.remove_nodes("solid", ["b"]), ConflictError, "not a live node of solid"),
        (lambda m: m.remove("nobody"), NotFoundError, r"^The logical cluster nobody does not exist\.$"),
        (lambda m: m.remove("team"), ConflictError, "^The virtual cluster team can not be removed .* team##j"),
    ],
)
def test_bad_requests_name_their_cause(model, request_, kind, message):
    model.create("solid", {"a": 1})
    model.create("team", {"a": 1}, divisible=True)
    model.submit("j", "team", {"a": 1})
    with pytest.raises(kind, match=message):
        request_(model)
