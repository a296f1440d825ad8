import contextlib

import pytest

from rayplex.core.errors import InvalidError, TooManyRequestsError
from rayplex.core.rates import Rates, rate_setting


def admitted(rates, per_s, for_s):
    count = 0
    for number in range(per_s * for_s):
        with contextlib.suppress(TooManyRequestsError):
            rates.count("ann", number / per_s)
            count += 1
    return count


def test_the_default_lets_through_more_than_a_server_can_answer():
    assert admitted(Rates(rate_setting({})), 4000, 10) == 40_000


def test_a_flood_gets_its_burst_and_then_the_rate():
    assert admitted(Rates(100), 1000, 10) == pytest.approx(200 + 1000, abs=1)


@pytest.mark.parametrize("text", ["0", "-1", "many", "1.5"])
def test_a_bad_setting_is_named(text):
    with pytest.raises(InvalidError, match="RAYPLEX_RATE_LIMIT"):
        rate_setting({"RAYPLEX_RATE_LIMIT": text})
