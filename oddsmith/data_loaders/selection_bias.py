"""The point-in-time volume filter, which corrects for a source's selection bias.

A longshot that wins attracts volume, so a source of liquid markets contains too many of them. A
market therefore becomes tradable only once its volume to date guarantees that the source has it.
"""

from datetime import datetime
from typing import Literal

import numpy as np
import polars as pl

from oddsmith._core.parallel import parallel_map
from oddsmith.data_loaders.indexing import iter_market_batches

# "complete": no market was excluded for its outcome. "by_volume": the source has only markets that
# became liquid and resolved. "unknown": the selection is not declared.
Selection = Literal["complete", "by_volume", "unknown"]

# Quantiles of lifetime volume. The first estimates the source's threshold, and admits a market to
# the universe. The second makes it trusted, even if the source's rule was only roughly by volume.
ENTRY_QUANTILE = 0.05
TRUSTED_QUANTILE = 0.5
# The source may have selected by daily volume, so a trusted market must also reach this quantile.
DAILY_VOLUME_QUANTILE = 0.1
# With fewer markets, a quantile says nothing about the selection rule.
MIN_MARKETS_FOR_QUANTILE = 20
# A source includes open markets if this fraction of those that end after the snapshot is open.
MIN_OPEN_FRACTION = 0.2


def compute_entry_times(
    bars: pl.DataFrame, markets: pl.DataFrame, selection: Selection, snapshot: datetime
) -> pl.DataFrame | None:
    """Compute when each market passes the volume filter, and when it becomes trusted.

    Args:
        bars: The source's clean bars.
        markets: All of the source's markets, so that a user's filter cannot change a threshold.
        selection: How the source selected its markets.
        snapshot: When the source was collected.

    Returns:
        `joins_at` and `trusted_from` for each row of `markets`, with null for never. None if there
        is no volume, or there are too few markets.
    """
    has_enough_markets = selection == "by_volume" or markets.height >= MIN_MARKETS_FOR_QUANTILE
    if not has_enough_markets or bars["volume_usd"].has_nulls():
        return None
    entry_volume = markets["lifetime_volume"].quantile(ENTRY_QUANTILE, "linear")
    trusted_volumes = np.zeros(markets["market"].to_numpy().max() + 1)
    trusted_volumes[markets["market"]] = markets.select(_compute_trusted_volume()).to_series()
    # The tolerance lets the market that defines a threshold reach it despite rounding error.
    volume_to_date = pl.col("volume_usd").cum_sum().over("market") * (1 + 1e-12)

    def find_entry_times(batch: pl.DataFrame) -> pl.DataFrame:
        rows = batch.with_columns(
            volume_to_date=volume_to_date, trusted_volume=trusted_volumes[batch["market"]]
        )
        rows = rows.select(
            "market",
            joins_at=_mask_times_below(pl.lit(entry_volume)),
            trusted_from=_mask_times_below(pl.col("trusted_volume")),
        )
        return rows.group_by("market").min()

    batches = iter_market_batches(bars.select("market", "time", "volume_usd"))
    entry_times = pl.concat(parallel_map(find_entry_times, batches))
    entry_times = markets.join(entry_times, on="market", how="left", maintain_order="left")
    is_suspect = _find_early_resolution_suspects(markets, selection, snapshot)
    return entry_times.select("joins_at", pl.when(~is_suspect).then("trusted_from"))


def _mask_times_below(min_volume: pl.Expr) -> pl.Expr:
    return pl.when(pl.col("volume_to_date") >= min_volume).then("time")


def _compute_trusted_volume() -> pl.Expr:
    """Return the volume that keeps a market in the source even if it never trades again.

    The source may have selected within each category or period, or by daily volume.
    """
    volume = pl.col("lifetime_volume")
    opened_at = pl.col("opened_at")
    median = volume.quantile(TRUSTED_QUANTILE, "linear")
    group_medians = [
        pl.when(pl.len().over(group) >= MIN_MARKETS_FOR_QUANTILE)
        .then(median.over(group))
        .otherwise(median)
        for group in (pl.col("category").str.to_lowercase(), opened_at.dt.truncate("6mo"))
    ]
    lifetime = (pl.col("last_bar") - opened_at).dt.total_seconds()
    scheduled_lifetime = (
        (pl.col("scheduled_end") - opened_at).dt.total_seconds().fill_null(lifetime.quantile(0.9))
    )
    min_volume_rate = (volume / lifetime).quantile(DAILY_VOLUME_QUANTILE, "linear")
    return pl.max_horizontal(*group_medians, min_volume_rate * scheduled_lifetime)


def _find_early_resolution_suspects(
    markets: pl.DataFrame, selection: Selection, snapshot: datetime
) -> pl.Series:
    """Return the mask of `markets` that may be in the source only because they resolved early.

    Most of those resolved Yes. A market without a scheduled end gets a near-maximal lifetime.
    """
    opened_at = pl.col("opened_at")
    scheduled_end = pl.col("scheduled_end")
    max_lifetime = (pl.coalesce(scheduled_end, "last_bar") - opened_at).quantile(0.99, "higher")
    latest_end = pl.coalesce(scheduled_end, opened_at + max_lifetime)
    ends_after_snapshot = markets.select(latest_end > snapshot).to_series()
    open_count = markets["payout"].filter(ends_after_snapshot).null_count()
    if selection == "unknown" and open_count >= MIN_OPEN_FRACTION * int(ends_after_snapshot.sum()):
        return pl.zeros(markets.height, pl.Boolean, eager=True)
    return ends_after_snapshot
