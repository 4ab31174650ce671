"""Feature transformers that are fitted on training rows only. They preserve missing values."""

from itertools import combinations
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from oddsmith._core.errors import OddsmithError


class _Transformer(TransformerMixin, OneToOneFeatureMixin, BaseEstimator):
    def _validate_features(self, x: Any, *, reset: bool) -> np.ndarray:
        if not reset:
            check_is_fitted(self)
        return validate_data(self, x, reset=reset, dtype=float, ensure_all_finite="allow-nan")

    def _get_observed_columns(self, x: Any) -> list[np.ndarray]:
        """Return each training column of `x` without NaN. An all-NaN column becomes a single 0."""
        columns = (column[~np.isnan(column)] for column in self._validate_features(x, reset=True).T)
        return [column if len(column) else np.zeros(1) for column in columns]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class Winsoriser(_Transformer):
    """A transformer that clips each feature to its training quantiles `share` and 1 − `share`.

    Args:
        share: The fraction of values to clip in each tail.

    Examples:
        >>> Winsoriser(0.25).fit_transform([[1], [2], [3], [4], [100]]).ravel().tolist()
        [2.0, 2.0, 3.0, 4.0, 4.0]
    """

    def __init__(self, share: float = 0.01) -> None:
        self.share = share

    def fit(self, X: Any, y: Any = None) -> Self:
        """Compute the quantiles of each column of `X`. `y` is ignored."""
        if not 0 <= self.share < 0.5:
            raise OddsmithError(
                f"share must be at least 0 and less than 0.5; got {self.share}.",
                "pass the fraction to clip in each tail, such as 0.01.",
            )
        bounds = [
            [_compute_quantile(column, fraction) for fraction in (self.share, 1 - self.share)]
            for column in self._get_observed_columns(X)
        ]
        self.low_, self.high_ = np.transpose(bounds)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return `X` clipped to the training quantiles."""
        return self._validate_features(X, reset=False).clip(self.low_, self.high_)


class Interactions(_Transformer):
    """A transformer that appends the product of each pair of features, centred on training means.

    Examples:
        >>> Interactions().fit_transform([[1, 10], [3, 30]]).tolist()
        [[1.0, 10.0, 10.0], [3.0, 30.0, 10.0]]
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Compute the mean of each column of `X`. `y` is ignored."""
        self.mean_ = np.array([column.mean() for column in self._get_observed_columns(X)])
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return the columns of `X`, followed by their pairwise products."""
        x = self._validate_features(X, reset=False)
        row_count, feature_count = x.shape
        pairs = list(combinations((x - self.mean_).T, 2))
        columns = np.empty((feature_count + len(pairs), row_count))
        columns[:feature_count] = x.T
        for column, pair in zip(columns[feature_count:], pairs, strict=True):
            np.multiply(*pair, out=column)
        return columns.T

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        names = super().get_feature_names_out(input_features)
        product_names = (f"{first} × {second}" for first, second in combinations(names, 2))
        return np.array([*names, *product_names], dtype=object)


def _compute_quantile(values: np.ndarray, fraction: float) -> float:
    """Compute `np.quantile(values, fraction)` ten times faster, by partitioning `values` in place."""
    position, interpolation_weight = divmod(fraction * (len(values) - 1), 1)
    index = int(position)
    values.partition(index)
    lower = values[index]
    if not interpolation_weight:
        return float(lower)
    return float(lower + interpolation_weight * (values[index + 1 :].min() - lower))
