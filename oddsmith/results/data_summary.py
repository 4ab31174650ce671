"""Summaries of the data that a run stores, so that it can be reported without the data."""

import numpy as np
import polars as pl

from oddsmith._core.durations import DAY
from oddsmith.data_loaders import MarketData
from oddsmith.data_loaders.universe import get_purchase_mask
from oddsmith.engine.ledger import Ledger
from oddsmith.models import Outcome, calibration

# Divided equally among the traded markets, with 100 to 2,000 closes for each.
MAX_STORED_PRICES = 1_000_000
MAX_CALIBRATION_ROWS = 1_000_000


def sample_traded_prices(ledger: Ledger, data: MarketData) -> pl.DataFrame:
    """Return `market_id`, `time` and `close` of the traded markets, evenly downsampled."""
    is_traded = data.markets["market_id"].is_in(ledger.markets["market_id"].implode()).to_numpy()
    market = data.bars["market"].to_numpy()
    rows = np.flatnonzero(is_traded[market])
    counts = np.bincount(market[rows], minlength=len(is_traded))
    max_per_market = np.clip(MAX_STORED_PRICES // max(ledger.markets.height, 1), 100, 2_000)
    offset_from_last = np.repeat(counts.cumsum(), counts) - 1 - np.arange(len(rows))
    rows = rows[offset_from_last % np.repeat(1 + counts // max_per_market, counts) == 0]
    bars = data.bars.select("market", "time", "close")[rows]
    return bars.select(data.lookup("market_id"), "time", "close")


def compute_market_lifetimes(data: MarketData) -> pl.DataFrame:
    """Return each `market`'s number of `bars`, the `days` that they span, and the `dollars` traded."""
    time = pl.col("time").dt.epoch("us")
    return data.bars.group_by("market").agg(
        bars=pl.len(),
        days=(time.last() - time.first() + data.bar_length) / DAY,
        dollars=pl.col("volume_usd").sum(),
    )


def summarize_categories(data: MarketData) -> pl.DataFrame:
    """Return each `category`'s `markets`, `bars`, median `days` and `dollars`, and mean `payout`."""
    markets = compute_market_lifetimes(data)
    markets = markets.with_columns(
        data.lookup("category").fill_null("unknown"),
        data.resolutions["payout"].gather(markets["market"]),
    )
    if "volume_usd" in data.missing_columns:
        markets = markets.with_columns(dollars=pl.lit(None, pl.Float64))
    aggregations = [
        pl.len().alias("markets"),
        pl.col("bars").sum(),
        pl.col("days", "dollars").median(),
        pl.col("payout").mean(),
    ]
    table = (
        markets.group_by("category")
        .agg(aggregations)
        .sort(-pl.col("markets").cast(int), "category")
    )
    return pl.concat([table, markets.select(pl.lit("all").alias("category"), *aggregations)])


def compute_market_calibration(data: MarketData) -> pl.DataFrame:
    """Return the first outcome's win rate in each price bin, or an empty frame if none settled.

    Rows are weighted as for `Outcome`, by what was known at their time.
    """
    bars = data.universe("market", "close").filter(get_purchase_mask(data))
    bars = bars.gather_every(1 + bars.height // MAX_CALIBRATION_ROWS)
    labels = (
        Outcome().compute_market_labels(data).filter(pl.col("known_at") <= data.end).drop_nulls()
    )
    settled = bars.join(labels, on="market", maintain_order="left")
    if settled.is_empty():
        return pl.DataFrame()
    return calibration(settled["label"], settled["close"], weight=settled["weight"])
