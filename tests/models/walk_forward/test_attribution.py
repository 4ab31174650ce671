import numpy as np
import polars as pl
from pytest import approx
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LinearRegression

from oddsmith.indicators import age, log_odds, sma_gap
from oddsmith.models import PriceChange, WalkForward, dataset, feature_importance, forecast


def test_importance_matches_sklearn_permutation_importance(effect_data):
    features = [sma_gap("10d"), age(), log_odds()]
    target = PriceChange()
    schedule = WalkForward(min_train="365d", refit_every="9999d")
    forecasts = forecast(features, target, LinearRegression(), effect_data, walk_forward=schedule)
    importance = forecasts.importance()
    built_in = feature_importance(features, target, "ols", effect_data, walk_forward=schedule)
    assert built_in["importance"].to_list() == approx(importance["importance"].to_list())

    table = dataset(features, target, effect_data)
    names = [feature.name for feature in features]
    refit_time = forecasts.refits["time"][0]
    train = table.filter(pl.col("known_at") <= refit_time)
    test = table.filter(pl.col("time") >= refit_time).drop_nulls("label")
    reference = LinearRegression().fit(train[names].to_numpy(), train["label"])
    y_test = test["label"].to_numpy()
    mse_increase = permutation_importance(
        reference, test[names].to_numpy(), y_test, scoring="neg_mean_squared_error", random_state=0
    ).importances_mean
    expected = dict(zip(names, mse_increase / np.mean(y_test**2), strict=True))
    assert dict(importance.rows()) == approx(expected, rel=0.25, abs=0.003)
    assert importance["feature"][0] == "sma_gap(10d)"
