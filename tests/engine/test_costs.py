from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from pytest import approx

from oddsmith import OddsmithError
from oddsmith.backtest import Costs, run
from oddsmith.data_loaders import from_frames
from tests.helpers import build_market_data, make_day, make_market, run_scripted_rule


@pytest.mark.parametrize(
    ("shares", "price", "expected_fee"), [(100, 0.3, 1.05), (100, 0.7, 1.05), (25, 0.13, 0.1414)]
)
def test_taker_fee_follows_formula(shares, price, expected_fee):
    data = build_market_data(make_market("a", [price, price]))
    costs = Costs(half_spread=0, fees=0.05)
    result = run_scripted_rule(data, a=[shares * price / 100], costs=costs)
    assert result.fills["fee"].to_list() == approx([expected_fee], abs=5e-5)
    assert result.pnl == approx(-expected_fee, abs=5e-5)
    assert result.summary["pnl_before_costs"] == approx(0, abs=5e-5)


@pytest.mark.parametrize(
    ("close", "stakes", "expected_price"), [(0.4, 1, 0.405), (0.4, -1, 0.605), (0.008, 1, 0.01)]
)
def test_half_spread_is_capped_near_zero_and_one(close, stakes, expected_price):
    data = build_market_data(make_market("a", [close, close]))
    fills = run_scripted_rule(data, a=[stakes], costs=Costs()).fills
    assert fills["price"].to_list() == approx([expected_price])


@pytest.mark.parametrize(
    ("stakes", "bid", "ask", "expected_prices"),
    [
        (1, 0.37, 0.45, [0.45]),
        (-1, 0.37, 0.45, [0.63]),
        (1, 0.37, None, []),
        (1, None, None, [0.405]),
    ],
)
def test_order_fills_at_quotes(stakes, bid, ask, expected_prices):
    quotes = {"bid": [0.39, bid], "ask": [0.41, ask]}
    timestamps = [make_day(0), make_day(1)]
    bars = pl.DataFrame({"market_id": "a", "stamp": timestamps, "close": 0.4, **quotes})
    fills = run_scripted_rule(from_frames(bars), a=[stakes], costs=Costs()).fills
    assert fills["price"].to_list() == approx(expected_prices)


@pytest.mark.parametrize(
    ("date", "category", "lifetime_days", "fees", "expected_rate"),
    [
        ((2026, 1, 4), "crypto", 1, "historical", 0),
        ((2026, 1, 5), "Crypto", 1, "historical", 0.25),
        ((2026, 3, 5), "crypto", 30, "historical", 0),
        ((2026, 3, 29), "crypto", 30, "historical", 0.25),
        ((2026, 3, 30), "politics", 30, "historical", 0.04),
        ((2026, 3, 30), None, 30, "historical", 0.05),
        ((2026, 3, 30), "geopolitics", 30, "historical", 0),
        ((2024, 1, 1), "sports", 30, "today", 0.05),
    ],
)
def test_fee_rate_follows_schedule(date, category, lifetime_days, fees, expected_rate):
    start = datetime(*date, tzinfo=UTC)
    bars = pl.DataFrame({"market_id": ["a"], "stamp": start, "close": 0.4})
    end = start + timedelta(lifetime_days)
    markets = pl.DataFrame({"market_id": ["a"], "category": category, "scheduled_end": end})
    bar_costs = Costs(fees=fees).get_bar_costs(from_frames(bars, markets))
    assert bar_costs["fee_rate"][0] == expected_rate


@pytest.mark.parametrize(
    ("date", "category", "lifetime_days", "expected_fee"),
    [
        ((2026, 2, 1), "crypto", 1, 0.78),
        ((2026, 7, 9), "sports", 9, 0.75),
        ((2026, 7, 11), "sports", 9, 1.25),
    ],
)
def test_historical_fee_for_100_shares_at_50_cents(date, category, lifetime_days, expected_fee):
    start = datetime(*date, tzinfo=UTC)
    timestamps = [start, start + timedelta(hours=1)]
    bars = pl.DataFrame({"market_id": "a", "stamp": timestamps, "close": 0.5, "volume": 1e6})
    end = start + timedelta(lifetime_days)
    markets = pl.DataFrame({"market_id": ["a"], "category": category, "scheduled_end": end})
    data = from_frames(bars, markets, freq="hourly")
    fills = run(pl.lit(0.5), data, costs=Costs(half_spread=0)).fills
    assert fills.select("shares", pl.col("fee").round(2)).rows() == [(100, expected_fee)]


@pytest.mark.parametrize("field", ["fees", "half_spread", "max_volume_share"])
def test_costs_rejects_boolean(field):
    with pytest.raises(OddsmithError, match=field):
        Costs(**{field: True})
