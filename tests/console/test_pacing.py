import itertools
from types import SimpleNamespace

import pytest

from rayplex.console import pacing
from rayplex.console.pacing import LONGEST_PAUSE_S, SHORTEST_PAUSE_S, Pacing


@pytest.fixture
def clock(monkeypatch):
    """Each refresh takes a second, of which the processor works for a thousandth."""
    clock = SimpleNamespace(
        monotonic=lambda: 0, perf_counter=itertools.count().__next__, process_time=itertools.count(0, 0.001).__next__
    )
    monkeypatch.setattr(pacing, "time", clock)
    return clock


def test_costly_refreshes_make_all_pages_wait_until_their_share_is_paid(clock):
    paced = Pacing()
    assert [paced.pause_after(cost_s) for cost_s in (0.01, 0.19, 0, 9)] == [SHORTEST_PAUSE_S, 2, 2, LONGEST_PAUSE_S]
    clock.monotonic = lambda: LONGEST_PAUSE_S
    assert paced.pause_after(0.01) == SHORTEST_PAUSE_S


@pytest.mark.parametrize(("waits", "pause_s"), [(True, SHORTEST_PAUSE_S), (False, LONGEST_PAUSE_S)])
def test_waiting_for_a_slow_cluster_does_not_slow_the_other_pages(clock, waits, pause_s):
    assert Pacing().begin(waits)() == pause_s
