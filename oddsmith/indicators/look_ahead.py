"""The look-ahead check: truncate the data, and test whether any earlier value changes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from oddsmith._core.errors import OddsmithError
from oddsmith.data_loaders import MarketData
from oddsmith.indicators.base import Indicator
from oddsmith.indicators.graph import Node

Evaluator = Callable[[Sequence[Indicator], MarketData], list[pl.Series]]

# The sample size and the numbers of cutoff times, at a `sample_factor` of 1.
SAMPLE_MARKETS = 100
SAMPLE_GRID_ROWS = 60_000
PER_MARKET_CUTOFFS = 3
CROSS_MARKET_CUTOFFS = 4

MARKETS_PER_BLOCK = 5
MIN_GRID_ROWS_PER_MARKET = 1_500


class LookAheadError(OddsmithError):
    """The error raised when a value depends on data from a later time (look-ahead bias).

    A backtest of such a value would report profits that nobody could have earned. `compute` and
    `run` therefore evaluate each user-defined indicator on a sample of markets, then again without
    the later bars, and raise this error if a value differs. `oddsmith.backtest.check` also raises
    it if a strategy's forecasts or orders differ. It is a subclass of `OddsmithError`.

    Attributes:
        problem: What differs. For an indicator: its name, the market, the time and both values.
        hint: How to use earlier rows only.

    Examples:
        >>> import polars as pl
        >>> from oddsmith.data_loaders import load
        >>> from oddsmith.indicators import compute
        >>> next_close = pl.col("close").shift(-1).alias("next_close")
        >>> try:
        ...     compute([next_close], load("simulated", n_markets=5))
        ... except LookAheadError as error:
        ...     print(error.problem.partition(".")[0])
        next_close looks ahead
    """


def check_nodes(
    nodes: list[Node], data: MarketData, evaluate: Evaluator, sample_factor: int = 1
) -> None:
    """Raise `LookAheadError` for the first user-defined node that depends on later bars.

    Args:
        nodes: The nodes in topological order, so that the error names the origin of a leak.
        data: The market data to sample.
        evaluate: The function that computes indicators without this check.
        sample_factor: A multiplier for the sample size and for the number of cutoff times.
    """
    candidates = [node for node in nodes if node.can_look_ahead]
    if not candidates:
        return
    rng = np.random.default_rng(0)
    indicators = [node.indicator for node in candidates]
    sample = sample_markets(data, nodes, rng, sample_factor)
    expected = sample.universe("market", "market_id", "time").hstack(
        [
            values.alias(indicator.key)
            for indicator, values in zip(indicators, evaluate(indicators, sample), strict=True)
        ]
    )
    # A rule that rarely triggers leaks only where it does, so rows with a rare change weigh more.
    changes = (pl.col(item.key).ne_missing(pl.col(item.key).shift()) for item in indicators)
    row_weights = expected.select(
        pl.sum_horizontal(1 / pl.len(), *(changed / (changed.sum() + 1) for changed in changes))
    ).to_series()

    def draw_cutoffs() -> pl.DataFrame:
        order = np.argsort(rng.exponential(size=expected.height) / row_weights.to_numpy())
        return expected["market", "time"][order].rename({"time": "_cutoff"})

    per_market = [node.indicator for node in candidates if node.is_per_market]
    for _ in range(PER_MARKET_CUTOFFS * sample_factor if per_market else 0):
        cutoffs = draw_cutoffs().unique("market", keep="first")
        bars = sample.bars.join(cutoffs, on="market", maintain_order="left")
        truncated = replace(sample, bars=bars.filter(pl.col("time") <= pl.col("_cutoff")))
        _compare_values(per_market, expected, truncated, evaluate)
    cross_market = [node.indicator for node in candidates if not node.is_per_market]
    cutoff_count = CROSS_MARKET_CUTOFFS * sample_factor if cross_market else 0
    for cutoff in draw_cutoffs()["_cutoff"].head(cutoff_count):
        _compare_values(cross_market, expected, sample.until(cutoff), evaluate)


def sample_markets(
    data: MarketData, nodes: Iterable[Node], rng: np.random.Generator, sample_factor: int
) -> MarketData:
    """Return a random sample of the markets in `data`, plus any market that `nodes` look up.

    Markets are drawn in blocks of consecutive keys, which tend to share events and dates. Long
    histories are truncated. `sample_factor` multiplies the numbers of markets and of grid rows.
    """
    keys = data.universe("market").to_series().unique().sort().to_numpy()
    blocks = np.array_split(keys, -(-len(keys) // MARKETS_PER_BLOCK))
    block_count = SAMPLE_MARKETS * sample_factor // MARKETS_PER_BLOCK
    selected = np.concatenate([blocks[i] for i in rng.permutation(len(blocks))[:block_count]])
    for indicator in (node.indicator for node in nodes):
        if indicator.compute_from_data and indicator.lookup_keys:
            column, values = indicator.lookup_keys
            referenced = data.markets.filter(pl.col(column).is_in(values))
            selected = np.union1d(selected, referenced["market"])
    bars = data.bars.filter(pl.col("market").is_in(pl.Series(selected).implode()))
    time = pl.col("time").dt.epoch("us")
    row_number = ((time - time.filter("in_universe").min()) // data.bar_length).over("market")
    max_rows = max(SAMPLE_GRID_ROWS * sample_factor // len(selected), MIN_GRID_ROWS_PER_MARKET)
    return replace(data, bars=bars.filter(row_number <= max_rows))


def _compare_values(
    indicators: list[Indicator], expected: pl.DataFrame, truncated: MarketData, evaluate: Evaluator
) -> None:
    """Raise `LookAheadError` unless `indicators` have their `expected` values on `truncated`."""
    rows = truncated.universe("market", "time").join(
        expected, on=["market", "time"], maintain_order="left"
    )
    for indicator, actual in zip(indicators, evaluate(indicators, truncated), strict=True):
        original = rows[indicator.key]
        differs = original.ne_missing(actual)
        if original.dtype.is_float():
            differs &= ~original.is_close(actual, rel_tol=1e-7, abs_tol=1e-9).fill_null(False)
        if differs.any():
            row = differs.arg_true()[0]
            raise LookAheadError(
                f"{indicator.name} looks ahead. In market {rows['market_id'][row]} at "
                f"{rows['time'][row]:%Y-%m-%d %H:%M}, its value is {original[row]} with all bars, "
                f"but {actual[row]} when later bars are removed.",
                "use earlier rows only: shift(1) instead of shift(-1), rolling_mean or cum_max "
                "instead of mean() or max(), forward_fill instead of backward_fill. Seed any "
                "random number generator.",
            )
