"""Changes to an indicator's parameters, through strategies, sweeps and reruns."""

import polars as pl
import pytest

from oddsmith import OddsmithError, strategies
from oddsmith import indicators as ind
from oddsmith.backtest import ModelStrategy, run
from oddsmith.indicators.base import as_indicator
from oddsmith.indicators.compiled.compiler import Program
from oddsmith.research import rerun, sweep
from tests.indicators.helpers import assert_same_values


@pytest.mark.parametrize(
    "make_feature",
    [
        ind.momentum,
        lambda window: ind.rank(ind.momentum(window)).alias("named"),
        lambda window: ind.momentum(window) * ind.price() > 0.01,
        lambda window: pl.when(ind.rsi(window) < 30).then(1).otherwise(ind.price().shift()),
    ],
)
def test_with_params_changes_nested_window(null_data, make_feature):
    strategy = ModelStrategy(features=[ind.age(), make_feature("3d")])
    modified = strategy.with_params({"features.1.window": "7d"}).features[1]
    assert_same_values(modified, make_feature("7d"), null_data)
    assert modified.name == as_indicator(make_feature("7d")).name


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("features.0.window", r"write 0\.window \(now 3d\) or 1\.window"),
        ("features.0.span", "Unknown parameter"),
        ("features.1.window", "count from 0: 0 for momentum"),
    ],
)
def test_with_params_rejects_ambiguous_or_unknown_key(key, message):
    strategy = ModelStrategy(features=[ind.momentum("3d") / ind.volatility("7d")])
    with pytest.raises(OddsmithError, match=message):
        strategy.with_params({key: "5d"})


def test_with_params_sets_feature_text_and_its_window_together():
    changes = {"features.0": "momentum(3d)/volatility(7d)", "features.0.1.window": "9d"}
    modified = strategies.get("ridge").with_params(changes)
    assert modified.features[0].name == "momentum(3d) / volatility(9d)"


def test_sweep_computes_each_feature_once_and_matches_single_runs(effect_data, monkeypatch):
    strategy = ModelStrategy(features=[ind.momentum("3d"), ind.rsi("7d")], model="ols")
    windows = ["2d", "3d", "5d"]
    computed_names = []
    original_add_output = Program.add_output

    def record_output(program, node):
        is_full_data = program.data.universe().height == effect_data.bars.height
        if is_full_data and node.indicator.name.startswith(("momentum", "rsi")):
            computed_names.append(node.indicator.name)
        return original_add_output(program, node)

    monkeypatch.setattr(Program, "add_output", record_output)
    trials = sweep(strategy, effect_data, {"features.0.window": windows}).trials
    assert sorted(computed_names) == ["momentum(2d)", "momentum(3d)", "momentum(5d)", "rsi(7d)"]
    expected_pnls = [
        run(strategy.with_params({"features.0.window": window}), effect_data).pnl
        for window in windows
    ]
    assert trials["pnl"].to_list() == expected_pnls


def test_rerun_restores_modified_indicators_and_universe_rules(effect_data, tmp_path):
    changes = {"features.0.window": "5d", "features.1": "slope(4d)", "universe.old": "age > 3"}
    result = run(strategies.get("ridge").with_params(changes), effect_data)
    result.save(tmp_path)
    assert rerun(tmp_path).pnl == result.pnl
