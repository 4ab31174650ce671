"""The HTML page's sortable table of markets, and its chart of the selected market."""

from typing import Any

import polars as pl

from oddsmith.charts import Figure, Table
from oddsmith.engine.ledger import compute_signed_shares
from oddsmith.reports.exhibits.trading import MARKET_NAME
from oddsmith.results.plots import LONG_FILL, SHORT_FILL, make_market_layers
from oddsmith.results.run_record import RunRecord
from oddsmith.venues.pricing import to_outcome_price

# These limits bound the size of the page.
MAX_MARKETS = 400
MAX_PRICES_PER_MARKET = 150
MAX_FILLS_PER_MARKET = 60


def build_market_browser(result: RunRecord) -> dict[str, Any]:
    """Return the "table" of markets, and the "chart" data that page.js plots for each row."""
    largest_markets = result.markets.top_k(MAX_MARKETS, by=[pl.col("pnl").abs(), "market_id"])
    prices = _downsample_prices(result, largest_markets["market_id"])
    price_series = prices.group_by("market_id").agg(
        _to_epoch_minutes("time"), pl.col("close", "fair_price").round(4)
    )
    fill_price = to_outcome_price(pl.col("outcome"), pl.col("price"))
    fill_series = (
        result.fills.join(price_series, on="market_id", how="semi")
        .group_by("market_id")
        .agg(
            fill_time=_to_epoch_minutes("filled_at").head(MAX_FILLS_PER_MARKET),
            fill_price=fill_price.round(4).head(MAX_FILLS_PER_MARKET),
            is_long=(compute_signed_shares() > 0).cast(pl.Int8).head(MAX_FILLS_PER_MARKET),
        )
    )
    markets = (
        result.markets.join(price_series, on="market_id")
        .join(fill_series, on="market_id")
        .sort(pl.col("pnl").abs(), "market_id", descending=True)
    )
    caption = (
        f"The {markets.height:,} largest gains and losses among {result.markets.height:,} traded "
        "markets. Select a heading to sort, or a row to see its price and its first "
        f"{MAX_FILLS_PER_MARKET} fills."
    )
    columns = {"Category": "category", "Fills": "n_fills", "Staked ($)": "bought", "P&L ($)": "pnl"}
    data = markets.select(Market=MARKET_NAME.str.head(200), **columns)
    series = markets.select("time", "close", "fair_price", "fill_time", "fill_price", "is_long")
    layers = make_market_layers(has_fair_price=result.forecasts is not None)
    return {
        "table": Table("Markets", caption, data, {"Staked ($)": ",.0f", "P&L ($)": "+,.2f"}),
        "chart": {
            "series": series.to_dicts(),
            "spec": Figure("", "", pl.DataFrame(), layers, width=500).to_interactive_spec(),
            "fill_labels": [SHORT_FILL, LONG_FILL],  # Indexed by is_long.
        },
    }


def _downsample_prices(result: RunRecord, market_ids: pl.Series) -> pl.DataFrame:
    """Return evenly spaced closes and fair prices of `market_ids`, including each last close."""
    is_selected = pl.col("market_id").is_in(market_ids.implode())
    rows_from_end = pl.len() - 1 - pl.int_range(pl.len())
    stride = 1 + pl.len() // MAX_PRICES_PER_MARKET
    is_sampled = (rows_from_end % stride == 0).over("market_id")
    closes = result.prices.filter(is_selected).filter(is_sampled)
    if result.forecasts is None:
        return closes.with_columns(fair_price=pl.lit(None, pl.Float64))
    forecasts = result.forecasts.table.select("market_id", "time", "fair_price").filter(is_selected)
    return closes.join(forecasts, on=["market_id", "time"], how="left", maintain_order="left")


def _to_epoch_minutes(column: str) -> pl.Expr:
    return pl.col(column).dt.epoch("s") // 60
