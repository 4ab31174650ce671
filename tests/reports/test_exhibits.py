"""Captions agree with their exhibits, and regression tables with independent computations."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from sklearn.linear_model import LassoCV
from sklearn.model_selection import KFold, TimeSeriesSplit

from oddsmith import strategies
from oddsmith.backtest import Costs, ModelStrategy, run
from oddsmith.backtest.result import open_run
from oddsmith.data_loaders import load
from oddsmith.indicators import log_odds, momentum, order_flow, sma_gap
from oddsmith.models import PCR, Lasso, Outcome, PriceChange, PurgedKFold, dataset, welch_goyal
from oddsmith.models.walk_forward import labelled_rows
from oddsmith.reports.context import NotApplicableError, ReportContext
from oddsmith.results.labels import get_label
from tests.helpers import (
    NO_COSTS,
    build_market_data,
    load_complete_frames,
    make_liquid_market,
    make_scripted_rule,
    to_frames,
)

FEATURES = [sma_gap("7d"), log_odds(), momentum("3d")]
STRATEGY = ModelStrategy(features=FEATURES, model="lasso", name="main")


def get_exhibit(name, *results):
    return ReportContext(results).get_exhibit(name)[1]


def run_two_profitable_bets(**options):
    data = build_market_data(
        make_liquid_market("a", [0.5] * 40 + [0.52] * 60),
        make_liquid_market("b", [0.5] * 40 + [0.53] * 60),
    )
    return run(make_scripted_rule(a=[1], b=[1]), data, **options)


@pytest.fixture(scope="module")
def saved_result(effect_data, tmp_path_factory):
    return open_run(run(STRATEGY, effect_data).save(tmp_path_factory.mktemp("run")).parent)


def test_in_sample_regressions_match_statsmodels(saved_result, effect_data):
    table = dataset(FEATURES, PriceChange(), effect_data).drop_nulls("label")
    columns = (pl.col(feature.name).fill_null(strategy="mean") for feature in FEATURES)
    features = table.select(columns).to_numpy()
    features = (features - features.mean(axis=0)) / features.std(axis=0)
    labels = table["label"].to_numpy()
    covariance = {
        "cov_type": "cluster",
        "cov_kwds": {"groups": table["event_id"].rank("dense").to_numpy()},
    }
    joint_fit = sm.OLS(labels, sm.add_constant(features)).fit(**covariance)
    univariate_fit = sm.OLS(labels, sm.add_constant(features[:, 2])).fit(**covariance)
    actual = get_exhibit("in_sample_regressions", saved_result).data
    assert actual["Joint slope"].to_list() == pytest.approx(100 * joint_fit.params[1:], rel=1e-4)
    assert actual["Joint t"].to_list() == pytest.approx(joint_fit.tvalues[1:], rel=1e-3)
    assert actual.row(2)[:3] == (
        "Momentum (3 days)",
        pytest.approx(100 * univariate_fit.params[1], rel=1e-4),
        pytest.approx(univariate_fit.tvalues[1], rel=1e-3),
    )


def test_welch_goyal_table_of_saved_run_matches_its_data(saved_result, effect_data):
    expected = welch_goyal(FEATURES, PriceChange(), effect_data)["r2_os"].sort()
    actual = get_exhibit("welch_goyal", saved_result).data["R²_OS"].sort()
    assert actual.to_list() == pytest.approx(expected.to_list(), abs=1e-7)


def test_large_run_samples_markets_and_caption_reports_it(effect_data, monkeypatch):
    monkeypatch.setattr(labelled_rows, "MAX_STORED_VALUES", 30_000)
    result = run(STRATEGY, effect_data)
    assert 10_000 <= result.forecasts.sample.rows.height < 10_400
    assert "random sample" in get_exhibit("welch_goyal", result).caption


def test_validation_curve_describes_last_refit(saved_result):
    forecasts = saved_result.forecasts
    path = forecasts.tuning
    last_alpha = forecasts.refits["alpha"][-1]
    assert path.get_parameter_value("minimum") == last_alpha
    assert last_alpha <= path.get_parameter_value("one_error")
    actual = path.coefficients.filter(alpha=last_alpha)["coefficient"].to_list()
    expected = forecasts.coefficients["coefficient"].tail(3).to_list()
    assert actual == pytest.approx(expected, abs=1e-5)
    assert f"{last_alpha:.3g}" in get_exhibit("validation_curve", saved_result).caption


def test_coefficient_paths_caption_counts_nonzero_coefficients(saved_result):
    last_alpha = saved_result.forecasts.refits["alpha"][-1]
    nonzero_count = (saved_result.forecasts.coefficients["coefficient"].tail(3) != 0).sum()
    caption = get_exhibit("coefficient_paths", saved_result).caption
    assert f"λ is {last_alpha:.3g}, and {nonzero_count} of 3 coefficients" in caption


def test_key_metrics_use_initial_cash_as_denominator(saved_result):
    metrics = dict(ReportContext([saved_result]).get_key_metrics(1))
    assert metrics["Return on $100,000"] == f"{saved_result.pnl / 100_000:+.2%}"
    assert not any("capital" in label for label in metrics)


def test_outcome_model_hides_r2_against_mean_and_shows_price_offset(null_data):
    result = run(STRATEGY.with_params(model="logistic", target=Outcome()), null_data)
    assert result.summary["r2_os_vs_mean"] > 0.2
    assert "mean" not in str(result)
    assert not get_exhibit("out_of_sample_r2", result).data["Rows"].str.contains("mean").any()
    equation = ReportContext([result]).get_equation("model", 1)
    assert r"(y_{i,t}, \operatorname{logit} p_{i,t} + \beta_0 +" in equation


def test_runs_compared_names_differences_and_uses_one_correction(effect_data):
    strategy = strategies.get("momentum").with_params(name="main")
    results = [
        run(strategy.with_params(window=window), effect_data) for window in ("3d", "7d", "14d")
    ]
    data = get_exhibit("runs_compared", *results).data
    assert data["Run"].to_list() == ["main", "main, with window 7d", "main, with window 14d"]
    assert data.sort("Raw p")["Adjusted p"].is_sorted()
    assert (data["Adjusted p"] >= data["Raw p"]).all()


def test_captions_handle_run_with_two_bets():
    result = run_two_profitable_bets(costs=NO_COSTS)
    assert get_exhibit("largest_gains_and_losses", result).title == "Largest gains"
    assert get_exhibit("pnl_by_month", result).caption.startswith("1 of the 1 month")
    assert result.summary["pnl_p"] is None
    assert result.summary["intervals"]["pnl"] is None
    assert (
        dict(ReportContext([result]).get_key_metrics(1))["Test of P&L > 0"] == "insufficient data"
    )


@pytest.mark.parametrize(
    ("costs", "expected"),
    [
        (Costs(half_spread=0, fees=0.2), "Fees exceeded"),
        (Costs(half_spread=0.05), "The spread exceeded"),
    ],
)
def test_cost_attribution_caption_names_cost_that_removed_profit(costs, expected):
    figure = get_exhibit("cost_ladder", run_two_profitable_bets(costs=costs))
    assert figure.caption.startswith(expected)
    assert figure.data["step"][1] == get_label("at the price obtainable")


def test_indicator_table_excludes_unused_indicators():
    bars, markets = to_frames(load(n_markets=200))
    data = load_complete_frames(bars.select("market_id", "stamp", "close"), markets)
    result = run(STRATEGY.with_params(features=[*FEATURES, order_flow()]), data)
    table = get_exhibit("indicators", result)
    assert table.data.height == 3
    assert "uses 3 indicators" in table.caption


def test_baseline_figure_matches_baseline_table(saved_result):
    final_pnl = get_exhibit("pnl_against_the_baselines", saved_result).data.group_by("bet").last()
    baselines = get_exhibit("naive_baselines", saved_result).data
    table = baselines.join(final_pnl, left_on="Baseline", right_on="bet")
    assert table.height == 3
    assert np.allclose(table["Scaled P&L ($)"], table["pnl"])


@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (Lasso(), "a full path"),
        (Lasso(alpha=[0.1, 0.01]), "a full path"),
        (Lasso(cv=PurgedKFold(3)), "are purged"),
        (LassoCV(cv=KFold(3)), "are purged"),
        (Lasso(cv=KFold(3)), "No rows were purged"),
        (LassoCV(cv=TimeSeriesSplit(3)), "No rows were purged"),
    ],
)
def test_validation_text_describes_splitter(model, expected):
    result = run(STRATEGY.with_params(model=model), load("simulated", n_markets=100))
    assert expected in ReportContext([result]).get_text("validation")


def test_validation_text_does_not_apply_to_fixed_alpha():
    result = run(STRATEGY.with_params(model=Lasso(alpha=0.01)), load("simulated", n_markets=100))
    with pytest.raises(NotApplicableError):
        ReportContext([result]).get_value("validation", 1)


def test_validation_curve_of_pcr_counts_components():
    result = run(STRATEGY.with_params(model=PCR()), load("simulated", n_markets=100))
    assert "the number of components" in get_exhibit("validation_curve", result).caption
