"""RSI and ATR against Wilder's recursion, which starts from an arithmetic mean."""

import numpy as np
from pytest import approx

from oddsmith.indicators import atr, compute, rsi
from tests.helpers import build_market_data, make_market

CLOSES = 0.5 + np.cumsum(np.random.default_rng(0).normal(0, 0.02, 40))


def compute_reference_average(values, window_size=14):
    averages = [values[:window_size].mean()]
    for value in values[window_size:]:
        averages.append((averages[-1] * (window_size - 1) + value) / window_size)
    return np.array(averages)


def test_rsi_and_atr_match_wilder_recursion():
    data = build_market_data(make_market("a", list(CLOSES)))
    table = compute([rsi("14d"), atr("14d")], data)[14:]
    changes = np.diff(CLOSES)
    average_range = compute_reference_average(np.abs(changes))
    average_gain = compute_reference_average(changes.clip(0))
    assert table.to_series(2).to_numpy() == approx(100 * average_gain / average_range)
    assert table.to_series(3).to_numpy() == approx(average_range)
