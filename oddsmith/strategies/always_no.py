"""Buy one stake of No in every Yes/No market that is not near-resolved, and hold to settlement."""

import polars as pl

from oddsmith.backtest import RuleStrategy
from oddsmith.indicators import first_no


class AlwaysNo(RuleStrategy):
    max_price: float = 0.97

    def position(self) -> pl.Expr:
        return first_no(self.max_price)


strategy = AlwaysNo()
