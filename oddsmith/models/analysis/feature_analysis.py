"""The out-of-sample predictive power of features, individually and jointly."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl

from oddsmith._core.errors import OddsmithError, require_columns
from oddsmith.data_loaders import MarketData
from oddsmith.models.analysis.regressions import fit_in_sample_regressions
from oddsmith.models.estimators.moments import Moments
from oddsmith.models.estimators.registry import resolve_estimator
from oddsmith.models.estimators.subset_selection import OLS
from oddsmith.models.targets.base import Target, TargetDescription
from oddsmith.models.walk_forward.labelled_rows import LabelledRows
from oddsmith.models.walk_forward.refit_loop import run_walk_forward
from oddsmith.models.walk_forward.schedule import WalkForward
from oddsmith.models.walk_forward.scores import score_forecasts
from oddsmith.models.walk_forward.study import Study
from oddsmith.stats.forecasts import r2_os, run_clark_west_test

# "Kitchen sink" is Welch and Goyal's term for the regression on all predictors.
KITCHEN_SINK = "kitchen sink"
MEAN_COMBINATION = "mean of the forecasts"
_WELCH_GOYAL_SCHEMA = {
    "predictor": pl.String,
    "in_sample_t": pl.Float64,
    "forecasts": pl.Int64,
    **dict.fromkeys(("r2_os", "clark_west_t", "clark_west_p"), pl.Float64),
}


def welch_goyal(
    features: Iterable[pl.Expr],
    target: Target,
    data: MarketData,
    *,
    walk_forward: WalkForward | None = None,
    where: pl.Expr | None = None,
) -> pl.DataFrame:
    """Compare the in-sample and out-of-sample performance of predictors (Welch and Goyal, 2008).

    It runs a walk-forward OLS on each feature alone and on all features together (the "kitchen
    sink"), and also scores the mean of the univariate forecasts.

    Args:
        features: The indicators to use as predictors.
        target: The quantity to forecast, such as `PriceChange("5d")`.
        data: The market data, from `load`.
        walk_forward: The refit schedule. None uses `WalkForward()`.
        where: A boolean expression. Only the bars on which it is true are used.

    Returns:
        One row for each `predictor`, with `in_sample_t` (clustered), the number of `forecasts`,
        `r2_os`, `clark_west_t`, `clark_west_p`, and `holm_p`, the p-value after Holm's correction
        for the number of rows.

    Examples:
        >>> from oddsmith.data_loaders import load
        >>> from oddsmith.indicators import age, momentum
        >>> from oddsmith.models import PriceChange
        >>> welch_goyal([age(), momentum("3d")], PriceChange(), load("simulated"))["predictor"].to_list()
        ['age', 'momentum(3d)', 'kitchen sink', 'mean of the forecasts']
    """
    study = Study(features, target, data, walk_forward, where)
    sample = study.extract_labelled_rows(np.arange(len(study.price)))
    return compute_welch_goyal_table(sample, target.describe(), study.schedule, study.refit_times)


def compute_welch_goyal_table(
    sample: LabelledRows, target: TargetDescription, schedule: WalkForward, refit_times: np.ndarray
) -> pl.DataFrame:
    """Compute the table of `welch_goyal` from a run's `sample`, `target`, `schedule` and `refit_times`."""
    panel = sample.to_panel(label_is_payout=target.label_is_payout)
    feature_names = [name for name in sample.features.columns if name not in target.controls]
    lower_bound = sample.rows["lowest"].to_numpy()
    upper_bound = sample.rows["highest"].to_numpy()

    def forecast_with_ols(names: list[str]) -> np.ndarray:
        subset = panel.select_features([*names, *target.controls])
        result = run_walk_forward(OLS(), subset, refit_times, schedule)
        return result.predictions.clip(lower_bound, upper_bound)

    univariate_forecasts = {name: forecast_with_ols([name]) for name in feature_names}
    combined_forecasts = {
        KITCHEN_SINK: forecast_with_ols(feature_names),
        MEAN_COMBINATION: np.mean(list(univariate_forecasts.values()), axis=0),
    }
    regressions = fit_in_sample_regressions(sample, target)
    in_sample_t = dict(regressions.select("feature", "t_alone").rows())
    clusters = np.zeros(panel.market.max() + 1, dtype=int)
    clusters[panel.market] = sample.rows["cluster"]
    table = sample.rows.with_columns(
        actual=pl.col("label").fill_nan(None), prevailing_mean="benchmark"
    )

    rows = []
    for name, forecast in (univariate_forecasts | combined_forecasts).items():
        has_forecast = ~np.isnan(forecast + table["benchmark"].to_numpy())
        is_scored = has_forecast & table["is_scored"].to_numpy()
        scored = table.with_columns(forecast=forecast).filter(is_scored)
        scores = score_forecasts(scored, clusters, label_is_payout=target.label_is_payout)
        test_result = scores.clark_west_t, scores.clark_west_p
        forecast_count = scored["actual"].count()
        rows.append((name, in_sample_t.get(name), forecast_count, scores.r2_os, *test_result))
    return _build_holm_table(rows)


def welch_goyal_series(
    table: pl.DataFrame,
    target: str,
    predictors: Sequence[str],
    *,
    lag: int = 1,
    min_train: int = 20,
) -> pl.DataFrame:
    """Compute the table of `welch_goyal` for a single time series.

    Each row is forecast by OLS on all earlier rows, and the benchmark is their mean. Each regression
    uses the rows in which its predictors and the target are not missing.

    Args:
        table: One row per period, oldest first.
        target: The name of the column to forecast.
        predictors: The names of the columns to use as predictors.
        lag: The number of rows by which the predictors are lagged. Use 0 only if they already are.
        min_train: The number of rows before the first forecast.

    Returns:
        The columns of `welch_goyal`. Standard errors are homoskedastic, not clustered.

    Examples:
        >>> import numpy as np
        >>> import polars as pl
        >>> x = np.random.default_rng(0).normal(size=200)
        >>> table = pl.DataFrame({"x": x, "y": np.roll(x, 1)})  # y is x lagged by one row.
        >>> round(welch_goyal_series(table, "y", ["x"])["r2_os"][0], 2)
        1.0
    """
    require_columns(table.columns, [target, *predictors], "The table")
    if lag < 0 or min_train < 3 or not predictors:
        raise OddsmithError(
            f"Cannot forecast with lag={lag}, min_train={min_train} and {len(predictors)} predictors.",
            "lag must be 0 or more, min_train at least 3, and predictors not empty.",
        )
    y = table[target].cast(pl.Float64).to_numpy()
    x = table.select(pl.col(predictors).cast(pl.Float64).shift(lag)).to_numpy()
    forecasts = {
        name: _forecast_expanding_window(x[:, [index]], y, min_train)
        for index, name in enumerate(predictors)
    }
    univariate_forecasts = np.ma.masked_invalid(list(forecasts.values()))
    if not univariate_forecasts.count():
        raise OddsmithError(
            f"No predictor has more than min_train={min_train} complete rows.", "lower min_train."
        )
    forecasts[KITCHEN_SINK] = _forecast_expanding_window(x, y, max(min_train, len(predictors) + 2))
    forecasts[MEAN_COMBINATION] = univariate_forecasts.mean(axis=0).filled(np.nan)
    rows = []
    for index, (name, (forecast, prevailing_mean)) in enumerate(forecasts.items()):
        has_forecast = ~np.isnan(forecast)
        in_sample_t = None
        if index < len(predictors) and has_forecast.any():
            in_sample_t = _compute_slope_t(x[:, index], y)
        scored = y[has_forecast], forecast[has_forecast], prevailing_mean[has_forecast]
        forecast_count = int(has_forecast.sum())
        rows.append(
            (name, in_sample_t, forecast_count, r2_os(*scored), *run_clark_west_test(*scored))
        )
    return _build_holm_table(rows)


def leave_each_out(
    features: Iterable[pl.Expr],
    target: Target,
    model: Any,
    data: MarketData,
    *,
    walk_forward: WalkForward | None = None,
    where: pl.Expr | None = None,
) -> pl.DataFrame:
    """Rerun the walk-forward without each feature in turn (drop-column importance).

    Args:
        features: The indicators to use as predictors; at least two.
        target: The quantity to forecast, such as `PriceChange("5d")`.
        model: A built-in estimator, its `kind` (such as "ridge"), or any scikit-learn estimator.
        data: The market data, from `load`.
        walk_forward: The refit schedule. None uses `WalkForward()`.
        where: A boolean expression. Only the bars on which it is true are used.

    Returns:
        Each `feature`, the `r2_os` without it, and the `loss` of R²_OS relative to the full model,
        in descending order of loss.

    Examples:
        >>> from oddsmith.data_loaders import load
        >>> from oddsmith.indicators import age, sma_gap
        >>> from oddsmith.models import PriceChange
        >>> data = load("simulated", underreaction=0.6)
        >>> leave_each_out([age(), sma_gap("10d")], PriceChange(), "ols", data)["feature"][0]
        'sma_gap(10d)'
    """
    study = Study(features, target, data, walk_forward, where)
    feature_names = study.feature_names
    if len(feature_names) < 2:
        raise OddsmithError(
            f"leave_each_out needs at least 2 features; got {len(feature_names)}.",
            "pass two or more features that can be computed from this data.",
        )

    def compute_r2_without(excluded_name: str | None) -> float | None:
        result = study.run_model(model, [name for name in feature_names if name != excluded_name])
        _, scores = study.score_predictions(result.predictions)
        return scores.r2_os

    r2_values = pl.Series([compute_r2_without(name) for name in feature_names], dtype=pl.Float64)
    table = pl.DataFrame({"feature": feature_names, "r2_os": r2_values})
    table = table.with_columns(loss=pl.lit(compute_r2_without(None)) - pl.col("r2_os"))
    return table.sort("loss", descending=True, maintain_order=True)


def feature_importance(
    features: Iterable[pl.Expr],
    target: Target,
    model: Any,
    data: MarketData,
    *,
    walk_forward: WalkForward | None = None,
    where: pl.Expr | None = None,
) -> pl.DataFrame:
    """Compute the out-of-sample permutation importance of each feature.

    It runs one walk-forward, whereas `leave_each_out` runs one for each feature. Correlated
    features share their importance.

    Args:
        features: The indicators to use as predictors.
        target: The quantity to forecast, such as `PriceChange("5d")`.
        model: A built-in estimator, its `kind` (such as "ridge"), or any scikit-learn estimator.
        data: The market data, from `load`.
        walk_forward: The refit schedule. None uses `WalkForward()`.
        where: A boolean expression. Only the bars on which it is true are used.

    Returns:
        Each `feature` and its `importance`, the decrease in R²_OS when it is shuffled, in
        descending order.

    Examples:
        >>> from oddsmith.data_loaders import load
        >>> from oddsmith.indicators import age, sma_gap
        >>> from oddsmith.models import PriceChange
        >>> data = load("simulated", underreaction=0.6)
        >>> feature_importance([age(), sma_gap("10d")], PriceChange(), "ols", data)["feature"][0]
        'sma_gap(10d)'
    """
    study = Study(features, target, data, walk_forward, where)
    model = resolve_estimator(model)
    return study.compute_importance(model, study.run_model(model))


def _build_holm_table(rows: list[Any]) -> pl.DataFrame:
    """Build a Welch-Goyal table from `rows`, and add Holm-adjusted p-values."""
    from statsmodels.stats.multitest import multipletests

    table = pl.DataFrame(rows, _WELCH_GOYAL_SCHEMA, orient="row")
    p_values = table["clark_west_p"]
    adjusted_p_values = pl.Series(multipletests(p_values.fill_null(1), method="holm")[1])
    return table.with_columns(holm_p=pl.when(p_values.is_not_null()).then(adjusted_p_values))


def _compute_slope_t(x: np.ndarray, y: np.ndarray) -> float | None:
    is_complete = np.isfinite(x) & np.isfinite(y)
    return OLS().fit(x[is_complete, None], y[is_complete]).summary()["t"][1]


def _forecast_expanding_window(x: np.ndarray, y: np.ndarray, min_train: int) -> np.ndarray:
    """Return two rows: each period's OLS forecast from all earlier periods, and their mean of `y`."""
    forecasts = np.full((2, len(y)), np.nan)
    complete_rows = np.flatnonzero(np.isfinite(x).all(axis=1) & np.isfinite(y))
    if len(complete_rows) <= min_train:
        return forecasts
    model = OLS()
    initial_rows = complete_rows[:min_train]
    moments = Moments.from_rows(x[initial_rows], y[initial_rows], np.ones(min_train))
    for row in complete_rows[min_train:]:
        forecasts[0, row] = model.fit_path(moments, [{}]).predict(x[[row]]).item()
        forecasts[1, row] = moments.mean[-1]
        moments = Moments.merge([moments, Moments.from_rows(x[[row]], y[[row]], np.ones(1))])
    return forecasts
