from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from pytest import approx
from scipy.optimize import minimize
from scipy.special import expit, logit
from sklearn import linear_model
from sklearn.base import BaseEstimator, RegressorMixin

from oddsmith import OddsmithError
from oddsmith.data_loaders import load
from oddsmith.indicators import age, log_odds, momentum, order_flow, price, rsi, time_to_end
from oddsmith.models import (
    OLS,
    Direction,
    ElasticNet,
    Lasso,
    Logistic,
    Outcome,
    PriceChange,
    Ridge,
    WalkForward,
    dataset,
    forecast,
)
from tests.helpers import build_market_data, make_day, make_market
from tests.models.helpers import make_reference_pipeline

FEATURES = [momentum("1d"), momentum("7d"), rsi("7d"), log_odds(), time_to_end()]
FEATURE_NAMES = [feature.name for feature in FEATURES]


def forecast_with_sklearn(model, table, refit_time, end_time, window=None, clip_features=False):
    """Fit `model` on the labels in `table` known at `refit_time`, and predict until `end_time`.

    Returns:
        The predictions and their rows of `table`.
    """
    train = table.filter(pl.col("known_at") <= refit_time)
    if window:
        train = train.filter(pl.col("known_at") > refit_time - window)
    test = table.filter(pl.col("time").is_between(refit_time, end_time, closed="left"))
    test = test.sort("market_id", "time")
    x_train = train[FEATURE_NAMES]
    pipeline = make_reference_pipeline(model).fit(x_train.to_numpy(), train["label"].to_numpy())
    x_test = test[FEATURE_NAMES].to_numpy()
    if clip_features:
        x_test = x_test.clip(x_train.min().to_numpy(), x_train.max().to_numpy())
    return pipeline.predict(x_test), test


@pytest.mark.parametrize("window_days", [None, 100])
@pytest.mark.parametrize(
    ("model", "make_reference"),
    [
        (Ridge(), linear_model.Ridge),
        (Lasso(), lambda alpha: linear_model.Lasso(alpha, tol=1e-12, max_iter=10**5)),
        (ElasticNet(), lambda alpha: linear_model.ElasticNet(alpha, tol=1e-12, max_iter=10**5)),
    ],
)
def test_incremental_refits_match_sklearn(effect_data, model, make_reference, window_days):
    schedule = WalkForward(refit_every="90d", window=window_days and f"{window_days}d")
    window = window_days and timedelta(days=window_days)
    result = forecast(FEATURES, PriceChange("5d"), model, effect_data, walk_forward=schedule)
    table = dataset(FEATURES, PriceChange("5d"), effect_data)
    for refit_time, alpha in result.refits.select("time", "alpha").rows():
        end_time = refit_time + timedelta(days=90)
        predictions, _ = forecast_with_sklearn(
            make_reference(alpha), table, refit_time, end_time, window, clip_features=True
        )
        actual = result.table.filter(pl.col("time").is_between(refit_time, end_time, closed="left"))
        expected = predictions.clip(-actual["price"], 1 - actual["price"])
        assert actual["forecast"].to_numpy() == approx(expected, abs=1e-9)
    assert result.coefficients["coefficient"].abs().max() > 0.001


def test_refit_selects_alpha_with_lowest_out_of_sample_loss(effect_data):
    alphas = [3e3, 1e3, 7e2, 5e2, 3e2, 1e2]
    target = PriceChange("5d")
    schedule = WalkForward(min_train="101d", refit_every="150d")
    result = forecast(FEATURES, target, Ridge(alphas), effect_data, walk_forward=schedule)
    table = dataset(FEATURES, target, effect_data)
    warm_up_times = [table["time"].min() + timedelta(days=20 * index) for index in range(1, 5)]
    fit_times = warm_up_times + result.refits["time"].to_list()
    for refit_time, selected_alpha in result.refits.select("time", "alpha").rows():
        losses = np.zeros(len(alphas))
        end_times = [time for time in fit_times[1:] if time <= refit_time]
        for fit_time, end_time in zip(fit_times, end_times, strict=False):
            if (table["known_at"] <= fit_time).sum() < (table["known_at"] <= refit_time).sum() / 6:
                continue
            for index, alpha in enumerate(alphas):
                reference = linear_model.Ridge(alpha)
                predictions, test = forecast_with_sklearn(reference, table, fit_time, end_time)
                squared_errors = (test["label"] - predictions) ** 2
                losses[index] += squared_errors.filter(test["known_at"] <= refit_time).sum()
        assert selected_alpha == alphas[losses.argmin()]
    assert result.refits["alpha"].n_unique() > 1


