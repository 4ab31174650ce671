"""Diagnostic plots of fitted models. Each returns a `Figure`, which renders in a notebook."""

from typing import Any, cast

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from oddsmith._core.errors import OddsmithError
from oddsmith.charts import Figure, number_axis
from oddsmith.charts.layers import make_diagonal_line, make_layer, make_line_layer
from oddsmith.models.analysis import metrics
from oddsmith.models.analysis.figures import (
    build_calibration_figure,
    build_coefficient_path_figure,
    build_parameter_axis,
    build_vertical_marker,
)
from oddsmith.models.estimators.base import PathModel, get_path_mask
from oddsmith.models.estimators.linear import Ridge
from oddsmith.models.estimators.moments import Sample
from oddsmith.models.estimators.tuning_path import TuningPath
from oddsmith.stats.forecasts import validate_arrays

MAX_ROC_POINTS = 500
BIAS_VARIANCE_TEST_ROWS = 500


def plot_coefficient_paths(model: PathModel[Any]) -> Figure:
    """Plot each coefficient, per standard deviation of its feature, against the tuned parameter.

    Args:
        model: A fitted built-in estimator whose tuned parameter was a list or "auto".

    Returns:
        A figure with one line for each feature, and a marker at the selected value.

    Examples:
        >>> import numpy as np
        >>> from oddsmith.models import Lasso
        >>> x = np.random.default_rng(0).normal(size=(100, 3))
        >>> plot_coefficient_paths(Lasso().fit(x, x[:, 0])).title
        'Coefficient paths'
    """
    _require_tuned_model(model)
    tuning_path = cast(TuningPath, model.get_tuning_path(model.get_feature_names()))
    return build_coefficient_path_figure(tuning_path)


def plot_validation_curve(model: PathModel[Any]) -> Figure:
    """Plot the validation loss and its standard error against the tuned parameter.

    Args:
        model: A fitted built-in estimator whose tuned parameter was a list or "auto".

    Returns:
        A figure with markers at the values that the "min" and "1se" rules select.

    Examples:
        >>> import numpy as np
        >>> from oddsmith.models import Lasso
        >>> x = np.random.default_rng(0).normal(size=(100, 3))
        >>> plot_validation_curve(Lasso().fit(x, x[:, 0])).title
        'Validation curve'
    """
    curve = _get_validation_table(model).with_columns(
        low=pl.col("loss") - pl.col("standard_error"),
        high=pl.col("loss") + pl.col("standard_error"),
    )
    parameter = model.tuned_parameter
    best_value = model.candidates_[model.index_by_rule_["min"]][parameter]
    one_error_value = model.candidates_[model.index_by_rule_["1se"]][parameter]
    x_axis = build_parameter_axis(curve[parameter])
    y_axis = number_axis("loss", f"Validation {_get_loss_name(model)}", zero=False)
    error_band = make_layer(
        {"type": "area", "opacity": 0.15},
        x=x_axis,
        y={**y_axis, "field": "low"},
        y2={"field": "high"},
    )
    layers = [
        error_band,
        make_layer("line", x=x_axis, y=y_axis),
        build_vertical_marker(x_axis, best_value, "minimum"),
        build_vertical_marker(x_axis, one_error_value, "one standard error", row=1),
    ]
    caption = (
        f"The loss is lowest at {parameter} = {best_value:.3g}. The simplest model within one "
        f"standard error has {parameter} = {one_error_value:.3g}."
    )
    return Figure("Validation curve", caption, curve, layers)


def plot_train_test_error(model: PathModel[Any], X_test: Any, y_test: Any) -> Figure:
    """Plot the training error and the test error against the tuned parameter.

    Args:
        model: A fitted built-in estimator whose tuned parameter was a list or "auto".
        X_test: The features of rows that the model was not fitted on.
        y_test: The labels of those rows.

    Returns:
        A figure of the mean squared error, or of the log loss for a classifier.

    Examples:
        >>> import numpy as np
        >>> from oddsmith.models import Lasso
        >>> x = np.random.default_rng(0).normal(size=(100, 3))
        >>> plot_train_test_error(Lasso().fit(x[:70], x[:70, 0]), x[70:], x[70:, 0]).title
        'Training and test error'
    """
    curve = _get_validation_table(model)
    parameter = model.tuned_parameter
    x = model.validate_features(X_test)
    y = np.asarray(y_test) == model.classes_[1] if is_classifier(model) else y_test
    y, _ = validate_arrays(y, np.arange(len(x)))  # Raises if x and y differ in length.
    test_summary = model.summarise_sample(Sample(x, y, np.ones(len(y))))
    test_losses = model.compute_losses(model.path_, test_summary) / len(y)
    errors = curve.select(parameter, training="training_loss", test=test_losses[curve["index"]])
    caption = (
        "Training error keeps falling as the model becomes more flexible. Test error is lowest at "
        f"{parameter} = {errors.sort('test')[parameter][0]:.3g}."
    )
    data = errors.unpivot(index=parameter, variable_name="rows", value_name="error")
    y_axis = number_axis("error", _get_loss_name(model).capitalize(), zero=False)
    chart = make_line_layer(
        build_parameter_axis(errors[parameter]), y_axis, "rows", ["training", "test"]
    )
    return Figure("Training and test error", caption, data, [chart], width=540)


