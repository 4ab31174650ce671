"""Why each bet in a market was entered and exited."""

import textwrap
from dataclasses import dataclass
from typing import Any

import polars as pl

from oddsmith._core.console import make_printable
from oddsmith.charts import Table, dollars
from oddsmith.charts.number_format import format_count, format_number
from oddsmith.models import Forecasts

MAX_PRINTED_BETS = 20
_FORECAST_COLUMNS = ("price", "forecast", "fair_price")


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """The bets in one market. Print it to read them.

    Attributes:
        bets: One row per `bet`: when it was `decided_at`, `entered_at` and `left_at`, its `outcome`,
            `shares`, `entry_price` and `pnl`, and the exit reason `left_by`. For a model, also the
            first outcome's `price` and `fair_price` at the decision, the `forecast`, and the `edge`
            of the outcome that was bought, before costs.
        features: For each `bet` and `feature`, its `value` at the decision. For a model, its
            `contribution` is the forecast less what that would be with the feature at its mean.
        title: The market's question and id.

    Examples:
        >>> from oddsmith import strategies
        >>> from oddsmith.backtest import run
        >>> from oddsmith.data_loaders import load
        >>> result = run(strategies.get("always_no"), load("simulated", n_markets=20))
        >>> result.explain(result.markets["market_id"][0]).bets.height
        1
    """

    title: str
    bets: pl.DataFrame
    features: pl.DataFrame

    def __repr__(self) -> str:
        total = (
            f"{format_count(self.bets.height, 'bet')}, {dollars(float(self.bets['pnl'].sum()))}."
        )
        blocks = [f"{self.title}\n{total}"]
        blocks += map(self._format_bet, self.bets.head(MAX_PRINTED_BETS).to_dicts())
        if self.bets.height > MAX_PRINTED_BETS:
            blocks.append("The others are in .bets and .features.")
        return make_printable("\n\n".join(blocks))

    def _format_bet(self, bet: dict[str, Any]) -> str:
        text = (
            f"Bet {bet['bet']}: decided {bet['decided_at']:%Y-%m-%d %H:%M}, bought {bet['shares']:,.2f} "
            f"shares of the {('first', 'second')[bet['outcome']]} outcome at {bet['entry_price']:.3f}."
        )
        if bet["forecast"] is not None:
            text += (
                f" The forecast was {format_number(bet['forecast'], '.4f')}, so the first outcome's fair "
                f"price was {bet['fair_price']:.3f} against {bet['price']:.3f}: an edge of "
                f"{format_number(bet['edge'], '.3f')} before costs."
            )
        if bet["left_at"] is None:
            text += f" It is still open, at a P&L of {dollars(bet['pnl'])}."
        else:
            text += (
                f" Exited {bet['left_at']:%Y-%m-%d %H:%M} ({bet['left_by']}), with a P&L of "
                f"{dollars(bet['pnl'])}."
            )
        text = textwrap.fill(text, 96, subsequent_indent="  ")

        table = self.features.filter(bet=bet["bet"]).drop("bet")
        if table.is_empty():
            return text
        if table["contribution"].is_null().all():
            table = table.drop("contribution")
        number_formats = {"value": ",.4g", "contribution": "+.4f"}
        return f"{text}\n{textwrap.indent(Table('', '', table, number_formats).to_text(), '    ')}"


def explain_market(
    market: dict[str, Any],
    bets: pl.DataFrame,
    bet_inputs: pl.DataFrame,
    forecasts: Forecasts | None,
    *,
    simulated: bool,
) -> Explanation:
    """Explain the bets in `market`, a row of a run's table of markets."""
    is_market = pl.col("market_id") == market["market_id"]
    bets = bets.with_row_index("row").filter(is_market).with_row_index("bet", offset=1)
    if forecasts is None:
        bets = bets.with_columns(pl.lit(None, pl.Float64).alias(name) for name in _FORECAST_COLUMNS)
    else:
        rows = forecasts.table.filter(is_market).select(*_FORECAST_COLUMNS, decided_at="time")
        bets = bets.join(rows, on="decided_at", how="left", maintain_order="left")
    side = 1 - 2 * pl.col("outcome").cast(pl.Int8)

    inputs = bet_inputs.rename({"bet": "row"}).join(
        bets["row", "bet"], on="row", maintain_order="left"
    )
    inputs = inputs.select("bet", pl.col("feature").cast(pl.String), "value", "contribution")
    label = "[SIMULATED] " if simulated else ""
    question = f": {market['question']}" if market["question"] else ""
    return Explanation(
        title=f"{label}Market {market['market_id']}{question}",
        bets=bets.select(
            *(
                "bet",
                "decided_at",
                "entered_at",
                "outcome",
                "shares",
                "entry_price",
                *_FORECAST_COLUMNS,
            ),
            (side * (pl.col("fair_price") - pl.col("price"))).alias("edge"),
            *("left_at", "left_by", "pnl"),
        ),
        features=inputs.sort(
            "bet", -pl.col("contribution").abs(), nulls_last=True, maintain_order=True
        ),
    )
