"""Boolean masks over the rows of `MarketData.universe()`, and the data that they restrict."""

from dataclasses import replace

import numpy as np
import polars as pl

from oddsmith.data_loaders.market_data import MarketData


def filter_universe(data: MarketData, mask: np.ndarray) -> MarketData:
    """Return `data` with only the universe rows in `mask`. The other bars remain as history."""
    in_universe = data.bars["in_universe"].to_numpy().copy()
    in_universe[in_universe] = mask
    return replace(data, bars=data.bars.with_columns(in_universe=in_universe))


def restrict_purchases(
    data: MarketData, mask: np.ndarray, exclusion_counts: list[tuple[str, str, int]]
) -> MarketData:
    """Return `data`, with an empty cache, and with purchases allowed only on the rows in `mask`.

    `exclusion_counts` are (unit, reason, count) rows, which are appended to `exclusions`.
    """
    allowed = np.zeros(data.bars.height, dtype=bool)
    allowed[data.bars["in_universe"].to_numpy()] = mask
    counts = pl.DataFrame(exclusion_counts, data.exclusions.schema, orient="row")
    restricted = replace(
        data,
        bars=data.bars.with_columns(allowed=allowed),
        exclusions=data.exclusions.vstack(counts),
    )
    return restricted.with_cache(store_all=data.cache.store_all)


def get_purchase_mask(data: MarketData) -> np.ndarray:
    """Return the mask of rows that allow purchases: all, unless `restrict_purchases` was applied."""
    if "allowed" in data.bars:
        return data.universe("allowed").to_series().to_numpy()
    return np.ones(int(data.bars["in_universe"].sum()), dtype=bool)


def get_holdout_mask(data: MarketData) -> np.ndarray | None:
    """Return the mask of rows in the holdout split, or None if `cohort` is "development"."""
    if data.settings.cohort == "development":
        return None
    rows = data.universe("market", "time")
    mask = data.membership["held_out"].gather(rows["market"])
    if data.settings.holdout_after is not None:
        mask |= rows["time"] > data.settings.holdout_after
    return mask.to_numpy()
