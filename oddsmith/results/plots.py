"""Plots of one market and of runs' cumulative P&L."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from oddsmith._core.errors import OddsmithError
from oddsmith.charts import Figure, dollars, number_axis, theme
from oddsmith.charts.layers import (
    Spec,
    make_category_colour,
    make_date_axis,
    make_layer,
    make_line_layer,
    make_reference_line,
)
from oddsmith.charts.number_format import format_count
from oddsmith.engine.ledger import Ledger, compute_signed_shares
from oddsmith.models import Forecasts
from oddsmith.venues.pricing import to_outcome_price

LONG_FILL = "buys first or sells second"
SHORT_FILL = "sells first or buys second"


def make_market_layers(*, has_fair_price: bool) -> list[Spec]:
    """Return the line and point layers for rows of `time`, `value` and `kind`."""
    kinds = ["price", LONG_FILL, "fair price", SHORT_FILL]
    colours = [theme.DARK_GREY, theme.BLUE, theme.ORANGE, theme.RED]
    if not has_fair_price:
        del kinds[2], colours[2]
    axes = {
        "x": make_date_axis(),
        "y": number_axis("value", "Price of the first outcome", domain=[0, 1]),
        "color": make_category_colour("kind", kinds)
        | {"scale": {"domain": kinds, "range": colours}, "legend": {"symbolType": "square"}},
    }
    is_fill = "indexof(datum.kind, ' or ') > 0"
    shape = {"condition": {"test": f"datum.kind == '{LONG_FILL}'", "value": "triangle-up"}}
    marks = {"type": "point", "filled": True, "size": 130, "opacity": 1}
    return [
        make_layer("line", **axes) | {"transform": [{"filter": f"!({is_fill})"}]},
        make_layer(marks, **axes, shape=shape | {"value": "triangle-down"})
        | {"transform": [{"filter": is_fill}]},
    ]


def plot_market(
    market: dict[str, Any],
    prices: pl.DataFrame,
    fills: pl.DataFrame,
    forecasts: Forecasts | None,
    *,
    simulated: bool,
) -> Figure:
    """Plot the price, fair price and fills of `market`, a row of a run's table of markets."""
    is_market = pl.col("market_id") == market["market_id"]
    closes = prices.filter(is_market)
    if closes.is_empty():
        raise OddsmithError(
            "This run was saved by oddsmith 0.1.0, which stored the prices of 400 markets only.",
            "run the strategy again, and plot the new result.",
        )
    lines = [closes.select("time", value="close", kind=pl.lit("price"))]
    if forecasts is not None:
        fair_prices = forecasts.table.filter(is_market).join(closes, on="time", how="semi")
        lines.append(fair_prices.select("time", value="fair_price", kind=pl.lit("fair price")))
    fills = fills.filter(is_market).select(
        time="filled_at",
        value=to_outcome_price(pl.col("outcome"), pl.col("price")),
        kind=pl.when(compute_signed_shares() > 0)
        .then(pl.lit(LONG_FILL))
        .otherwise(pl.lit(SHORT_FILL)),
    )
    status_text = (
        f"The first outcome paid {market['last_price']:g}." if market["resolved"] else "It is open."
    )
    caption = f"{format_count(fills.height, 'fill')} made {dollars(market['pnl'])}. {status_text}"
    title = _format_title(market["question"] or f"Market {market['market_id']}", simulated)
    layers = make_market_layers(has_fair_price=forecasts is not None)
    return Figure(title, caption, pl.concat([*lines, fills]), layers, width=500)


def plot_cumulative_pnl(ledgers: Mapping[str, Ledger], *, simulated: bool) -> Figure:
    """Plot the P&L of each ledger, with its key as the label."""
    pnl = pl.col("equity") - pl.col("equity").first()
    curves = {
        name: ledger.daily.select("time", run=pl.lit(name), pnl=pnl)
        for name, ledger in ledgers.items()
    }
    caption = "; ".join(f"{name}: {dollars(curve['pnl'][-1])}" for name, curve in curves.items())
    chart = make_line_layer(
        make_date_axis(), number_axis("pnl", "P&L after costs", "$,f"), "run", list(ledgers)
    )
    title = _format_title("Cumulative P&L", simulated)
    return Figure(
        title, f"{caption}.", pl.concat(curves.values()), [chart, make_reference_line(0)], width=500
    )


def _format_title(title: str, simulated: bool) -> str:
    return f"{title} (simulated)" if simulated else title
