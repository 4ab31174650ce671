"""Buy one stake of whichever outcome is first priced as a favourite, and hold to settlement."""

import polars as pl

from oddsmith.backtest import RuleStrategy
from oddsmith.indicators import first_priced


class BuyFavourites(RuleStrategy):
    low: float = 0.80
    high: float = 0.97

    def position(self) -> pl.Expr:
        return first_priced(self.low, self.high)


strategy = BuyFavourites()
