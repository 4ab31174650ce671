import numpy as np
import pandas as pd
import pytest

from oddsmith import OddsmithError
from oddsmith import indicators as ind
from oddsmith.indicators import LookAheadError, compute
from tests.helpers import build_market_data, make_market
from tests.indicators.helpers import assert_same_values


@ind.window_indicator
def fitted_slope(close, window="7d"):
    return np.polyfit(np.arange(len(close)), close, 1)[0]


@ind.window_indicator(pandas=True)
def scaled_change(close, window="3d", scale=1.0):
    assert close.index[-1] - close.index[0] == pd.Timedelta(window.upper()) - pd.Timedelta("1D")
    return scale * (close.iloc[-1] - close.iloc[0])


@ind.history_indicator(pandas=True)
def moving_average(close, window="7d"):
    return close.rolling(ind.periods(window), min_periods=1).mean()


@ind.history_indicator
def cumulative_volume(volume_usd):
    return np.cumsum(volume_usd)


@ind.window_indicator
def reference_half_life(close, window="15d"):
    phi = np.polyfit(close[:-1], close[1:], 1)[0] if close[:-1].std() > 4e-6 else np.nan
    return np.log(0.5) / np.log(phi) if 1e-6 < phi < 1 - 1e-6 else np.nan


@ind.window_indicator
def reference_variance_ratio(close, window="13d"):
    lag_variance = np.mean((close[3:] - close[:-3]) ** 2)
    one_bar_variance = np.mean(np.diff(close)[2:] ** 2)
    return lag_variance / (3 * one_bar_variance) if one_bar_variance > 1e-11 else np.nan


@pytest.mark.filterwarnings("ignore:Polyfit")
def test_array_indicators_match_polars_indicators():
    rng = np.random.default_rng(0)
    markets = []
    for name in "ab":
        closes = rng.uniform(0.2, 0.8, 60).round(2).tolist()
        closes_with_gaps = [None if day % 7 == 3 else close for day, close in enumerate(closes)]
        markets.append(make_market(name, closes_with_gaps, volume=50))
    data = build_market_data(*markets)
    assert_same_values(fitted_slope(), ind.slope("7d"), data)
    assert_same_values(scaled_change("4d", scale=2), 2 * ind.momentum("3d"), data)
    assert_same_values(scaled_change("4d", close=ind.log_odds()), ind.log_odds_change("3d"), data)
    assert_same_values(moving_average().with_params(window="5d"), ind.sma("5d"), data)
    assert_same_values(cumulative_volume(), ind.volume_to_date(), data)
    assert_same_values(reference_half_life(), ind.half_life("14d"), data)
    assert_same_values(reference_variance_ratio(), ind.variance_ratio("3d", "10d"), data)


@pytest.mark.parametrize(
    ("function", "error_type", "message"),
    [
        (lambda close: close - close.mean(), LookAheadError, "looks ahead"),
        (lambda close: np.roll(close, -1), LookAheadError, "looks ahead"),
        (lambda close: np.diff(close), OddsmithError, "prepend"),
        (lambda payout: payout, OddsmithError, "look-ahead bias: it reads 'payout'"),
        (lambda price: price, OddsmithError, "Unknown column"),
        (
            lambda close: close["x"],
            OddsmithError,
            "<lambda> cannot be computed: IndexError.*pandas=True",
        ),
    ],
)
def test_history_indicator_raises_on_invalid_function(null_data, function, error_type, message):
    with pytest.raises(error_type, match=message):
        compute([ind.history_indicator(function)()], null_data)