def plot_bias_variance(
    model: Any = None,
    *,
    n: int = 50,
    features: int = 40,
    noise: float = 2.0,
    repeats: int = 100,
    seed: int = 0,
) -> Figure:
    """Plot bias², variance and test error against the tuned parameter, on simulated data.

    Args:
        model: A built-in least-squares estimator whose tuned parameter is a list or "auto". None
            uses `Ridge()`.
        n: The number of rows in each training set.
        features: The number of features.
        noise: The standard deviation of the noise in y.
        repeats: The number of training sets, which are drawn from the same linear model.
        seed: The seed of the simulation.

    Returns:
        A figure with one line for each of the three quantities.

    Examples:
        >>> plot_bias_variance(n=30, features=10, repeats=20).title
        'Bias and variance (simulated)'
    """
    model = Ridge() if model is None else model
    if not isinstance(model, PathModel) or is_classifier(model) or min(n, repeats) < 2:
        raise OddsmithError(
            "model must be a built-in least-squares estimator, and n and repeats at least 2; got "
            f"model={type(model).__name__}, n={n}, repeats={repeats}.",
            "pass a model such as Ridge(), Lasso() or PCR().",
        )
    rng = np.random.default_rng(seed)
    true_coef = rng.normal(0, 0.5, features)
    x_test = rng.normal(size=(BIAS_VARIANCE_TEST_ROWS, features))
    samples = (
        Sample(x, x @ true_coef + rng.normal(0, noise, n), np.ones(n))
        for x in rng.normal(size=(repeats, n, features))
    )
    summaries = [model.summarise_sample(sample) for sample in samples]
    parameter = model.tuned_parameter
    grid = model.build_candidates(summaries[0])
    candidates = [grid[index] for index in np.flatnonzero(get_path_mask(grid, parameter, 0))]
    predictions = np.array(
        [model.fit_path(summary, candidates).predict(x_test) for summary in summaries]
    )
    squared_bias = ((predictions.mean(axis=0) - (x_test @ true_coef)[:, None]) ** 2).mean(axis=0)
    variance = predictions.var(axis=0).mean(axis=0)
    components = {
        "bias²": squared_bias,
        "variance": variance,
        "test error": squared_bias + variance + noise**2,
    }
    parameter_values = [candidate[parameter] for candidate in candidates]
    errors = pl.DataFrame({parameter: parameter_values, **components})
    caption = (
        f"Test error is bias² + variance + noise ({noise**2:g}), and is lowest at "
        f"{parameter} = {errors.sort('test error')[parameter][0]:.3g}."
    )
    data = errors.unpivot(index=parameter, variable_name="part", value_name="error")
    y_axis = number_axis("error", "Mean squared error")
    chart = make_line_layer(build_parameter_axis(errors[parameter]), y_axis, "part", [*components])
    return Figure("Bias and variance (simulated)", caption, data, [chart], width=540)


def plot_roc(actual: ArrayLike, probability: ArrayLike, *, weight: ArrayLike = 1) -> Figure:
    """Plot the ROC curve, with the diagonal of a random classifier for reference.

    Args:
        actual: The labels, 0 or 1. A fractional label is split between the two classes.
        probability: The forecast probability of class 1.
        weight: The weight of each row.

    Returns:
        A figure whose caption gives the area under the curve.

    Examples:
        >>> plot_roc([0, 0, 1, 1], [0.1, 0.6, 0.4, 0.9]).title
        'ROC curve'
    """
    curve = metrics.roc_curve(actual, probability, weight=weight).drop("threshold")
    auc = np.trapezoid(curve["true_positive_rate"], curve["false_positive_rate"])
    points = curve[np.unique(np.linspace(0, curve.height - 1, MAX_ROC_POINTS).astype(int))]
    line = make_layer(
        "line",
        x=number_axis("false_positive_rate", "False positive rate", domain=[0, 1]),
        y=number_axis("true_positive_rate", "True positive rate", domain=[0, 1]),
        order={"field": "true_positive_rate"},
    )
    caption = f"The area under the curve is {auc:.3f}; a random classifier scores 0.5."
    return Figure("ROC curve", caption, points, [make_diagonal_line(), line], width=340, height=340)


def plot_calibration(
    actual: ArrayLike, probability: ArrayLike, *, bins: int = 10, weight: ArrayLike = 1
) -> Figure:
    """Plot the observed frequency against the forecast probability (a reliability diagram).

    Args:
        actual: The labels, 0 or 1. A fractional label is split between the two classes.
        probability: The forecast probability of class 1.
        bins: The number of equal-width probability bins.
        weight: The weight of each row.

    Returns:
        A figure in which perfectly calibrated forecasts lie on the diagonal.

    Examples:
        >>> plot_calibration([0, 0, 0, 1], [0.1, 0.2, 0.7, 0.9], bins=2).title
        'Calibration'
    """
    calibration_table = metrics.calibration(actual, probability, bins=bins, weight=weight)
    return build_calibration_figure(calibration_table)


def _require_tuned_model(model: PathModel[Any]) -> None:
    check_is_fitted(model)
    if getattr(model, "validation_", None) is None:
        raise OddsmithError(
            f"This {type(model).__name__} was not tuned, so it has no path to plot.",
            'fit a built-in estimator with its tuned parameter set to "auto" or a list.',
        )


def _get_validation_table(model: PathModel[Any]) -> pl.DataFrame:
    """Return the rows of `model.validation_` along the tuned parameter, with their `index`."""
    _require_tuned_model(model)
    is_on_path = get_path_mask(model.candidates_, model.tuned_parameter, model.selected_index_)
    table: pl.DataFrame = model.validation_.with_row_index().filter(is_on_path)
    # alpha is plotted on a logarithmic axis, which cannot show 0.
    return table.filter(pl.col("alpha") > 0) if model.tuned_parameter == "alpha" else table


def _get_loss_name(model: PathModel[Any]) -> str:
    return "log loss" if is_classifier(model) else "mean squared error"
