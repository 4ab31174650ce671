"""Unpenalised least squares on all features, on a subset, or on principal components."""

from typing import Any

import numpy as np
import polars as pl

from oddsmith._core.errors import OddsmithError
from oddsmith.models.estimators.base import Candidate
from oddsmith.models.estimators.inference import build_regression_table
from oddsmith.models.estimators.linear import Lasso, LeastSquares
from oddsmith.models.estimators.moments import Moments, Sample
from oddsmith.models.estimators.quadratic import decompose_gram, solve_normal_equations

MAX_BEST_SUBSET_FEATURES = 24
# A standardised feature with less residual variance than this is collinear with the others.
MIN_RESIDUAL_VARIANCE = 1e-10


class OLS(LeastSquares):
    """Ordinary least squares. Collinear features split their coefficient evenly.

    Examples:
        >>> model = OLS().fit([[0], [1], [2], [3]], [1, 3, 4, 8])
        >>> model.summary().select("term", pl.col("coefficient", "t").round(2)).rows()
        [('intercept', 0.7, 0.88), ('x0', 2.2, 5.19)]
    """

    kind = "ols"

    def build_candidates(self, summary: Moments) -> list[Candidate]:
        return [{}]

    def fit_sample(self, sample: Sample, groups: Any = None) -> OLS:
        self._sample = sample
        return super().fit_sample(sample, groups)

    def summary(
        self, *, errors: str = "plain", lags: int | None = None, groups: Any = None
    ) -> pl.DataFrame:
        """Return the regression table of the fitted model.

        Args:
            errors: The type of standard errors: "plain" (homoskedastic), "robust" (HC1), "hac"
                (Newey-West) or "cluster".
            lags: The number of lags for "hac". None uses 4 (n / 100)^(2/9), rounded down.
            groups: The cluster of each row, for "cluster".

        Returns:
            One row for each `term`, with its `coefficient`, `standard_error`, `t`, `p` and 95%
            confidence interval (`low`, `high`).
        """
        return build_regression_table(self, self._sample, errors=errors, lags=lags, groups=groups)

    def _solve_coefficients(
        self,
        covariance: np.ndarray,
        total_weight: float,
        candidates: list[Candidate],
        initial_coef: np.ndarray | None,
    ) -> np.ndarray:
        return solve_normal_equations(covariance[:-1, :-1], covariance[:-1, -1])[None]


class PostLasso(Lasso):
    """OLS on the features that the Lasso selects (Belloni and Chernozhukov, 2013).

    Args:
        alpha: The penalty: a number, a list of candidates, or "auto".
        cv: The cross-validation scheme; see `Ridge`.
        rule: "min" selects the lowest validation loss, and "1se" the simplest model within one
            standard error of it.
        standardise: Penalise coefficients per standard deviation, so that units do not matter.

    Examples:
        >>> x = [[1, 1], [2, -1], [3, -1], [4, 1]]
        >>> PostLasso(alpha=0.5).fit(x, [2, 4, 6, 8]).coef_.round(2).tolist()
        [2.0, 0.0]
    """

    kind = "post_lasso"

    def _solve_coefficients(
        self,
        covariance: np.ndarray,
        total_weight: float,
        candidates: list[Candidate],
        initial_coef: np.ndarray | None,
    ) -> np.ndarray:
        supports = super()._solve_coefficients(covariance, total_weight, candidates, None) != 0
        return np.array([_fit_subset(covariance, np.flatnonzero(support)) for support in supports])


class _IntegerPathModel(LeastSquares):
    """A model whose tuned parameter is an integer from 0 to the number of features."""

    def validate_params(self) -> None:
        super().validate_params()
        is_integer = all(size.is_integer() for size in self._resolve_grid(self.tuned_parameter, []))
        self._require_param(
            self.tuned_parameter, is_integer, 'an integer, a list of integers, or "auto"'
        )

    def build_candidates(self, summary: Moments) -> list[Candidate]:
        parameter = self.tuned_parameter
        feature_count = len(summary.mean) - 1
        sizes = sorted(self._resolve_grid(parameter, range(feature_count + 1)))
        self._require_param(
            parameter, sizes[-1] <= feature_count, f"at most n_features={feature_count}"
        )
        return [{parameter: int(size)} for size in sizes]


class BestSubset(_IntegerPathModel):
    """OLS on the `size` features with the lowest RSS, by exhaustive search over at most 24.

    Args:
        size: The number of features to select: an integer, a list of candidates, or "auto".
        cv: The cross-validation scheme; see `Ridge`.
        rule: "min" selects the lowest validation loss, and "1se" the simplest model within one
            standard error of it.

    Examples:
        >>> x = [[1, 1], [2, -1], [3, -1], [4, 1]]
        >>> BestSubset(size=1).fit(x, [2, 4, 6, 8]).coef_.round(2).tolist()
        [2.0, 0.0]
    """

    kind = "best_subset"
    tuned_parameter = "size"

    def __init__(self, size: Any = "auto", *, cv: Any = None, rule: str = "min") -> None:
        self.size = size
        self.cv = cv
        self.rule = rule

    def _solve_coefficients(
        self,
        covariance: np.ndarray,
        total_weight: float,
        candidates: list[Candidate],
        initial_coef: np.ndarray | None,
    ) -> np.ndarray:
        feature_count = len(covariance) - 1
        if feature_count > MAX_BEST_SUBSET_FEATURES:
            raise OddsmithError(
                f"BestSubset takes at most {MAX_BEST_SUBSET_FEATURES} features; got {feature_count}.",
                "use Stepwise or Lasso.",
            )
        # Each feature in turn is either excluded or partialled out, which doubles the last axis.
        # Bit j of an index on that axis is set if feature j is in the subset.
        residual = covariance[:, :, None]
        for _ in range(feature_count):
            pivot = residual[0, 0]
            pivot_row = residual[0, 1:]
            remainder = residual[1:, 1:]
            slope = pivot_row / np.where(pivot > MIN_RESIDUAL_VARIANCE, pivot, np.inf)
            residual = np.concatenate([remainder, remainder - slope[:, None] * pivot_row], axis=2)
        rss = residual[0, 0]
        subset_sizes = np.bitwise_count(np.arange(len(rss), dtype=np.uint32))
        feature_indices = np.arange(feature_count)
        coefficients = []
        for candidate in candidates:
            bitmasks = np.flatnonzero(subset_sizes == candidate["size"])
            best_bitmask = bitmasks[rss[bitmasks].argmin()]
            subset = feature_indices[best_bitmask >> feature_indices & 1 == 1]
            coefficients.append(_fit_subset(covariance, subset))
        return np.array(coefficients)


