"""Trade in the direction of the recent price change while it exceeds a threshold."""

import polars as pl

from oddsmith.backtest import RuleStrategy
from oddsmith.indicators import favourite_price, momentum


class Momentum(RuleStrategy):
    window: str = "3d"
    threshold: float = 0.05

    def position(self) -> pl.Expr:
        change = momentum(self.window)
        should_hold = (favourite_price() <= 0.97) & (change.abs() > self.threshold)
        return pl.when(should_hold).then(change.sign()).otherwise(0)


strategy = Momentum()
