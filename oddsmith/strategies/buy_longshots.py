"""Buy one stake of whichever outcome is first priced as a longshot, and hold to settlement."""

import polars as pl

from oddsmith.backtest import RuleStrategy
from oddsmith.indicators import first_priced


class BuyLongshots(RuleStrategy):
    low: float = 0.03
    high: float = 0.20

    def position(self) -> pl.Expr:
        return first_priced(self.low, self.high)


strategy = BuyLongshots()