def test_logistic_refit_minimises_weighted_loss_with_market_offset(effect_data):
    features = [momentum("3d"), price()]
    result = forecast(features, Outcome(), Logistic(), effect_data)
    refit_time, alpha = result.refits.select("time", "alpha").row(8)
    table = dataset(features, Outcome(), effect_data)
    train = table.filter(pl.col("known_at") <= refit_time)
    test = table.filter(time=refit_time).sort("market_id")
    weight = train["weight"].to_numpy()
    y_train = train["label"].to_numpy()
    x_train = np.ma.masked_invalid(train[:, 3:5].to_numpy())
    mean = np.ma.average(x_train, axis=0, weights=weight).data
    std = np.average((x_train - mean).filled(0) ** 2, axis=0, weights=weight) ** 0.5

    def compute_log_odds(rows, coef):
        standardised = np.nan_to_num((rows[:, 3:5].to_numpy() - mean) / std)
        offset = logit(rows["price"].to_numpy().clip(1e-9, 1 - 1e-9))
        return offset + standardised @ coef[:2] + coef[2]

    def compute_objective(coef):
        output = compute_log_odds(train, coef)
        loss = np.logaddexp(0, output) - y_train * output
        return np.average(loss, weights=weight) + alpha / 2 * coef @ coef

    expected_coef = minimize(compute_objective, np.zeros(3), tol=1e-12).x
    actual = result.table.filter(time=refit_time)["forecast"].to_numpy()
    assert actual == approx(expit(compute_log_odds(test, expected_coef)), abs=1e-5)
    assert np.abs(expected_coef).max() > 0.05


def test_class_weight_keeps_forecasts_near_market_price(null_data):
    model = Logistic(1, class_weight={"1": 9})
    table = forecast([log_odds()], Outcome(), model, null_data).table
    assert abs((table["forecast"] - table["price"]).mean()) < 0.02


def test_refit_trains_only_on_known_labels():
    training_labels = []

    class LabelRecorder(RegressorMixin, BaseEstimator):
        def fit(self, x, y):
            training_labels.append(np.array(y))
            self.fitted_ = True
            return self

        def predict(self, x):
            return np.zeros(len(x))

    rising_closes = [0.001 * (index + 1) ** 1.3 for index in range(149)]
    data = build_market_data(
        make_market("early", [0.25] * 50, payout=0),
        make_market("late", rising_closes, payout=1, resolves=150),
    )
    schedule = WalkForward(min_train="100d", refit_every="100d")
    forecast([price()], Outcome(), LabelRecorder(), data, walk_forward=schedule)
    forecast([price()], PriceChange("5d"), LabelRecorder(), data, walk_forward=schedule)
    outcomes, price_changes = training_labels
    assert outcomes.tolist() == [-0.25] * 50
    # Bar 99 is known on day 100.
    assert price_changes.max() == approx(rising_closes[99] - rising_closes[94])


@pytest.mark.parametrize(
    "schedule", [WalkForward(), WalkForward(window="90d", winsorise=0.05, interactions=True)]
)
@pytest.mark.parametrize("where", [None, pl.col("time") > make_day(0)])
def test_forecasts_are_unchanged_by_truncating_later_data(effect_data, schedule, where):
    cutoff = make_day(200)
    full, truncated = (
        forecast(FEATURES, PriceChange(), Lasso(), data, walk_forward=schedule, where=where).table
        for data in (effect_data, effect_data.until(cutoff))
    )
    expected = full.filter(pl.col("time") <= cutoff)["forecast"].to_list()
    assert truncated["forecast"].to_list() == approx(expected)


def test_direction_benchmark_absorbs_predictability_from_price(null_data):
    scores = forecast([price()], Direction("5d"), Logistic(), null_data).scores
    assert scores.r2_os_vs_mean > 0.08
    assert abs(scores.r2_os) < 0.01


def test_bid_ask_bounce_is_predictable_only_close_to_close():
    data = load(n_markets=200, days=300, markets="walk", bounce=0.05, freq="hourly")
    r2_from_fill, r2_from_close = (
        forecast([momentum("1h")], PriceChange("1h", start=start), Ridge(), data).r2_os
        for start in ("fill", "close")
    )
    assert r2_from_fill < 0.002
    assert r2_from_close > 0.03