class Stepwise(_IntegerPathModel):
    """OLS on `size` features, which are added or removed one at a time to minimise the RSS.

    Args:
        size: The number of features to select: an integer, a list of candidates, or "auto".
        direction: "forward" adds features, and "backward" removes them.
        cv: The cross-validation scheme; see `Ridge`.
        rule: "min" selects the lowest validation loss, and "1se" the simplest model within one
            standard error of it.

    Examples:
        >>> x = [[1, 1], [2, -1], [3, -1], [4, 1]]
        >>> Stepwise(size=1, direction="backward").fit(x, [2, 4, 6, 8]).coef_.round(2).tolist()
        [2.0, 0.0]
    """

    kind = "stepwise"
    tuned_parameter = "size"

    def __init__(
        self, size: Any = "auto", *, direction: str = "forward", cv: Any = None, rule: str = "min"
    ) -> None:
        self.size = size
        self.direction = direction
        self.cv = cv
        self.rule = rule

    def validate_params(self) -> None:
        super().validate_params()
        self._require_param(
            "direction", self.direction in ("forward", "backward"), "forward or backward"
        )

    def _solve_coefficients(
        self,
        covariance: np.ndarray,
        total_weight: float,
        candidates: list[Candidate],
        initial_coef: np.ndarray | None,
    ) -> np.ndarray:
        ranking = _rank_by_forward_selection(covariance)
        if self.direction == "backward":
            ranking = _rank_by_backward_elimination(covariance, ranking)
        return np.array(
            [_fit_subset(covariance, ranking[: int(candidate["size"])]) for candidate in candidates]
        )


class PCR(_IntegerPathModel):
    """OLS on the first `n_components` principal components of the standardised features.

    Args:
        n_components: The number of components: an integer, a list of candidates, or "auto".
        cv: The cross-validation scheme; see `Ridge`.
        rule: "min" selects the lowest validation loss, and "1se" the simplest model within one
            standard error of it.

    Examples:
        >>> PCR(n_components=1).fit([[1, 1], [2, 2], [3, 3]], [2, 4, 6]).coef_.round(2).tolist()
        [1.0, 1.0]
    """

    kind = "pcr"
    tuned_parameter = "n_components"

    def __init__(self, n_components: Any = "auto", *, cv: Any = None, rule: str = "min") -> None:
        self.n_components = n_components
        self.cv = cv
        self.rule = rule

    def _solve_coefficients(
        self,
        covariance: np.ndarray,
        total_weight: float,
        candidates: list[Candidate],
        initial_coef: np.ndarray | None,
    ) -> np.ndarray:
        eigenvalues, eigenvectors = decompose_gram(covariance[:-1, :-1])
        coef_by_component = eigenvectors * (covariance[-1, :-1] @ eigenvectors / eigenvalues)
        component_counts = (int(candidate["n_components"]) for candidate in candidates)
        return np.array([coef_by_component[:, :count].sum(axis=1) for count in component_counts])


def _fit_subset(covariance: np.ndarray, feature_indices: Any) -> np.ndarray:
    """Return the OLS coefficients on `feature_indices`, with 0 for the other features."""
    coefficients = np.zeros(len(covariance) - 1)
    gram = covariance[np.ix_(feature_indices, feature_indices)]
    coefficients[feature_indices] = solve_normal_equations(gram, covariance[feature_indices, -1])
    return coefficients


def _rank_by_forward_selection(covariance: np.ndarray) -> list[int]:
    """Return feature indices in the order in which they are added, without collinear features."""
    residual = covariance.copy()
    ranking: list[int] = []
    while True:
        eligible = np.flatnonzero(np.diag(residual)[:-1] > MIN_RESIDUAL_VARIANCE)
        if not eligible.size:
            return ranking
        rss_reduction = residual[eligible, -1] ** 2 / np.diag(residual)[eligible]
        best = int(eligible[rss_reduction.round(14).argmax()])
        ranking.append(best)
        residual -= np.outer(residual[best], residual[best] / residual[best, best])


def _rank_by_backward_elimination(covariance: np.ndarray, feature_indices: list[int]) -> list[int]:
    """Order linearly independent `feature_indices` from the last one eliminated to the first."""
    remaining = list(feature_indices)
    eliminated = []
    while remaining:
        inverse = np.linalg.inv(covariance[np.ix_(remaining, remaining)])
        rss_increase = (inverse @ covariance[remaining, -1]) ** 2 / np.diag(inverse)
        eliminated.append(remaining.pop(int(rss_increase.argmin())))
    return eliminated[::-1]
