"""Cached modules, columns and trials give the same results as a fresh process."""

import sys

import polars as pl
import pytest
from pytest import approx

from oddsmith import strategies
from oddsmith.backtest import RuleStrategy, run
from oddsmith.data_loaders import load
from oddsmith.indicators import indicator, momentum, outside, price, rsi
from oddsmith.reports import explore
from oddsmith.research import rerun, sweep
from tests.helpers import make_day
from tests.research.table_routes import compute_pnls

STRATEGY = """
from oddsmith.backtest import CallbackStrategy
import helper

class FixedSide(CallbackStrategy):
    stakes: float = 1

    def on_bar(self, bar, portfolio):
        if 0.2 < bar.close < 0.8:
            portfolio.target(bar.market_id, helper.SIDE * self.stakes)

strategy = FixedSide()
"""


@pytest.fixture
def load_strategy(tmp_path, monkeypatch):
    """Return a loader for the strategies "a" and "b", whose `helper` modules differ."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(tmp_path)
    for name, side in {"a": 1, "b": -1}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "helper.py").write_text(f"SIDE = {side}\n")
        (tmp_path / name / "fixed_side.py").write_text(STRATEGY)
    yield lambda name: strategies.find(f"{name}/fixed_side.py", tmp_path)
    sys.modules.pop("helper", None)


def test_sweep_imports_helper_of_each_strategy_file(load_strategy, null_data):
    strategies_by_name = {name: load_strategy(name) for name in "ab"}
    for outcome, (name, strategy) in enumerate(strategies_by_name.items()):
        result = sweep(strategy, null_data, {"stakes": [1, 2]}, workers=2)
        assert set(result.fills["outcome"]) == {outcome}
        assert f"{name}/helper.py" in result.sources
        assert result.trials["pnl"][0] == approx(run(strategy, null_data).pnl)


def test_rerun_uses_saved_helper_and_restores_current_module(load_strategy, tmp_path):
    result = run(load_strategy("a"), load(n_markets=30))
    result.save("saved")
    (tmp_path / "a/helper.py").write_text("SIDE = -2.0\n")
    assert set(run(load_strategy("a"), load(n_markets=30)).fills["outcome"]) == {1}
    assert rerun("saved").pnl == result.pnl
    assert sys.modules["helper"].SIDE == -2


def test_sweep_reruns_trials_whose_inputs_changed(null_data, tmp_path):
    def run_sweep(last_value, sign, output_directory):
        table = pl.DataFrame({"at": [make_day(-400), make_day(-100)], "x": [1.0, last_value]})

        @indicator
        def user_direction():
            return sign * pl.col("close").diff().sign()

        class Rule(RuleStrategy):
            variant: int = 0

            def position(self):
                rare_condition = pl.when(price().is_between(0.5, 0.51))
                return [
                    momentum().sign(),
                    rare_condition.then(outside(table, "x", published="at")),
                    rare_condition.then(user_direction()),
                ][self.variant]

        return compute_pnls(Rule(), null_data, {"variant": [0, 1, 2]}, out=output_directory)

    original_pnls = run_sweep(1.0, 1, tmp_path)
    expected_pnls = run_sweep(-1.0, -1, None)
    assert run_sweep(-1.0, -1, tmp_path) == expected_pnls
    assert original_pnls[1] != expected_pnls[1]
    assert original_pnls[2] != expected_pnls[2]


def test_forecast_cache_distinguishes_feature_from_filter(effect_data):
    ridge = strategies.get("ridge")
    is_rising = rsi("7d") > 50
    space = {"features": [[momentum()], [momentum(), is_rising]], "where": [None, is_rising]}
    expected_pnls = [
        run(ridge.with_params(features=features, where=condition), effect_data).pnl
        for features in space["features"]
        for condition in space["where"]
    ]
    assert compute_pnls(ridge, effect_data, space) == approx(expected_pnls)


def test_reload_preserves_truncation(null_data):
    truncated_data = null_data.until(make_day(-100))
    space = {"data.categories": ["sports", "politics"]}
    result = sweep(strategies.get("momentum"), truncated_data, space)
    assert result.fills["filled_at"].max() <= make_day(-100)
    assert explore(truncated_data).get_exhibits()
