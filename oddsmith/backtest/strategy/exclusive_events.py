"""Fair prices and Kelly sizing for mutually exclusive events, in which at most one leg wins."""

from dataclasses import replace

import numpy as np
import polars as pl
from numba import njit

from oddsmith.data_loaders import MarketData
from oddsmith.data_loaders.events import get_event_states
from oddsmith.models import Forecasts

# Every state gets a positive probability, so that no bet can risk all wealth.
MIN_PROBABILITY = 1e-9


def normalize_fair_prices(forecasts: Forecasts, data: MarketData) -> Forecasts:
    """Scale the fair prices of each complete event in `forecasts` to sum to its remaining payout."""
    events = get_event_states(data).with_columns(data.universe("time"))
    events = events.with_columns(leg_count=pl.len().over("event", "time"))
    table = events[forecasts.rows].with_columns(forecasts.table["fair_price"])
    fair_price = pl.col("fair_price")
    total = fair_price.sum().over("event", "time")
    has_all_forecasts = pl.len().over("event", "time") == pl.col("leg_count")
    can_scale = pl.col("one_winner") & pl.col("is_whole") & has_all_forecasts & (total > 0)
    scaled = pl.when(can_scale).then(fair_price * pl.col("unpaid") / total).otherwise(fair_price)
    return replace(forecasts, table=forecasts.table.with_columns(table.select(fair_price=scaled)))


def with_kelly_fractions(signals: pl.DataFrame, data: MarketData) -> pl.DataFrame:
    """Add `kelly`, each signal's fraction of wealth, and `event_kelly`, its sum by event and time."""
    single_bet_kelly = pl.col("edge") / (1 - pl.col("entry"))
    signals = signals.with_columns(kelly=single_bet_kelly, event_kelly=single_bet_kelly)
    if not data.legs["one_winner"].any():
        return signals
    events = get_event_states(data)[signals["row"]].select(pl.when("one_winner").then("event"))
    legs = signals.hstack(events).with_row_index("signal_index").drop_nulls("event")
    legs = legs.filter(pl.len().over("event", "time") > 1).sort("event", "time", "signal_index")
    if legs.is_empty():
        return signals
    group_sizes = legs.select(pl.struct("event", "time").rle().struct.field("len")).to_series()
    group_starts = np.append(0, group_sizes.cum_sum()).astype(np.int64)
    arrays = (legs[name].to_numpy(writable=True) for name in ("fair_price", "side", "entry"))
    joint_fractions = legs.with_columns(kelly=_solve_groups(group_starts, *arrays)).select(
        "kelly", event_kelly=pl.col("kelly").sum().over("event", "time")
    )
    return signals.with_columns(
        signals[column.name].clone().scatter(legs["signal_index"], column)
        for column in joint_fractions
    )


@njit(cache=True, nogil=True)
def solve_kelly_fractions(
    fair_prices: np.ndarray, sides: np.ndarray, entry_prices: np.ndarray
) -> np.ndarray:
    """Return the fraction of wealth to bet on each leg that maximises expected log wealth.

    Each iteration moves money from the asset with the lowest marginal utility to that with the
    highest.

    Args:
        fair_prices: Each leg's probability of winning. With probability 1 minus their sum, none wins.
        sides: For each leg, 1 to bet on it or −1 to bet against it.
        entry_prices: The price of each bet, including costs.
    """
    leg_count = len(fair_prices)
    probabilities = np.maximum(np.append(fair_prices, 1 - fair_prices.sum()), MIN_PROBABILITY)
    probabilities /= probabilities.sum()
    # A row for each bet and a last row for cash; a column for each final state of the event.
    payoffs = np.ones((leg_count + 1, leg_count + 1))
    for leg in range(leg_count):
        payoffs[leg] = (sides[leg] < 0) / entry_prices[leg]
        payoffs[leg, leg] = (sides[leg] > 0) / entry_prices[leg]

    weights = np.zeros(leg_count + 1)
    weights[leg_count] = 1
    wealth = np.ones(leg_count + 1)
    for _ in range(500 * leg_count):
        gradient = (payoffs * (probabilities / wealth)).sum(axis=1)
        best = gradient.argmax()
        worst = np.where(weights > 0, gradient, np.inf).argmin()
        if gradient[best] - gradient[worst] < 1e-9:
            break
        wealth_change = payoffs[best] - payoffs[worst]
        relative_change = wealth_change / wealth
        curvature = (probabilities * relative_change**2).sum()
        newton_step = (gradient[best] - gradient[worst]) / curvature
        # Newton's step can overshoot, so no step may lose over half of the wealth in any state.
        step = min(newton_step, weights[worst], 0.5 / max(-relative_change.min(), 1e-12))
        weights[best] += step
        weights[worst] -= step
        wealth += step * wealth_change
    return weights[:leg_count]


@njit(cache=True, nogil=True)
def _solve_groups(
    group_starts: np.ndarray, fair_prices: np.ndarray, sides: np.ndarray, entry_prices: np.ndarray
) -> np.ndarray:
    fractions = np.empty(len(fair_prices))
    for start, stop in zip(group_starts[:-1], group_starts[1:]):  # noqa: B905, RUF007
        fractions[start:stop] = solve_kelly_fractions(
            fair_prices[start:stop], sides[start:stop], entry_prices[start:stop]
        )
    return fractions
