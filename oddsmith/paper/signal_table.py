"""The orders that a strategy would place now."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import polars as pl

from oddsmith._core.console import make_printable
from oddsmith._core.project import ProjectArgument, find_project
from oddsmith._core.signatures import expand_options
from oddsmith.backtest import Costs, RunSettings, Strategy
from oddsmith.backtest.execution import Backtest, Execution
from oddsmith.charts import Table
from oddsmith.charts.number_format import format_count
from oddsmith.data_loaders import MarketData
from oddsmith.paper.replay import to_microseconds
from oddsmith.paper.snapshot import find_last_bar_end
from oddsmith.venues.pricing import to_outcome_price


@dataclass(frozen=True, eq=False, repr=False)
class Signals:
    """The orders that a strategy would place at a `time`, in an empty account.

    Attributes:
        table: `market_id`, `question`, the `outcome` to buy, its last `price`, its `fair_price` and
            the `edge` between them before costs (from a model), the `shares`, the order's `limit`,
            and a `link` (from a live source).
        time: The end of the last finished bar.
        source: The name of the data's source.
        simulated: Whether the data is simulated.
    """

    table: pl.DataFrame
    time: datetime
    source: str
    simulated: bool

    def _build_table(self) -> Table:
        label = "[SIMULATED] " if self.simulated else ""
        caption = (
            f"{label}{format_count(self.table.height, 'order')}, on the bars of {self.source} up to "
            f"{self.time:%Y-%m-%d %H:%M} UTC."
        )
        non_empty_columns = self.table.select(column for column in self.table if column.count())
        number_formats = dict.fromkeys(("price", "fair_price", "limit"), ".3f") | {
            "edge": "+.3f",
            "shares": ",.2f",
        }
        return Table("Signals", caption, non_empty_columns, number_formats)

    def _repr_html_(self) -> str:
        return self._build_table().to_notebook_html()

    def __repr__(self) -> str:
        table = self._build_table()
        if self.table.is_empty():
            return table.caption
        # A link must not be truncated, as other cells are.
        lines = replace(table, data=table.data.drop("link", strict=False)).to_text().split("\n")
        width = max(map(len, lines))
        links = ["link" if "link" in table.data else None, *self.table["link"]]
        rows = (
            f"{line:<{width}}  {link or ''}".rstrip()
            for line, link in zip(lines, links, strict=True)
        )
        return make_printable("\n".join([table.caption, "", *rows]))


@expand_options(RunSettings)
def signals(
    strategy: Strategy | pl.Expr,
    data: MarketData,
    *,
    costs: Costs | None = None,
    project: ProjectArgument = None,
    **options: Any,
) -> Signals:
    """List the orders that a strategy would place after the last complete bar, from no positions.

    No trial is recorded.

    Args:
        strategy: A `Strategy`, or an expression for the position in stakes.
        data: The markets, from `load`.
        costs: The spread, fees and volume cap. By default the project's, or else `Costs()`.
        project: The team's project. By default, the one that the working directory is in.
        options: Those of `RunSettings`.

    Returns:
        `Signals`, whose `table` has a row for each order.

    Examples:
        >>> from oddsmith import strategies
        >>> from oddsmith.data_loaders import load
        >>> data = load("simulated", n_markets=300, end="2023-09-01")
        >>> signals(strategies.get("momentum"), data).table.columns[:4]
        ['market_id', 'question', 'outcome', 'price']
    """
    backtest = Backtest.prepare(strategy, data, costs, options, find_project(project))
    now = find_last_bar_end(data)
    if now < data.bars.select(pl.max("time")).item():
        backtest = replace(backtest, data=data.until(now).with_cache())
    execution = backtest.execute_at_times([to_microseconds(now)])
    return Signals(_list_open_orders(execution, data), now, data.source, data.simulated)


def _list_open_orders(execution: Execution, data: MarketData) -> pl.DataFrame:
    """Return the open orders, except in markets whose result is known but not yet settled."""
    markets = data.markets.with_columns(
        data.resolutions["payout"],
        link=data.terms["link"] if data.is_live else pl.lit(None, pl.String),
    )
    last_bars = execution.data.bars.select("market", "time", "close").unique("market", keep="last")
    orders = (
        execution.ledger.orders.filter(status="open")
        .join(markets, "market_id")
        .join(last_bars, "market")
    )
    orders = orders.filter(pl.col("payout").is_null())
    forecasts = execution.decisions.forecasts
    if forecasts is None:
        orders = orders.with_columns(fair_price=pl.lit(None, pl.Float64))
    else:
        fair_prices = forecasts.table.select("market_id", "time", "fair_price")
        orders = orders.join(fair_prices, ["market_id", "time"], "left")
    side = (pl.col("shares") < 0).cast(pl.UInt8)
    price, fair_price = (to_outcome_price(side, pl.col(name)) for name in ("close", "fair_price"))
    first, second = (pl.col(f"{x}_outcome").fill_null(x) for x in ("first", "second"))
    table = orders.select(
        "market_id",
        "question",
        outcome=pl.when(side == 0).then(first).otherwise(second),
        price=price,
        fair_price=fair_price,
        edge=fair_price - price,
        shares=pl.col("shares").abs(),
        limit=to_outcome_price(side, pl.col("limit")),
        link="link",
    )
    return table.sort("edge", "market_id", descending=[True, False], nulls_last=True)
