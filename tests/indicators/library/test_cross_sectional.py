import pytest

from oddsmith import OddsmithError
from oddsmith.indicators import LookAheadError, compute, price_of
from tests.helpers import build_market_data, make_market
from tests.indicators.helpers import compute_list


def test_price_of_returns_latest_price_and_rejects_unknown_market():
    data = build_market_data(
        make_market("a", [0.1, 0.2, 0.3, 0.4]), make_market("7", [None, 0.7, None, 0.9])
    )
    assert compute_list(price_of(7), data)[2:] == [None, 0.7, 0.7, 0.9]
    with pytest.raises(OddsmithError, match="matches no market"):
        compute([price_of("b")], data)


def test_price_of_with_negative_shift_raises_look_ahead_error(null_data):
    longest_market = null_data.bars.group_by("market").len().sort("len", "market")["market"][-1]
    market_id = null_data.markets["market_id"][longest_market]
    with pytest.raises(LookAheadError):
        compute([price_of(market_id).shift(-1)], null_data)
