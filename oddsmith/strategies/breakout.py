"""Trade breakouts from a price channel, with a stop-loss, a take-profit and a holding period."""

import polars as pl

from oddsmith.backtest import CallbackStrategy, Portfolio
from oddsmith.backtest.strategy.event_loop import Bar
from oddsmith.indicators import breakout


class Breakout(CallbackStrategy):
    window: str = "7d"
    stop_loss: float = 0.05
    take_profit: float = 0.15
    exit_after: str = "10d"

    def indicators(self) -> dict[str, pl.Expr]:
        return {"beyond": breakout(self.window)}

    def on_bar(self, bar: Bar, portfolio: Portfolio) -> None:
        has_broken_out = abs(bar.beyond) > 0
        if has_broken_out and 0.1 < bar.close < 0.9 and not portfolio.position(bar.market_id):
            portfolio.target(
                bar.market_id,
                1 if bar.beyond > 0 else -1,
                stop_loss=self.stop_loss,
                take_profit=self.take_profit,
                exit_after=self.exit_after,
            )


strategy = Breakout()
