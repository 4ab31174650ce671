"""Properties of every built-in indicator, and the standard ones against TA-Lib."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
import talib
from polars.testing import assert_frame_equal
from pytest import approx

from oddsmith import indicators as ind
from oddsmith.cli.listings import render_indicator_catalogue
from oddsmith.data_loaders import from_frames, load
from oddsmith.indicators.graph import build_graph
from tests.helpers import build_market_data, load_complete_frames, make_day, make_market, to_frames

CATALOGUE = ind.catalogue()
DATA = load(n_markets=40, days=70, seed=5)


@pytest.fixture(params=CATALOGUE["name"])
def indicator(request):
    arguments = {
        "first_time": [ind.price() > 0.5],
        "mentions": ["walk"],
        "price_of": ["sim-0000001"],
    }
    takes_indicator = "(x" in CATALOGUE.filter(name=request.param)["call"].item()
    values = arguments.get(request.param, [ind.momentum("1d")] if takes_indicator else [])
    return getattr(ind, request.param)(*values)


def test_catalogue_is_complete_exported_and_documented():
    assert CATALOGUE.height >= 40
    assert set(CATALOGUE["name"]) <= set(ind.__all__)
    assert "" not in [*CATALOGUE["formula"], *CATALOGUE["intuition"]]
    page = Path(__file__).parents[3] / "docs/catalogue.md"
    assert page.read_text(encoding="utf-8").strip() == render_indicator_catalogue()


def test_indicator_is_independent_of_later_bars_row_order_and_other_markets(indicator):
    full_table = ind.compute([indicator], DATA)
    assert full_table.to_series(2).count() > 0
    for cutoff in DATA.bars["time"].sample(6, seed=0):
        assert_frame_equal(
            ind.compute([indicator], DATA.until(cutoff)),
            full_table.filter(pl.col("time") <= cutoff),
        )

    bars, markets = to_frames(DATA)
    expected = ind.compute([indicator], load_complete_frames(bars, markets))
    shuffled = load_complete_frames(
        *(table.sample(fraction=1, shuffle=True, seed=1) for table in (bars, markets))
    )
    assert_frame_equal(ind.compute([indicator], shuffled), expected)
    if build_graph([indicator], DATA.bar_length).outputs[0].is_per_market:
        in_subset = pl.col("market_id").is_in(markets["market_id"][1::3].to_list())
        assert_frame_equal(
            ind.compute([indicator], load_complete_frames(bars.filter(in_subset), markets)),
            expected.filter(in_subset),
        )


def test_indicator_is_finite_on_extreme_constant_and_short_series(indicator):
    series = {
        "zero": [0.0] * 45,
        "one": [1.0] * 45,
        "sim-0000001": [0.0, 1.0, 0.0001, 0.9999] * 11,
        "constant": [0.1, 0.9, 0.3] + [0.3] * 42,
        "idle": [0.2, 0.7] + [None] * 40 + [0.7],
        "new": [0.4],
    }
    metadata = {"scheduled_end": make_day(35), "category": "x", "event_id": "e"}
    bars, markets = to_frames(
        build_market_data(
            *(make_market(name, closes, volume=1e5, **metadata) for name, closes in series.items())
        )
    )
    data = from_frames(bars.with_columns(vwap="close", n_trades=3, n_buys=2, n_sells=1), markets)
    table = ind.compute([indicator], data)
    # Infinities and NaN become null, so after the longest window nothing may be null.
    warmed_up = table.filter(pl.col("time") > make_day(30)).to_series(2)
    may_be_undefined = "first_priced", "first_no", "half_life", "variance_ratio", "mentions"
    assert warmed_up.null_count() == 0 or indicator.name.startswith(may_be_undefined)
    assert not (table.to_series(2).cast(pl.Float64).abs() > 1e7).any()


RNG = np.random.default_rng(0)
CLOSE = (0.5 + 0.2 * np.sin(np.arange(600) / 20) + RNG.normal(0, 0.02, 600)).round(6)
HIGH = (CLOSE + RNG.uniform(0, 0.03, 600)).round(6)
LOW = (CLOSE - RNG.uniform(0, 0.03, 600)).round(6)
VOLUME = RNG.uniform(100, 1_000, 600)
SINGLE_MARKET = from_frames(
    pl.DataFrame(
        {
            "stamp": map(make_day, range(600)),
            "close": CLOSE,
            "high": HIGH,
            "low": LOW,
            "volume": VOLUME,
        }
    ).with_columns(market_id=pl.lit("a"))
)
UPPER, MIDDLE, _ = talib.BBANDS(CLOSE, 20, 1, 1)
CHANGE = np.diff(CLOSE, prepend=np.nan)


@pytest.mark.parametrize(
    ("built_in", "expected"),
    [
        (ind.sma("7d"), talib.SMA(CLOSE, 7)),
        (ind.ema("7d"), talib.EMA(CLOSE, 7)),
        (ind.momentum("3d"), talib.MOM(CLOSE, 3)),
        (ind.macd(), talib.MACD(CLOSE)[0]),
        (ind.macd_histogram(), talib.MACD(CLOSE)[2]),
        (ind.rsi("14d"), talib.RSI(CLOSE, 14)),
        (ind.bollinger("20d"), (CLOSE - MIDDLE) / (UPPER - MIDDLE)),
        (ind.stochastic("14d"), talib.STOCHF(HIGH, LOW, CLOSE, 14)[0]),
        (ind.channel_high("14d"), np.roll(talib.MAX(HIGH, 14), 1)),
        (ind.channel_low("14d"), np.roll(talib.MIN(LOW, 14), 1)),
        (ind.atr("14d"), talib.ATR(HIGH, LOW, CLOSE, 14)),
        (ind.obv(), (talib.OBV(CLOSE, VOLUME) - VOLUME[0]) / VOLUME.cumsum()),
        (ind.money_flow("14d"), talib.MFI(HIGH, LOW, CLOSE, VOLUME, 14)),
        (ind.volatility("7d"), talib.SMA(CHANGE**2, 7) ** 0.5),
        (ind.parkinson("7d"), (talib.SMA((HIGH - LOW) ** 2, 7) / np.log(16)) ** 0.5),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_indicator_matches_ta_lib(built_in, expected):
    # Exponential means are initialised differently, so compare them after a warm-up of 400 bars.
    assert ind.compute([built_in], SINGLE_MARKET).to_series(2).to_numpy()[400:] == approx(
        expected[400:], abs=1e-8
    )


@pytest.mark.parametrize("spread", [ind.roll_spread("3000d"), ind.high_low_spread("3000d")])
def test_spread_estimator_recovers_known_spread(spread):
    mid_price = 0.5 + RNG.normal(0, 0.001, 3_000).cumsum()
    bars = {
        "stamp": map(make_day, range(3_000)),
        "close": mid_price + RNG.choice([-0.01, 0.01], 3_000),
    }
    table = pl.DataFrame({**bars, "high": mid_price + 0.01, "low": mid_price - 0.01}).with_columns(
        market_id=pl.lit("a")
    )
    assert ind.compute([spread], from_frames(table)).to_series(2)[-1] == approx(0.02, rel=0.08)


def test_event_price_sum_uses_last_price_of_idle_markets():
    data = build_market_data(
        make_market("a", [0.6, None, 0.7], event_id="e"),
        make_market("b", [0.3, 0.45, 0.2], event_id="e"),
        make_market("c", [0.1], event_id=None),
    )
    assert ind.compute([ind.event_price_sum().round(6)], data).to_series(2).to_list() == [
        0.9,
        0.9,
        0.9,
        1.05,
        0.9,
        None,
    ]
