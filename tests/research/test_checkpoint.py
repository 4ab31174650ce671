"""A resumed sweep equals a fresh one, by whichever route a trial reads its values."""

from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest
from sklearn.model_selection import KFold

from oddsmith import OddsmithError, find_project, strategies
from oddsmith.backtest import Costs, RuleStrategy, run
from oddsmith.backtest.execution import Backtest
from oddsmith.data_loaders import BarColumn
from oddsmith.indicators import indicator, momentum, outside
from oddsmith.models import Ridge
from oddsmith.research import sweep
from oddsmith.research.checkpoint import Checkpoint
from oddsmith.research.trial import Trial, hash_columns
from tests.research import table_routes as routes
from tests.research.table_routes import SINGLE_TRIAL, SPACE, compute_pnls, write_table

DATA = routes.load_data()
MOMENTUM = strategies.get("momentum")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table(1)


@pytest.fixture
def trial_runs(monkeypatch):
    """The trials that have been run, and not resumed."""
    trials = []
    original_run = Trial.run

    def run_trial(trial, *arguments, **options):
        trials.append(trial)
        return original_run(trial, *arguments, **options)

    monkeypatch.setattr(Trial, "run", run_trial)
    return trials


def create_trial(strategy, data=DATA, costs=None):
    return Trial.from_backtest(Backtest.prepare(strategy, data, costs, {}, find_project()))


@pytest.mark.parametrize("route", routes.ROUTES)
def test_checkpoint_depends_on_table_values(route, trial_runs):
    create_strategy = routes.ROUTES[route]
    original = compute_pnls(create_strategy(), DATA, SINGLE_TRIAL, out="out", workers=1)
    write_table(-1)
    resumed = compute_pnls(create_strategy(), DATA, SINGLE_TRIAL, out="out", workers=1)
    assert resumed == compute_pnls(create_strategy(), DATA, SINGLE_TRIAL, workers=1)
    assert resumed != original

    trial_runs.clear()
    assert compute_pnls(create_strategy(), DATA, SINGLE_TRIAL, out="out", workers=1) == resumed
    assert len(trial_runs) == (0 if route in routes.TRACKED_ROUTES else 1)


def test_sweep_reports_edited_table_in_project_universe():
    routes.create_polls_indicator()
    Path("pyproject.toml").write_text('[tool.oddsmith.universe]\npolls = "lazy_polls() > 0"\n')
    original_pnls = compute_pnls(MOMENTUM, DATA, out="out")
    write_table(-1)
    resumed = sweep(MOMENTUM, DATA, SPACE, out="out")
    expected = [run(MOMENTUM, DATA, stake=stake).pnl for stake in SPACE["run.stake"]]
    assert resumed.trials["pnl"].to_list() == pytest.approx(expected)
    assert resumed.pnl not in original_pnls


def test_checkpoint_reruns_only_swept_values_that_changed(trial_runs):
    def create_space():
        return {"rule": [momentum("3d").sign(), routes.read_polls()]}

    compute_pnls(RuleStrategy(), DATA, create_space(), out="out")
    write_table(-1)
    trial_runs.clear()
    resumed = compute_pnls(RuleStrategy(), DATA, create_space(), out="out")
    assert [trial.backtest.strategy.rule.name for trial in trial_runs] == ["x"]
    assert resumed == compute_pnls(RuleStrategy(), DATA, create_space())


@pytest.mark.parametrize(
    "route", ["position_direct_read", "indicator_function_direct_read", "callback"]
)
@pytest.mark.parametrize("final_value", [1, -1])
def test_checkpoint_ignores_edit_during_sweep(route, final_value, monkeypatch):
    create_strategy = routes.ROUTES[route]
    original = compute_pnls(create_strategy(), DATA, workers=1)
    with monkeypatch.context() as patch:
        patch.setattr("oddsmith.research.result_collector.record_trial", lambda *_: write_table(-1))
        assert compute_pnls(create_strategy(), DATA, out="out", workers=1) == original
    write_table(final_value)
    resumed = compute_pnls(create_strategy(), DATA, out="out", workers=1)
    assert resumed == compute_pnls(create_strategy(), DATA, workers=1)


