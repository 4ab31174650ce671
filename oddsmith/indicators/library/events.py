"""Indicators that aggregate all the markets (legs) of one event."""

from collections.abc import Callable
from functools import partial

import polars as pl

from oddsmith.data_loaders import MarketData
from oddsmith.data_loaders.events import get_event_states
from oddsmith.indicators.base import Indicator
from oddsmith.indicators.decorator import indicator
from oddsmith.indicators.library.columns import close, round_price


@indicator(
    formula="Σ latest p over the event's markets so far",
    latex=r"\sum_i p_{i,t}",
    title="Sum of the event's prices",
)
def event_price_sum() -> pl.Expr:
    """With one winner, fair prices sum to 1. Stale or missing legs bias the sum: see event_is_whole.

    Examples:
        >>> from oddsmith.data_loaders import load
        >>> from oddsmith.indicators import compute
        >>> data = load("simulated", markets="candidates", n_markets=10)
        >>> round(compute([event_price_sum()], data)["event_price_sum"].median(), 1)
        1.0
    """
    return _make_event_indicator("event_price_sum", _compute_price_sum)


@indicator(formula="true if every listed, unsettled market of the event has a bar at this time")
def event_is_whole() -> pl.Expr:
    """Whether every leg has a current price. Only then could all be bought at event_price_sum.

    Examples:
        >>> from oddsmith.data_loaders import load
        >>> from oddsmith.indicators import compute
        >>> data = load("simulated", markets="candidates", n_markets=10)
        >>> compute([event_is_whole()], data)["event_is_whole"].any()
        True
    """
    return _make_event_indicator("event_is_whole", partial(_get_event_state, "is_whole"))


@indicator(formula="true if at most one of the event's markets can win")
def has_one_winner() -> pl.Expr:
    """Whether the legs are mutually exclusive, as candidates are and price strikes are not.

    Examples:
        >>> from oddsmith.data_loaders import load
        >>> from oddsmith.indicators import compute
        >>> data = load("simulated", markets="candidates", n_markets=10)
        >>> compute([has_one_winner()], data)["has_one_winner"].all()
        True
    """
    return _make_event_indicator("has_one_winner", partial(_get_event_state, "one_winner"))


def _make_event_indicator(
    name: str, compute_from_data: Callable[[MarketData], pl.Series]
) -> Indicator:
    return Indicator(
        name, lambda: close, scope="event", built_in=True, compute_from_data=compute_from_data
    )


def _get_event_state(column: str, data: MarketData) -> pl.Series:
    return get_event_states(data)[column]


def _compute_price_sum(data: MarketData) -> pl.Series:
    bars = data.universe("market", "event_id", "time", "close")
    changes = bars.with_columns(close - close.shift(fill_value=0).over("market"))
    sums = changes.group_by("event_id", "time").agg(close.sum()).sort("time")
    sums = sums.with_columns(round_price(close.cum_sum().over("event_id")))
    rows = bars.drop("close").join(sums, on=["event_id", "time"], how="left", maintain_order="left")
    return rows["close"]
