import pytest

from rayplex.core.demand import Request, why_never
from rayplex.core.nodes import type_from_hardware
from rayplex.core.resources import Shape, parse_selector

NODES = [({"CPU": 4}, {"zone": "east"}), ({"CPU": 2, "GPU": 1}, {"zone": "west"})]


@pytest.mark.parametrize(
    ("bundles", "selector", "strategy", "reason"),
    [
        ([{"CPU": 4}], {"zone": "!west"}, None, None),
        ([{"CPU": 2}] * 3, {"zone": "in(east, west)"}, "PACK", None),
        ([{"CPU": 4, "GPU": 1}], {}, None, "it needs 4 CPU, 1 GPU, and no node has all of that"),
        (
            [{"GPU": 1}],
            {"zone": "!in(west)"},
            None,
            "it needs 1 GPU and label zone not in (west), and no node has all of that",
        ),
        (
            [{"CPU": 3}] * 2,
            {},
            "STRICT_SPREAD",
            "a STRICT_SPREAD placement group needs 2 nodes, and only 1 can take a bundle",
        ),
        (
            [{"CPU": 1}] * 5,
            {},
            "STRICT_PACK",
            "a STRICT_PACK placement group needs 5 CPU on one node, and none has that much",
        ),
        ([{"CPU": 1}] * 7, {}, "SPREAD", "a placement group needs 7 CPU in all, and its nodes have 6 CPU"),
    ],
)
def test_why_a_request_can_never_be_met(bundles, selector, strategy, reason):
    request = Request(tuple(Shape(bundle, parse_selector(selector)) for bundle in bundles), strategy)
    assert why_never(request, NODES) == reason


def test_a_node_without_a_type_is_named_for_its_hardware():
    assert type_from_hardware({"CPU": 8.0, "memory": 1e9}, {}) == "cpu8"
    assert type_from_hardware({"CPU": 8.0, "GPU": 2.0}, {"ray.io/accelerator-type": "A100"}) == "cpu8-gpu2-A100"