def test_sweep_raises_if_best_trial_is_not_repeatable(monkeypatch):
    monkeypatch.setattr(
        "oddsmith.research.result_collector.record_trial", lambda *_: write_table(-1)
    )
    with pytest.raises(OddsmithError, match="when the client repeated it"):
        sweep(routes.DirectReadCallback(), DATA, SINGLE_TRIAL, workers=1)


def test_input_hash_is_dropped_if_values_change_during_trial(monkeypatch):
    @indicator
    def edge_size():
        return pl.col("edge").sqrt() * (9 + routes.read_last_value())

    original_execute = Backtest.execute
    monkeypatch.setattr(Backtest, "execute", lambda x: write_table(-1) or original_execute(x))
    compute_pnls(routes.create_model(sizing=edge_size()), DATA, SINGLE_TRIAL, out="out")
    assert not list(Path("out").glob(".finished/*.json"))


def test_checkpoint_depends_on_library_versions(trial_runs, monkeypatch):
    compute_pnls(MOMENTUM, DATA, out="out")
    monkeypatch.setattr("oddsmith._core.versions.version", lambda name: "99")
    compute_pnls(MOMENTUM, DATA, out="out")
    assert len(trial_runs) == 4


def test_checkpoint_ignores_corrupt_entry(trial_runs):
    expected = compute_pnls(MOMENTUM, DATA, out="out")
    next(Path("out").glob(".finished/*.json")).write_text('{"record": {')
    assert compute_pnls(MOMENTUM, DATA, out="out") == expected
    assert len(trial_runs) == 3


@pytest.mark.parametrize(
    "changes",
    [
        {"resolutions": DATA.resolutions.with_columns(payout=1 - pl.col("payout"))},
        {"legs": DATA.legs.with_columns(pl.col("listed_at") + pl.duration(days=1))},
        {"membership": DATA.membership.with_columns(~pl.col("held_out"))},
        {"bars": DATA.bars.with_columns(score=1.0)},
        {"extra_columns": {"score": BarColumn("sum")}},
    ],
    ids=lambda changes: next(iter(changes)),
)
def test_checkpoint_depends_on_data_fields(changes):
    checkpoint = Checkpoint("out")
    checkpoint.save_crash_count(create_trial(MOMENTUM), 1)
    assert checkpoint.load_crash_count(create_trial(MOMENTUM, replace(DATA))) == 1
    assert checkpoint.load_crash_count(create_trial(MOMENTUM, replace(DATA, **changes))) == 0


@pytest.mark.parametrize("name", strategies.names())
def test_built_in_strategy_has_only_tracked_inputs(name):
    trial = create_trial(strategies.get(name))
    assert not trial.has_untracked_inputs
    assert not trial.calls_user_functions


def test_user_code_in_settings_is_untracked():
    class UserCosts(Costs):
        def get_bar_costs(self, data):
            return super().get_bar_costs(data)

    class UserRidge(Ridge):
        pass

    assert create_trial(MOMENTUM, costs=UserCosts()).has_untracked_inputs
    assert create_trial(routes.create_model(model=UserRidge())).has_untracked_inputs
    assert create_trial(routes.create_model(model=Ridge(cv=KFold(3)))).has_untracked_inputs


@pytest.mark.parametrize(
    "sizing",
    [
        pl.col("edge").map_batches(abs, pl.Float64),
        pl.col("edge").map_elements(abs, pl.Float64),
        pl.col("edge").rolling_map(sum, 1),
        pl.fold(pl.lit(0.0), max, ["edge"]),
        pl.reduce(max, ["edge", "price"]),
    ],
    ids=["map_batches", "map_elements", "rolling_map", "fold", "reduce"],
)
def test_python_function_of_signals_is_untracked(sizing):
    assert create_trial(routes.create_model(sizing=sizing)).has_untracked_inputs


def test_hash_columns_depends_on_order_and_not_on_chunks():
    values = pl.Series([1.0, None, 3.0])
    assert hash_columns([values]) == hash_columns([pl.concat([values[:1], values[1:]])])
    assert hash_columns([values]) != hash_columns([values.reverse()])
    assert hash_columns([values]) != hash_columns([values.fill_null(0)])


def test_outside_shares_indicator_only_between_equal_tables():
    first = routes.read_polls()
    assert routes.read_polls() is first
    assert outside(routes.TABLE, "x", published="at", max_age="3d") is not first
    write_table(-1)
    assert routes.read_polls() is not first
