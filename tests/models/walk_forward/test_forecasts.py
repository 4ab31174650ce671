import numpy as np
import polars as pl
import pytest
from pytest import approx
from sklearn.metrics import mean_squared_error

from oddsmith import strategies
from oddsmith.backtest import Costs, run
from oddsmith.indicators import age, log_odds, momentum, rsi, time_to_end
from oddsmith.models import Logistic, Outcome, PriceChange, Ridge, dataset, forecast


def test_scores_match_definitions(effect_data):
    features = [momentum("1d"), momentum("7d"), rsi("7d"), log_odds(), time_to_end()]
    result = forecast(features, Outcome(), Logistic(), effect_data)
    labelled = result.table.drop_nulls("actual")
    model_mse, market_mse, prevailing_mean_mse = (
        mean_squared_error(labelled["actual"], labelled[column], sample_weight=labelled["weight"])
        for column in ("forecast", "price", "prevailing_mean")
    )
    assert result.r2_os == approx(1 - model_mse / market_mse)
    assert result.scores.r2_os_vs_mean == approx(1 - model_mse / prevailing_mean_mse)
    time, prevailing_mean = labelled.select("time", "prevailing_mean").row(500)
    history = dataset(features, Outcome(), effect_data).filter(pl.col("known_at") <= time)
    assert prevailing_mean == approx(np.average(history["label"], weights=history["weight"]))
    expected_gain = (market_mse - model_mse) * labelled["weight"].sum()
    assert result.compute_squared_error_gain()["gain"][-1] == approx(expected_gain)


def test_r2_by_matches_r2_of_group_rows(effect_data):
    result = forecast([momentum("3d"), log_odds(), age()], PriceChange(), Ridge(), effect_data)
    labelled = result.table.drop_nulls("actual")
    for group in ("category", "price", "time_to_end", "year"):
        assert result.r2_by(group)["forecasts"].sum() == labelled.height
    longshots = labelled.filter(pl.col("price") < 0.1)
    model_sse = ((longshots["actual"] - longshots["forecast"]) ** 2).sum()
    expected_r2 = 1 - model_sse / (longshots["actual"] ** 2).sum()
    assert result.r2_by("price").row(0) == ("0–0.1", longshots.height, approx(expected_r2))
    expected_mse = ((labelled["actual"] - labelled["forecast"]) ** 2).mean()
    assert result.metrics()["mse"] == approx(expected_mse)


@pytest.mark.parametrize(
    ("target", "model"), [(PriceChange(), Ridge(1)), (Outcome(), Logistic(0.01))]
)
def test_effects_reports_marginal_effect_and_cost_in_cents(effect_data, target, model):
    strategy = strategies.get("elastic_net").with_params(
        features=[momentum()], target=target, model=model
    )
    result = run(strategy, effect_data, costs=Costs(half_spread=0.005))
    _, effect_cents, cost_cents = result.effects().row(0)
    coefficient = result.forecasts.coefficients["coefficient"][-1]
    expected_effect = coefficient
    if target == Outcome():  # The mean finite difference for a small step in log-odds.
        probability = result.forecasts.table["forecast"]
        shifted = probability / (probability + (1 - probability) * np.exp(-coefficient / 1000))
        expected_effect = 1000 * (shifted - probability).mean()
    assert effect_cents == approx(100 * expected_effect, rel=0.01)
    assert cost_cents == approx(0.5 if target == Outcome() else 1)
