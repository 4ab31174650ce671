"""A user-defined kind of strategy: a majority vote of several momentum rules."""

import numpy as np
import polars as pl

from oddsmith.backtest import Costs, Positions, RuleStrategy, RunSettings, Strategy
from oddsmith.data_loaders import MarketData
from oddsmith.indicators import momentum


class Vote(Strategy):
    windows: tuple[str, ...] = ("1d", "3d", "7d")

    def expressions(self) -> list[pl.Expr]:
        return [momentum(window).sign() for window in self.windows]

    def decide(self, data: MarketData, costs: Costs, account: RunSettings) -> Positions:
        votes = [RuleStrategy(rule).decide(data, costs, account) for rule in self.expressions()]
        return Positions(data, np.sign(sum(vote.stakes for vote in votes)))

    def describe(self) -> list[str]:
        return [f"The position follows the majority of {len(self.windows)} momentum rules."]


strategy = Vote()
