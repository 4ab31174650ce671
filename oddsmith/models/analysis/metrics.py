"""Regression, classification and calibration metrics. A metric that is undefined is None."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from oddsmith._core.errors import OddsmithError
from oddsmith.models.estimators.classes import expand_fractional_labels
from oddsmith.stats.forecasts import validate_arrays

Metrics = dict[str, float | None]


def regression_metrics(
    actual: ArrayLike, predicted: ArrayLike, *, weight: ArrayLike = 1
) -> Metrics:
    """Compute the error metrics of a regression.

    Args:
        actual: The true values.
        predicted: The forecasts.
        weight: The weight of each row.

    Returns:
        `mse`, `rmse`, `mae` and `r2`. The benchmark of `r2` is the mean of `actual`.

    Examples:
        >>> regression_metrics([1, 2, 3], [1, 2, 6])["mse"]
        3.0
    """
    from sklearn import metrics

    y_true, y_pred, weights = _validate_weighted_rows(actual, predicted, weight)
    mse = float(metrics.mean_squared_error(y_true, y_pred, sample_weight=weights))
    r2 = float(metrics.r2_score(y_true, y_pred, sample_weight=weights)) if np.ptp(y_true) else None
    return {
        "mse": mse,
        "rmse": mse**0.5,
        "mae": float(metrics.mean_absolute_error(y_true, y_pred, sample_weight=weights)),
        "r2": r2,
    }


def classification_metrics(
    actual: ArrayLike, probability: ArrayLike, *, threshold: float = 0.5, weight: ArrayLike = 1
) -> Metrics:
    """Compute the metrics of a binary classifier.

    Args:
        actual: The labels, 0 or 1. A fractional label is split between the two classes.
        probability: The forecast probability of class 1.
        threshold: The probability above which the predicted class is 1.
        weight: The weight of each row.

    Returns:
        `accuracy`, `precision`, `recall`, `f1`, `auc`, `log_loss` and `brier`. A metric that is
        undefined, such as `auc` with one class, is None.

    Examples:
        >>> classification_metrics([0, 0, 1, 1], [0.1, 0.6, 0.7, 0.9])["accuracy"]
        0.75
    """
    from sklearn import metrics

    y_true, y_prob, weights = _to_binary_rows(actual, probability, weight)
    y_pred = (y_prob > threshold).astype(int)
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        y_true, y_pred, average="binary", sample_weight=weights, zero_division=np.nan
    )
    auc = None
    if np.ptp(y_true):
        auc = float(metrics.roc_auc_score(y_true, y_prob, sample_weight=weights))
    return {
        "accuracy": float(metrics.accuracy_score(y_true, y_pred, sample_weight=weights)),
        "precision": None if np.isnan(precision) else float(precision),
        "recall": None if np.isnan(recall) else float(recall),
        "f1": None if np.isnan(f1) else float(f1),
        "auc": auc,
        "log_loss": float(metrics.log_loss(y_true, y_prob, sample_weight=weights, labels=[0, 1])),
        "brier": regression_metrics(actual, probability, weight=weight)["mse"],
    }


def confusion_matrix(
    actual: ArrayLike, probability: ArrayLike, *, threshold: float = 0.5, weight: ArrayLike = 1
) -> pl.DataFrame:
    """Count the predicted classes for each actual class.

    Args:
        actual: The labels, 0 or 1. A fractional label is split between the two classes.
        probability: The forecast probability of class 1.
        threshold: The probability above which the predicted class is 1.
        weight: The weight of each row.

    Returns:
        One row for each `actual` class, with the weighted counts `predicted_0` and `predicted_1`.

    Examples:
        >>> confusion_matrix([0, 0, 1, 1], [0.1, 0.6, 0.7, 0.9]).rows()
        [(0, 1.0, 1.0), (1, 0.0, 2.0)]
    """
    from sklearn import metrics

    y_true, y_prob, weights = _to_binary_rows(actual, probability, weight)
    y_pred = y_prob > threshold
    counts = metrics.confusion_matrix(y_true, y_pred, labels=[0, 1], sample_weight=weights)
    return pl.DataFrame(
        {"actual": [0, 1], "predicted_0": counts[:, 0], "predicted_1": counts[:, 1]}
    )


def roc_curve(actual: ArrayLike, probability: ArrayLike, *, weight: ArrayLike = 1) -> pl.DataFrame:
    """Compute the receiver operating characteristic (ROC) curve.

    Args:
        actual: The labels, 0 or 1. A fractional label is split between the two classes.
        probability: The forecast probability of class 1.
        weight: The weight of each row.

    Returns:
        The `false_positive_rate` and `true_positive_rate` at each `threshold`.

    Examples:
        >>> roc_curve([0, 0, 1, 1], [0.1, 0.6, 0.4, 0.9])["true_positive_rate"].to_list()
        [0.0, 0.5, 0.5, 1.0, 1.0]
    """
    from sklearn import metrics

    y_true, y_prob, weights = _to_binary_rows(actual, probability, weight)
    if not np.ptp(y_true):
        raise OddsmithError(
            f"An ROC curve needs both classes in actual; got only class {y_true[0]}.",
            "use more rows.",
        )
    columns = metrics.roc_curve(y_true, y_prob, sample_weight=weights)
    return pl.DataFrame(
        list(columns), ["false_positive_rate", "true_positive_rate", "threshold"], orient="col"
    )


def calibration(
    actual: ArrayLike, probability: ArrayLike, *, bins: int = 10, weight: ArrayLike = 1
) -> pl.DataFrame:
    """Compare forecast probabilities with observed frequencies, in equal-width bins.

    Args:
        actual: The labels, 0 or 1. A fractional label is split between the two classes.
        probability: The forecast probability of class 1.
        bins: The number of bins.
        weight: The weight of each row.

    Returns:
        One row for each non-empty bin, with the mean `forecast`, the `observed` frequency, the row
        `count` and the total `weight`.

    Examples:
        >>> calibration([0, 0, 0, 1], [0.1, 0.2, 0.7, 0.9], bins=2)["observed"].to_list()
        [0.0, 0.5]
    """
    y_true, y_prob, weights = _validate_probabilities(actual, probability, weight)
    if bins < 1:
        raise OddsmithError(f"bins must be at least 1; got {bins}.", "use the default, bins=10.")
    bin_indices = np.searchsorted(np.arange(1, bins) / bins, y_prob)
    bin_weights = np.bincount(bin_indices, weights, bins)
    has_weight = bin_weights > 0

    def compute_bin_means(values: np.ndarray) -> np.ndarray:
        weighted_sums = np.bincount(bin_indices, weights * values, bins)
        return weighted_sums[has_weight] / bin_weights[has_weight]

    return pl.DataFrame(
        {
            "forecast": compute_bin_means(y_prob),
            "observed": compute_bin_means(y_true),
            "count": np.bincount(bin_indices, minlength=bins)[has_weight],
            "weight": bin_weights[has_weight],
        }
    )


def brier_decomposition(
    actual: ArrayLike, probability: ArrayLike, *, bins: int = 10, weight: ArrayLike = 1
) -> Metrics:
    """Decompose the Brier score into reliability, resolution and uncertainty (Murphy, 1973).

    Args:
        actual: The labels, 0 or 1. A fractional label is split between the two classes.
        probability: The forecast probability of class 1.
        bins: The number of equal-width probability bins.
        weight: The weight of each row.

    Returns:
        The terms of `brier` = `reliability` − `resolution` + `uncertainty` + `within_bins`. The last
        is the residual from binning, which is 0 if all forecasts in each bin are equal.

    Examples:
        >>> brier_decomposition([0, 1], [0.5, 0.5])["uncertainty"]
        0.25
    """
    y_true, y_prob, weights = _validate_probabilities(actual, probability, weight)
    bin_table = calibration(y_true, y_prob, bins=bins, weight=weights)
    observed = bin_table["observed"]
    base_rate = np.average(y_true, weights=weights)
    brier = _compute_mean_square(y_true - y_prob, weights)
    uncertainty = _compute_mean_square(y_true - base_rate, weights)
    reliability = _compute_mean_square(bin_table["forecast"] - observed, bin_table["weight"])
    resolution = _compute_mean_square(observed - base_rate, bin_table["weight"])
    return {
        "brier": brier,
        "reliability": reliability,
        "resolution": resolution,
        "uncertainty": uncertainty,
        "within_bins": brier - (reliability - resolution + uncertainty),
    }


def _compute_mean_square(values: Any, weights: Any) -> float:
    return float(np.average(np.square(values), weights=weights))


def _validate_weighted_rows(
    actual: ArrayLike, predicted: ArrayLike, weight: ArrayLike
) -> list[np.ndarray]:
    y_true, y_pred, weights = validate_arrays(actual, predicted, weight)
    if not weights.sum() > 0:
        raise OddsmithError(
            "There is no row with a positive weight to score.", "pass rows whose labels are known."
        )
    return [y_true, y_pred, weights]


def _validate_probabilities(
    actual: ArrayLike, probability: ArrayLike, weight: ArrayLike
) -> list[np.ndarray]:
    y_true, y_prob, weights = _validate_weighted_rows(actual, probability, weight)
    for name, values in {"actual": y_true, "probability": y_prob}.items():
        if values.min() < 0 or values.max() > 1:
            raise OddsmithError(
                f"{name} must be between 0 and 1; got values from {values.min():g} to "
                f"{values.max():g}.",
                "pass labels of 0 and 1, and probabilities from predict_proba(X)[:, 1].",
            )
    return [y_true, y_prob, weights]


def _to_binary_rows(
    actual: ArrayLike, probability: ArrayLike, weight: ArrayLike
) -> list[np.ndarray]:
    """Validate the arguments, and expand each fractional label into one weighted row per class."""
    y_true, y_prob, weights = _validate_probabilities(actual, probability, weight)
    rows, labels, class_fractions = expand_fractional_labels(y_true)
    return [labels, y_prob[rows], weights[rows] * class_fractions]
