"""Trade in the direction of the order-flow imbalance while it exceeds a threshold. Needs volume."""

import polars as pl

from oddsmith.backtest import RuleStrategy
from oddsmith.indicators import favourite_price, order_flow


class OrderFlow(RuleStrategy):
    window: str = "3d"
    threshold: float = 0.15

    def position(self) -> pl.Expr:
        imbalance = order_flow(self.window)
        should_hold = (imbalance.abs() > self.threshold) & (favourite_price() <= 0.97)
        return pl.when(should_hold).then(imbalance.sign()).otherwise(0)


strategy = OrderFlow()
