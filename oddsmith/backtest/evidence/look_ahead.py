"""The thorough check for look-ahead: past values must not change when later data is removed."""

from dataclasses import replace
from datetime import datetime

import numpy as np
import polars as pl

from oddsmith._core.console import track_progress
from oddsmith.backtest.execution import Backtest, Execution
from oddsmith.engine.ledger import Ledger
from oddsmith.indicators import LookAheadError
from oddsmith.indicators.description import filter_computable
from oddsmith.indicators.evaluation import check_look_ahead

CUTOFF_COUNT = 5
SAMPLE_MULTIPLIER = 10
TOP_MARKET_COUNT = 100


def check_indicators(backtest: Backtest, execution: Execution) -> None:
    """Check a large sample of markets, then the most profitable ones, where a leak would show."""
    data = backtest.data
    indicators = filter_computable(backtest.get_indicators(), backtest.data)
    check_look_ahead(indicators, data, SAMPLE_MULTIPLIER)
    top_markets = execution.ledger.markets.top_k(TOP_MARKET_COUNT, by=["pnl", "market_id"])
    keys = data.markets.join(top_markets, on="market_id", how="semi")["market"]
    if len(keys):
        bars = data.bars.filter(pl.col("market").is_in(keys.implode()))
        check_look_ahead(indicators, replace(data, bars=bars), SAMPLE_MULTIPLIER)


def check_by_rerunning(backtest: Backtest, full_result: Execution) -> tuple[int, int]:
    """Rerun on truncated data, and return the number of values compared and of cutoffs."""
    cutoffs = _select_cutoffs(full_result.ledger)
    compared_count = 0
    for cutoff in track_progress(cutoffs, "Rerunning on less data"):
        truncated = _collect_past_values(
            replace(backtest, data=backtest.data.until(cutoff)).execute(), cutoff
        )
        for name, table in _collect_past_values(full_result, cutoff).items():
            compared_count += _compare_values(name, table, truncated[name], cutoff)
    return compared_count, len(cutoffs)


def _select_cutoffs(ledger: Ledger) -> list[datetime]:
    """Return times that are spread over the run, and at which it placed an order if possible."""
    times = ledger.orders["decided_at"].unique().sort()
    if len(times) <= CUTOFF_COUNT:
        times = ledger.equity["time"][1:]
    indices = np.linspace(0, len(times) - 1, CUTOFF_COUNT + 2).astype(int)[1:-1]
    return times[indices].unique().sort().to_list()


def _compare_values(
    name: str, full_result: pl.DataFrame, truncated: pl.DataFrame, cutoff: datetime
) -> int:
    """Raise if a value differs, and return the number of values compared."""
    joined = full_result.join(truncated, on=["market_id", "time"], how="full", coalesce=True)
    is_equal = pl.col("value").is_close(pl.col("value_right"), rel_tol=1e-6, abs_tol=1e-9)
    changed = joined.filter(~is_equal.fill_null(False)).sort("time", "market_id")
    if changed.height:
        market, time, before, after = changed.row(0)
        raise LookAheadError(
            f"The strategy looks ahead, or is not deterministic. Its {name} in market {market} at "
            f"{time:%Y-%m-%d %H:%M} is {before}, but {after} on data up to {cutoff:%Y-%m-%d}.",
            "look for a use of later rows or of data.resolutions, a label whose known_at is too "
            "early, state kept outside portfolio.memory, and unseeded randomness.",
        )
    return joined.height


def _collect_past_values(execution: Execution, cutoff: datetime) -> dict[str, pl.DataFrame]:
    """Return the `value` of each forecast, known label and order up to `cutoff`."""
    tables = {}
    forecasts = execution.decisions.forecasts
    if forecasts is not None:
        tables["forecast"] = forecasts.table.select("market_id", "time", value="forecast")
        known_labels = forecasts.table.filter(pl.col("known_at") <= cutoff)
        tables["label"] = known_labels.select("market_id", "time", value="actual")
    orders = execution.ledger.orders.group_by("market_id", time="decided_at")
    tables["order"] = orders.agg(value=pl.col("shares").last())
    return {name: table.filter(pl.col("time") <= cutoff) for name, table in tables.items()}
