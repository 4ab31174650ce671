"""A report exhibit: the P&L by the day of the week on which a bet was entered."""

import polars as pl

from oddsmith.backtest import Result
from oddsmith.charts import Figure, dollars, labelled_bars, name_axis, number_axis
from oddsmith.reports import exhibit


@exhibit(section="Robustness")
def by_weekday(result: Result) -> Figure | None:
    if result.bets.is_empty():
        return None
    entered = pl.col("entered_at").dt
    days = result.bets.group_by(number=entered.weekday(), day=entered.strftime("%A"))
    table = days.agg(pl.col("pnl").sum()).sort("number").drop("number")
    best, pnl = table.sort("pnl").row(-1)
    labels, values = name_axis("day", table["day"].to_list()), number_axis("pnl", "P&L", "$,f")
    chart = labelled_bars("pnl", labels, values, "$,.0f")
    return Figure("P&L by weekday", f"{best} did best, at {dollars(pnl)}.", table, chart)