def test_forecast_imputes_missing_values_and_excludes_unavailable_features():
    data = build_market_data(make_market("a", list(np.linspace(0.1, 0.9, 100))))
    features = [momentum("9d"), order_flow(), time_to_end()]
    schedule = WalkForward(min_train="50d")
    result = forecast(features, PriceChange("1d"), Ridge(), data, walk_forward=schedule)
    assert result.table["time"].to_list() == [make_day(day) for day in range(50, 101)]
    assert result.features["imputed_share"].to_list() == [0.09, None, 1.0]


def test_where_filters_training_and_forecast_rows(null_data):
    unfiltered = forecast(FEATURES, PriceChange(), Ridge(), null_data)
    filtered = forecast(FEATURES, PriceChange(), Ridge(), null_data, where=age() < 9)
    assert filtered.table.height < unfiltered.table.height / 2
    assert (filtered.refits["rows"] < unfiltered.refits["rows"]).all()


def test_forecast_raises_if_data_is_shorter_than_min_train():
    data = build_market_data(make_market("a", [0.4] * 10))
    schedule = WalkForward(min_train="20d")
    message = r"spans 10 days, and min_train is 20 days.\nHint: .* walk_forward.min_train=5d"
    with pytest.raises(OddsmithError, match=message):
        forecast([price()], PriceChange("1d"), Ridge(), data, walk_forward=schedule)


def test_single_class_refit_is_skipped_and_reported():
    data = build_market_data(make_market("a", [0.4] * 60 + list(np.linspace(0.4, 0.6, 60))))
    schedule = WalkForward(min_train="50d", refit_every="20d")
    refits = forecast([price()], Direction("1d"), Logistic(), data, walk_forward=schedule).refits
    assert refits["skipped"].to_list() == ["The training rows hold only one class.", *[None] * 3]


def test_identity_transformer_leaves_selected_alpha_unchanged(effect_data):
    signs = [momentum("1d").sign(), momentum("7d").sign(), log_odds().sign()]
    untransformed, winsorised = (
        forecast(signs, PriceChange(), Ridge(), effect_data, walk_forward=schedule).refits["alpha"]
        for schedule in (WalkForward(), WalkForward(winsorise=0.01))
    )
    assert winsorised.n_unique() > 1
    assert winsorised.to_list() == approx(untransformed.to_list())


def test_transformers_are_fitted_on_training_window_only(effect_data):
    features = [momentum(), log_odds()]
    schedule = WalkForward(winsorise=0.05, interactions=True)
    result = forecast(features, PriceChange(), OLS(), effect_data, walk_forward=schedule)
    table = dataset(features, PriceChange(), effect_data)
    refit_time = result.refits["time"][3]
    train = table.filter(pl.col("known_at") <= refit_time)
    test = table.filter(time=refit_time).sort("market_id")
    low, high = np.nanquantile(train[:, 3:5], [0.05, 0.95], axis=0)
    mean = np.nanmean(train[:, 3:5].to_numpy().clip(low, high), axis=0)

    def build_design(rows):
        x = rows[:, 3:5].to_numpy().clip(low, high)
        return np.column_stack([x, (x - mean).prod(axis=1)])

    reference = make_reference_pipeline(linear_model.LinearRegression())
    predictions = reference.fit(build_design(train), train["label"]).predict(build_design(test))
    actual = result.table.filter(time=refit_time)
    expected = predictions.clip(-actual["price"], 1 - actual["price"])
    assert actual["forecast"].to_numpy() == approx(expected)
    assert "momentum(3d) × log_odds" in result.coefficients["feature"]


def test_features_are_clipped_to_training_range(effect_data):
    feature = momentum("3d") * pl.when(pl.col("time") > make_day(200)).then(1e6).otherwise(1)
    schedule = WalkForward(refit_every="900d")
    result = forecast([feature], PriceChange(), OLS(), effect_data, walk_forward=schedule)
    assert (result.table["price"] + result.table["forecast"]).is_between(0, 1).all()
    table = dataset([feature], PriceChange(), effect_data)
    train = table.filter(pl.col("known_at") <= result.refits["time"][0]).drop_nulls()
    x_train = train[:, 3].to_numpy()
    expected_max = np.polyval(np.polyfit(x_train, train["label"].to_numpy(), 1), x_train.max())
    assert result.table["forecast"].max() == approx(expected_max, rel=0.05)
