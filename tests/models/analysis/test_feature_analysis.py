import numpy as np
import polars as pl
import statsmodels.api as sm
from pytest import approx

from oddsmith.indicators import age, log_odds, momentum
from oddsmith.models import (
    OLS,
    PriceChange,
    Ridge,
    dataset,
    forecast,
    leave_each_out,
    welch_goyal,
    welch_goyal_series,
)

FEATURES = [momentum("3d"), log_odds(), age()]


def test_welch_goyal_matches_individual_forecasts_and_statsmodels(effect_data):
    table = welch_goyal(FEATURES, PriceChange(), effect_data)
    univariate = [forecast([feature], PriceChange(), OLS(), effect_data) for feature in FEATURES]
    kitchen_sink = forecast(FEATURES, PriceChange(), OLS(), effect_data)
    mean_forecast = pl.Series(np.mean([result.table["forecast"] for result in univariate], axis=0))
    actual = univariate[0].table["actual"]
    combination_r2 = 1 - ((actual - mean_forecast) ** 2).sum() / (actual**2).sum()
    expected_r2 = [*(result.r2_os for result in univariate), kitchen_sink.r2_os, combination_r2]
    assert table["r2_os"].to_list() == approx(expected_r2)

    rows = dataset(FEATURES, PriceChange(), effect_data).drop_nulls("label")
    clusters = rows["event_id"].rank("dense").to_numpy().astype(int)
    reference = sm.OLS(rows["label"].to_numpy(), sm.add_constant(rows["log_odds"].to_numpy()))
    expected_t = reference.fit(cov_type="cluster", cov_kwds={"groups": clusters}).tvalues[1]
    assert table["in_sample_t"][1] == approx(expected_t, rel=0.01)
    assert table["holm_p"].min() == approx(5 * table["clark_west_p"].min())
    assert table["holm_p"][0] < 0.05 < table["holm_p"][2]


def test_welch_goyal_series_lags_predictors_by_default():
    y = np.random.default_rng(0).normal(size=200)
    table = pl.DataFrame({"y": y, "copy_of_y": y})
    assert welch_goyal_series(table, "y", ["copy_of_y"])["r2_os"][0] < 0.02
    assert welch_goyal_series(table, "y", ["copy_of_y"], lag=0)["r2_os"][0] == approx(1)


def test_leave_each_out_ranks_injected_effect_first(effect_data):
    table = leave_each_out(FEATURES, PriceChange(), Ridge(), effect_data)
    assert table["feature"][0] == "momentum(3d)"
    expected_r2 = forecast(FEATURES[1:], PriceChange(), Ridge(), effect_data).r2_os
    assert table["r2_os"][0] == approx(expected_r2)
