"""A user-defined sizing: stakes proportional to the square root of the edge."""

import polars as pl

from oddsmith.backtest import RunSettings, Sizing


class SquareRoot(Sizing):
    scale: float = 10

    def size(self, account: RunSettings) -> pl.Expr:
        return self.scale * pl.col("edge").sqrt()
