"""Near the deadline, bet against an unlikely first outcome, whose price may decay too slowly."""

import polars as pl

from oddsmith.backtest import RuleStrategy
from oddsmith.indicators import price, time_to_end


class TimeDecay(RuleStrategy):
    days_left: float = 7
    max_price: float = 0.30

    def position(self) -> pl.Expr:
        should_enter = (time_to_end() <= self.days_left) & price().is_between(0.03, self.max_price)
        return pl.when(should_enter).then(-1)


strategy = TimeDecay()
