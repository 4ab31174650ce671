"""A target: the change in log-odds, for which 0.05 to 0.10 is a larger move than 0.50 to 0.55."""

import numpy as np
import polars as pl
from scipy.special import expit, logit

from oddsmith.data_loaders import MarketData
from oddsmith.models import Benchmark, PriceChange, Target


def log_odds(price: pl.Expr) -> pl.Expr:
    inside = price.clip(0.01, 0.99)
    return (inside / (1 - inside)).log()


class LogOddsChange(Target):
    caveat = "Log-odds drift toward the favourite even in a fair market: judge by P&L, not R²_OS."

    horizon: str = "3d"

    def label(self, data: MarketData) -> pl.DataFrame:
        moves = PriceChange(self.horizon).moves(data)
        return moves.select("known_at", label=log_odds(pl.col("exit")) - log_odds(pl.col("entry")))

    def holding_period(self) -> str:
        return self.horizon

    def subject(self) -> str:
        return f"the change in log-odds over {self.horizon}"

    def fair_price(self, forecast: np.ndarray, benchmark: Benchmark) -> np.ndarray:
        return expit(logit(benchmark.price) + forecast)
