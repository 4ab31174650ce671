import polars as pl

from oddsmith.backtest import RuleStrategy

from indicators.rebound import rebound


class ReboundRule(RuleStrategy):
    threshold: float = 0.03

    def position(self):
        return pl.when(rebound("3d") > self.threshold).then(1).otherwise(0)


strategy = ReboundRule()
