"""A change to one virtual cluster has the scheduler look again at the queues that it can matter to, and no others."""

from tests.support.model import Model


def test_a_job_that_was_set_aside_starts_once_a_siblings_guarantee_shrinks():
    model = Model(a=4)
    model.create("outer", {"a": 0}, divisible=True, max_nodes=4)
    model.create("inner", {"a": 0}, divisible=True, parent="outer", max_nodes=4)
    model.submit("wide", "outer##inner", {"a": 3}, hold=True)
    model.create("sibling", {"a": 2})
    model.change("wide", held=False)
    assert "more nodes" in model.why("wide").summary

    model.update("sibling", {"a": 1})
    assert model.jobs["wide"].running


def test_the_queue_of_a_fixed_virtual_cluster_is_left_alone_when_a_sibling_changes():
    model = Model(a=4)
    for name, settings in {"fixed": {}, "elastic": {"max_nodes": 2}}.items():
        model.create(name, {"a": 1}, divisible=True, max_running_jobs=0, **settings)
        model.submit(f"in-{name}", name, {"a": 1})
    model.create("sibling", {"a": 1})

    model.board.reshaped([model.tree.get("sibling")])
    assert model.board.stale & {"fixed", "elastic"} == {"elastic"}
