"""Trade against a large deviation from the moving average, and exit when the price reverts."""

import polars as pl

from oddsmith.backtest import RuleStrategy
from oddsmith.indicators import bollinger, favourite_price


class MeanReversion(RuleStrategy):
    window: str = "14d"
    enter: float = 2.0
    leave: float = 0.5

    def position(self) -> pl.Expr:
        z_score = bollinger(self.window)
        should_enter = (z_score.abs() > self.enter) & (favourite_price() <= 0.97)
        return pl.when(should_enter).then(-z_score.sign()).when(z_score.abs() < self.leave).then(0)


strategy = MeanReversion()
