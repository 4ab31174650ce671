"""The traits of each kind of strategy, and the columns that a backtest can depend on."""

import polars as pl
import pytest

from oddsmith import Project, strategies
from oddsmith.backtest import Blend, CallbackStrategy, RuleStrategy, Strategy
from oddsmith.backtest.execution import Backtest

RULE = RuleStrategy(pl.col("close") < 0.3)
MODEL = strategies.get("ridge").with_params(features=[pl.col("close")])
READS_VOLUME = pl.col("volume") > 0


class CustomDecide(Strategy):
    def decide(self, data, costs, account):
        return RULE.decide(data, costs, account)


class VolumeCallbacks(CallbackStrategy):
    def indicators(self):
        return {"has_volume": READS_VOLUME}


@pytest.mark.parametrize(
    ("strategy", "runs_python", "has_user_code", "may_read_volume"),
    [
        (RULE, False, False, False),
        (RULE.with_params(universe={"traded": READS_VOLUME}), False, False, True),
        (MODEL, False, False, False),
        (MODEL.with_params(sizing=pl.col("edge") * pl.col("volume")), False, False, True),
        (CustomDecide(), False, True, True),
        (CallbackStrategy(forecaster=MODEL), True, False, False),
        (VolumeCallbacks(), True, True, True),
        (Blend([RULE, MODEL]), False, False, False),
        (Blend([RULE, CustomDecide()]), False, True, True),
        (Blend([RULE, Blend([VolumeCallbacks()])]), True, True, True),
    ],
)
def test_get_traits_matches_strategy_kind(
    null_data, strategy, runs_python, has_user_code, may_read_volume
):
    traits = strategy.get_traits()
    assert traits.runs_python is runs_python
    assert traits.has_user_code is has_user_code
    backtest = Backtest.prepare(strategy, null_data, None, {}, Project(None))
    assert backtest.may_read("volume") is may_read_volume


def test_get_traits_forecast_key_depends_only_on_forecast_settings():
    expected = MODEL.get_traits().forecast_key
    assert MODEL.with_params(min_price=0.2).get_traits().forecast_key == expected
    assert CallbackStrategy(forecaster=MODEL).get_traits().forecast_key == expected
    assert MODEL.with_params(where=READS_VOLUME).get_traits().forecast_key != expected
