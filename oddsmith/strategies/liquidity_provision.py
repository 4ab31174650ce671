"""Bid below the price of the outcome that has just fallen, then offer the position above it."""

import polars as pl

from oddsmith.backtest import CallbackStrategy, Portfolio
from oddsmith.backtest.strategy.event_loop import Bar
from oddsmith.indicators import sma_gap


class LiquidityProvision(CallbackStrategy):
    margin: float = 0.02

    def indicators(self) -> dict[str, pl.Expr]:
        return {"gap": sma_gap("3d")}

    def on_bar(self, bar: Bar, portfolio: Portfolio) -> None:
        position = portfolio.position(bar.market_id)
        is_first_outcome = position > 0 if position else bar.gap < 0
        price = bar.close if is_first_outcome else 1 - bar.close
        if not 2 * self.margin < price < 1 - 2 * self.margin:
            portfolio.cancel(bar.market_id)
        elif position:
            portfolio.close(bar.market_id, limit=price + self.margin)
        else:
            portfolio.target(
                bar.market_id, 1 if is_first_outcome else -1, limit=price - self.margin
            )


strategy = LiquidityProvision()
