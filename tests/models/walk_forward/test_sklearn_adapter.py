from typing import ClassVar

import numpy as np
import polars as pl
import pytest
from pytest import approx
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LassoCV, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from oddsmith import models
from oddsmith.indicators import age, log_odds, momentum, rsi, sma_gap, time_to_end
from oddsmith.models import (
    Logistic,
    Outcome,
    PriceChange,
    PurgedKFold,
    WalkForward,
    Winsoriser,
    forecast,
)

FEATURES = [momentum("1d"), momentum("7d"), rsi("7d"), log_odds(), time_to_end()]
ALPHA_GRID = {"alpha": [1.0, 1e9]}


def test_sklearn_ridge_matches_built_in_ridge(null_data):
    target = Outcome(weight="constant")
    expected = forecast(FEATURES, target, models.Ridge(50), null_data)
    actual = forecast(FEATURES, target, Ridge(50), null_data)
    assert actual.table["forecast"].to_numpy() == approx(
        expected.table["forecast"].to_numpy(), abs=1e-9
    )
    assert actual.coefficients["coefficient"].to_list() == approx(
        expected.coefficients["coefficient"].to_list()
    )


def test_pipeline_gets_named_columns_and_fixed_seed(null_data):
    selector = make_column_transformer(("passthrough", ["log_odds", "market_log_odds"]))
    model = make_pipeline(selector, RandomForestClassifier(3, max_depth=3))
    first_run = forecast(FEATURES, Outcome(), model, null_data)
    second_run = forecast(FEATURES, Outcome(), model, null_data)
    assert first_run.table.equals(second_run.table)
    assert first_run.r2_os < 0 < first_run.scores.r2_os_vs_mean


def test_pipeline_ending_in_logistic_keeps_market_offset(effect_data):
    schedule = WalkForward(refit_every="120d")
    estimator_r2, pipeline_r2 = (
        forecast([momentum("3d")], Outcome(), model, effect_data, walk_forward=schedule).r2_os
        for model in (Logistic(0.01), make_pipeline(Winsoriser(), Logistic(0.01)))
    )
    assert pipeline_r2 == approx(estimator_r2, abs=0.003)
    assert pipeline_r2 > 0


@pytest.mark.parametrize(
    ("model", "target", "parameter"),
    [
        (GridSearchCV(Ridge(), ALPHA_GRID), PriceChange(), "alpha"),
        (GridSearchCV(Ridge(), ALPHA_GRID, cv=PurgedKFold(3)), PriceChange(), "alpha"),
        (RandomizedSearchCV(Ridge(), ALPHA_GRID, n_iter=2, cv="forward"), PriceChange(), "alpha"),
        (make_pipeline(StandardScaler(), GridSearchCV(Ridge(), ALPHA_GRID)), Outcome(), "alpha"),
        (
            GridSearchCV(make_pipeline(Ridge()), {"ridge__alpha": [1, 1e9]}),
            Outcome(),
            "ridge__alpha",
        ),
        (GridSearchCV(LogisticRegression(), {"C": [1e-6, 1]}), Outcome(), "C"),
        (LassoCV(alphas=5), PriceChange(), "alpha"),
    ],
)
def test_search_is_tuned_in_each_refit(effect_data, model, target, parameter):
    features = [sma_gap("10d"), age(), log_odds()]
    schedule = WalkForward(refit_every="300d")
    forecasts = forecast(features, target, model, effect_data, walk_forward=schedule)
    assert forecasts.r2_os > 0
    assert forecasts.refits[parameter].null_count() == 0


class GapRecorder(RegressorMixin, BaseEstimator):
    """Records the smallest gap between training and test rows. Its only feature is the bar's day."""

    gaps_in_days: ClassVar[list] = []

    def __init__(self, unused=0):
        self.unused = unused

    def fit(self, x, y):
        self.training_days_ = np.unique(np.asarray(x))
        return self

    def predict(self, x):
        test_days = np.unique(np.asarray(x))
        self.gaps_in_days.append(np.abs(test_days[:, None] - self.training_days_).min())
        return np.zeros(len(x))


def test_search_folds_are_purged_by_horizon(effect_data):
    pipeline = make_pipeline(FunctionTransformer(), GapRecorder())
    search = GridSearchCV(pipeline, {"gaprecorder__unused": [0]}, cv=4)
    day = pl.col("time").dt.epoch("d").alias("day")
    single_refit = WalkForward(refit_every="9999d")
    forecast([day], PriceChange("5d"), search, effect_data, walk_forward=single_refit)
    assert min(GapRecorder.gaps_in_days[:4]) >= 6
