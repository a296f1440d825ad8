from types import SimpleNamespace

from rayplex.console.pages.usage import chart_of
from rayplex.core.metering import IDLE


def chart(*rows):
    found = [SimpleNamespace(period_start_ms=start, user=user, cost=cost) for start, user, cost in rows]
    return chart_of(found, [0, 1, 2], "user", "cost")


def test_the_largest_comes_first_the_idle_last_and_an_empty_period_keeps_its_place():
    drawn = chart((0, "ann", 1), (0, IDLE, 30), (2, "bob", 2), (2, "ann", 0.5), (2, "unpriced", None))
    assert (drawn.series, drawn.top) == (["bob", "ann", IDLE], 40)
    assert drawn.columns == {0: {"ann": 1, IDLE: 30}, 1: {}, 2: {"bob": 2, "ann": 0.5}}


def test_those_for_whom_no_colour_is_left_are_added_up():
    drawn = chart(*((1, f"user-{cost}", cost) for cost in range(1, 11)))
    assert drawn.series[-2:] == ["user-4", "(others)"]
    assert (drawn.columns[1]["(others)"], drawn.columns[1].total()) == (6, 55)
