"""In-sample regressions of a study's labels on its features."""

import numpy as np
import polars as pl

from oddsmith.models.targets.base import TargetDescription
from oddsmith.models.walk_forward.labelled_rows import LabelledRows


def fit_in_sample_regressions(sample: LabelledRows, target: TargetDescription) -> pl.DataFrame:
    """Regress the known labels, minus the target's offset, on the features by weighted least squares.

    Args:
        sample: The features and labels. A missing feature is imputed with its mean.
        target: The target, whose controls are included in the joint regression but not reported.

    Returns:
        Each `feature`'s slope per standard deviation and its clustered t-statistic, in a univariate
        regression (`alone`, `t_alone`) and in the joint one (`jointly`, `t_jointly`).
    """
    has_label = sample.rows["label"].is_not_nan()
    rows = sample.rows.filter(has_label)
    weight = rows["weight"].to_numpy()
    cluster = rows["cluster"].rank("dense").to_numpy() - 1
    y = _standardise((rows["label"] - rows["offset"]).to_numpy(), weight, with_std=False)
    features = sample.features.filter(has_label).cast(pl.Float64)
    x = np.column_stack([_standardise(column.to_numpy(), weight) for column in features])

    joint_fit = _fit_clustered_wls(x, y, weight, cluster)
    table_rows = [
        (name, *_fit_clustered_wls(x[:, [index]], y, weight, cluster)[0], *joint_fit[index])
        for index, name in enumerate(features.columns)
        if name not in target.controls
    ]
    schema = {
        "feature": pl.String,
        **dict.fromkeys(("alone", "t_alone", "jointly", "t_jointly"), pl.Float64),
    }
    return pl.DataFrame(table_rows, schema, orient="row").fill_nan(None)


def _standardise(values: np.ndarray, weight: np.ndarray, *, with_std: bool = True) -> np.ndarray:
    is_observed = ~np.isnan(values)
    if not weight[is_observed].any() or np.ptp(values[is_observed]) == 0:
        return np.zeros(len(values))
    mean = np.average(values[is_observed], weights=weight[is_observed])
    centred = np.where(is_observed, values - mean, 0)
    return centred / np.sqrt(np.average(centred**2, weights=weight)) if with_std else centred


def _fit_clustered_wls(
    x: np.ndarray, y: np.ndarray, weight: np.ndarray, cluster: np.ndarray
) -> np.ndarray:
    """Return a row of slope and t-statistic for each column of `x`. `x` and `y` must be centred."""
    inverse_gram = np.linalg.pinv(x.T @ (x * weight[:, None]), rcond=1e-10, hermitian=True)
    slopes = inverse_gram @ (x.T @ (weight * y))
    residuals = weight * (y - x @ slopes)
    cluster_scores = np.column_stack([np.bincount(cluster, column * residuals) for column in x.T])
    cluster_count = len(cluster_scores)
    variances = ((cluster_scores @ inverse_gram) ** 2).sum(axis=0)
    variances = variances * cluster_count / max(cluster_count - 1, 1)
    has_variation = x.any(axis=0)
    is_defined = has_variation & (variances > 0) & (cluster_count > 1)
    t_statistics = np.full(len(slopes), np.nan)
    np.divide(slopes, np.sqrt(variances), out=t_statistics, where=is_defined)
    return np.column_stack([np.where(has_variation, slopes, np.nan), t_statistics])
