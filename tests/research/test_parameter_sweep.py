import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pytest import approx

from oddsmith import OddsmithError, strategies
from oddsmith.backtest import Costs, RuleStrategy, RunSettings
from oddsmith.backtest.execution import Backtest
from oddsmith.indicators import evaluation, indicator, periods
from oddsmith.models.walk_forward import study
from oddsmith.research import Range, open_run, sweep

MOMENTUM = strategies.get("momentum")
RIDGE = strategies.get("ridge")
GRID = {"window": ["2d", "5d"], "threshold": [0.02, 0.05, 0.1]}


def record_calls(monkeypatch, owner, name):
    """Return a list that receives the positional arguments of each call of `owner.name`."""
    calls = []
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: calls.append(args) or original(*args))
    return calls


def test_sweep_trials_equal_separate_backtests(effect_data):
    space = {"model": ["ridge", "lasso"], "sizing.stakes": [1, 3], "costs.half_spread": [0, 0.01]}
    result = sweep(RIDGE, effect_data, space)
    for model, stakes, half_spread, pnl in result.trials.select(*space, "pnl").rows():
        strategy = RIDGE.with_params({"model": model, "sizing.stakes": stakes})
        backtest = Backtest(strategy, effect_data, Costs(half_spread=half_spread), RunSettings())
        assert pnl == approx(backtest.execute().ledger.get_total("pnl"))
    assert result.summary["sharpe"] == result.trials["sharpe"].max()
    assert 1 < result.summary["pnl_p_corrected"] / result.summary["pnl_p"] < 8
    assert result.summary["sweep"]["spa_p"] < 0.05
    assert "Deflated Sharpe" in str(result)


def test_sweep_computes_shared_features_and_forecasts_once(effect_data, monkeypatch):
    grid_calls = record_calls(monkeypatch, evaluation, "_on_grid")
    walk_forward_calls = record_calls(monkeypatch, study, "run_walk_forward")
    sweep(RIDGE, effect_data, {"sizing.stakes": range(1, 13), "model.alpha": [1, 1e4]})
    # The other calls are on a report's sample of the data.
    assert sum(data.bars is effect_data.bars for _, data, _ in grid_calls) == 1
    assert len(walk_forward_calls) == 2


def test_sweep_varies_data_settings(null_data):
    space = {"data.categories": ["sports", "tech"], "data.seed": [1, 2]}
    assert sweep(MOMENTUM, null_data, space).trials["n_fills"].n_unique() == 4


def test_random_search_is_seeded_and_within_bounds(null_data):
    space = {
        "threshold": Range(0.01, 0.1, log=True),
        "window": ["2d", "3d"],
        "run.stake": Range(1, 3),
    }
    table = sweep(MOMENTUM, null_data, space, random=12, seed=4).trials
    assert_frame_equal(table, sweep(MOMENTUM, null_data, space, random=12, seed=4).trials)
    assert table.height == 12
    assert table["threshold"].is_between(0.01, 0.1).all()
    assert set(table["run.stake"]) == {1, 2, 3}


def test_sweep_reports_failed_trials(null_data):
    result = sweep(MOMENTUM, null_data, {"window": ["2d", "36h"], "run.stake": [1, -1]})
    assert result.trials["error"].is_null().to_list() == [True, False, False, False]
    assert result.summary["sweep"]["failed"] == 3
    assert "36h" in str(result)


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"windw": ["2d"]}, "did you mean 'window'"),
        ({"threshold": range(200), "run.stake": range(200)}, "10,000 trials; got 40,000"),
        ({}, "at least one setting"),
        ({"window": "2d"}, "values of window must be .* got '2d'"),
        ({"window": []}, r"values of window must be .* got \[\]"),
        ({"threshold": Range(0.01, 0.1)}, "a range if random is set"),
    ],
)
def test_sweep_rejects_invalid_space(null_data, space, message):
    with pytest.raises(OddsmithError, match=message):
        sweep(MOMENTUM, null_data, space)


def test_sweep_resumes_after_interrupt(null_data, tmp_path, monkeypatch):
    expected = sweep(MOMENTUM, null_data, GRID)
    execute_calls = record_calls(monkeypatch, Backtest, "execute")

    def interrupt_after_four_trials(trial, project):
        if len(list(tmp_path.glob(".finished/*.json"))) == 4:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(
            "oddsmith.research.result_collector.record_trial", interrupt_after_four_trials
        )
        sweep(MOMENTUM, null_data, GRID, out=tmp_path, workers=1)
    execute_calls.clear()
    sweep(MOMENTUM, null_data, GRID, out=tmp_path, workers=1)
    assert len(execute_calls) == 2 + 1  # Two pending trials, then the evaluation of the best.
    assert_frame_equal(open_run(tmp_path).trials, expected.trials)


def test_sweep_reruns_trials_after_indicator_edit(null_data, tmp_path):
    def create_strategy(sign):
        @indicator
        def user_direction(window="2d"):
            return sign * pl.col("close").diff(periods(window)).sign()

        return RuleStrategy(user_direction())

    space = {"run.stake": [10, 20, 30]}
    sweep(create_strategy(1), null_data, space, out=tmp_path)
    assert_frame_equal(
        sweep(create_strategy(-1), null_data, space, out=tmp_path).trials,
        sweep(create_strategy(-1), null_data, space).trials,
    )


def test_sweep_of_callbacks_is_independent_of_worker_count(null_data):
    strategy = strategies.get("breakout")
    space = {"stop_loss": [0.02, 0.05], "window": ["3d", "7d"]}
    assert_frame_equal(
        sweep(strategy, null_data, space, workers=1).trials,
        sweep(strategy, null_data, space, workers=2).trials,
    )
