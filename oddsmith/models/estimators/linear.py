"""Penalised least squares. Each alpha is on scikit-learn's scale, for standardised features."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.validation import validate_data

from oddsmith.models.estimators.base import Candidate, CoefficientPath, PathModel, build_sample
from oddsmith.models.estimators.moments import Moments, Sample
from oddsmith.models.estimators.quadratic import minimise_quadratic

AUTO_L1_RATIOS = (1.0, 0.9, 0.5, 0.1)


class LeastSquares(RegressorMixin, PathModel[Moments]):
    """Linear regression with an unpenalised intercept. Missing features are imputed with their mean.

    Attributes:
        coef_: The coefficients, in the units of the data.
        intercept_: The prediction when all features are 0.
        validation_: Each candidate's validation loss, or None if there was only one candidate.
    """

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None, groups: Any = None
    ) -> Self:
        """Fit the model, and tune each parameter that is "auto" or a list.

        Args:
            X: The features, with rows in chronological order.
            y: The labels.
            sample_weight: The weight of each row.
            offset: A value to add to the model's output, for each row.
            groups: The table from `dataset`, for purged folds.

        Returns:
            The fitted estimator.
        """
        X, y = validate_data(
            self, X, y, dtype=np.float64, ensure_all_finite="allow-nan", y_numeric=True
        )
        self.fit_sample(build_sample(X, y, sample_weight, offset), groups)
        self.coef_ = self._coef
        self.intercept_ = self._intercept
        return self

    def predict(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Return the prediction for each row of `X`, plus `offset` if there is one."""
        return self._predict_linear(X, offset)

    def summarise_sample(self, sample: Sample) -> Moments:
        y = sample.y if sample.offset is None else sample.y - sample.offset
        return Moments.from_rows(sample.x, y, sample.weight)

    def merge_summaries(self, summaries: Sequence[Moments]) -> Moments:
        return Moments.merge(summaries)

    def fit_path(
        self,
        summary: Moments,
        candidates: list[Candidate],
        warm_start: CoefficientPath | None = None,
        *,
        approximate: bool = False,
    ) -> CoefficientPath:
        scale = self._get_feature_scale(summary)
        initial_coef = None
        if warm_start is not None and len(warm_start.coef) == len(candidates):
            initial_coef = warm_start.coef * scale
        scaled_coef = self._solve_coefficients(
            summary.compute_covariance(scale), summary.total_weight, candidates, initial_coef
        )
        feature_std = summary.std[:-1]
        return CoefficientPath(
            feature_mean=summary.mean[:-1],
            feature_std=feature_std,
            centred_intercept=np.full(len(candidates), summary.mean[-1]),
            coef=scaled_coef / scale * (feature_std > 0),
        )

    def compute_losses(self, path: CoefficientPath, summary: Moments) -> np.ndarray:
        column_count = len(summary.mean)
        training_mean = np.append(path.feature_mean, path.centred_intercept[0])
        gram = summary.compute_gram_about(training_mean)[:column_count, :column_count]
        # A residual is the product of these weights with the centred [x, y].
        residual_weights = np.column_stack([-path.coef, np.ones(len(path.coef))])
        return ((residual_weights @ gram) * residual_weights).sum(axis=1).clip(0)

    @abstractmethod
    def _solve_coefficients(
        self,
        covariance: np.ndarray,
        total_weight: float,
        candidates: list[Candidate],
        initial_coef: np.ndarray | None,
    ) -> np.ndarray:
        """Return one row of coefficients for each candidate.

        Args:
            covariance: The covariance matrix of the scaled features, with y as the last column.
            total_weight: The sum of the sample weights.
            candidates: The hyperparameter values to fit.
            initial_coef: A warm start for each candidate, if there is one.
        """


class Ridge(LeastSquares):
    """Ridge regression, which minimises RSS + alpha · ‖β‖². This is also the textbook scale.

    Args:
        alpha: The penalty: a number, a list of candidates, or "auto".
        cv: The cross-validation scheme: "forward" (the same as None), "purged", "validation_set",
            "leave_one_out", a number of folds, or a scikit-learn splitter.
        rule: "min" selects the lowest validation loss, and "1se" the simplest model within one
            standard error of it.
        standardise: Penalise coefficients per standard deviation, so that units do not matter.

    Examples:
        >>> Ridge(alpha=0).fit([[1], [2], [3]], [2, 4, 6]).coef_.round(6)
        array([2.])
    """

    kind = "ridge"

    def __init__(
        self, alpha: Any = "auto", *, cv: Any = None, rule: str = "min", standardise: bool = True
    ) -> None:
        self.alpha = alpha
        self.cv = cv
        self.rule = rule
        self.standardise = standardise

    def validate_params(self) -> None:
        super().validate_params()
        self._resolve_grid("alpha", [])

    def build_candidates(self, summary: Moments) -> list[Candidate]:
        variances = np.diag(summary.compute_covariance(self._get_feature_scale(summary)))
        max_variance = variances[:-1].max() or 1
        auto_grid = summary.total_weight * max_variance * np.logspace(6, -6, 49)
        return [{"alpha": alpha} for alpha in self._resolve_grid("alpha", auto_grid)]

    def _solve_coefficients(
        self,
        covariance: np.ndarray,
        total_weight: float,
        candidates: list[Candidate],
        initial_coef: np.ndarray | None,
    ) -> np.ndarray:
        alphas = np.array([candidate["alpha"] for candidate in candidates]) / total_weight
        return minimise_quadratic(covariance[:-1, :-1], covariance[:-1, -1], alphas, l1_ratio=0)


class ElasticNet(LeastSquares):
    """The elastic net: RSS / 2n + alpha · (l1_ratio · ‖β‖₁ + ½(1 − l1_ratio) · ‖β‖²).

    Args:
        alpha: The penalty: a number, a list of candidates, or "auto".
        l1_ratio: From 0 (Ridge) to 1 (Lasso): a number, a list of candidates, or "auto". glmnet
            calls it alpha.
        cv: The cross-validation scheme; see `Ridge`.
        rule: "min" selects the lowest validation loss, and "1se" the simplest model within one
            standard error of it.
        standardise: Penalise coefficients per standard deviation, so that units do not matter.

    Examples:
        >>> x = [[1, 1], [2, -1], [3, -1], [4, 1]]
        >>> ElasticNet(alpha=0.5, l1_ratio=0.5).fit(x, [2, 4, 6, 8]).coef_.round(2).tolist()
        [1.42, 0.0]
    """

    kind = "elastic_net"

    def __init__(
        self,
        alpha: Any = "auto",
        *,
        l1_ratio: Any = 0.5,
        cv: Any = None,
        rule: str = "min",
        standardise: bool = True,
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.cv = cv
        self.rule = rule
        self.standardise = standardise

    def validate_params(self) -> None:
        super().validate_params()
        self._resolve_grid("alpha", [])
        self._resolve_grid("l1_ratio", [], max_value=1)

    def build_candidates(self, summary: Moments) -> list[Candidate]:
        # This bounds each feature's covariance with y, so the first candidate's coefficients are 0.
        variances = np.diag(summary.compute_covariance(self._get_feature_scale(summary)))
        max_covariance = np.sqrt(variances[:-1].max() * variances[-1]) or 1
        candidates = []
        for l1_ratio in self._resolve_grid("l1_ratio", AUTO_L1_RATIOS, max_value=1):
            if l1_ratio:
                auto_grid = max_covariance / l1_ratio * np.logspace(0, -5, 41)
            else:
                auto_grid = np.logspace(4, -6, 41)
            alphas = self._resolve_grid("alpha", auto_grid)
            candidates += [{"alpha": alpha, "l1_ratio": l1_ratio} for alpha in alphas]
        return candidates

    def _solve_coefficients(
        self,
        covariance: np.ndarray,
        total_weight: float,
        candidates: list[Candidate],
        initial_coef: np.ndarray | None,
    ) -> np.ndarray:
        gram = covariance[:-1, :-1]
        linear_term = covariance[:-1, -1]
        alphas = np.array([candidate["alpha"] for candidate in candidates])
        l1_ratios = np.array([candidate["l1_ratio"] for candidate in candidates])
        coefficients = np.empty((len(candidates), len(linear_term)))
        for l1_ratio in set(l1_ratios):
            is_on_path = l1_ratios == l1_ratio
            path_initial_coef = None if initial_coef is None else initial_coef[is_on_path]
            coefficients[is_on_path] = minimise_quadratic(
                gram, linear_term, alphas[is_on_path], l1_ratio, path_initial_coef
            )
        return coefficients


class Lasso(ElasticNet):
    """The Lasso, which minimises RSS / 2n + alpha · ‖β‖₁ and sets weak coefficients to exactly 0.

    Args:
        alpha: The penalty: a number, a list of candidates, or "auto".
        cv: The cross-validation scheme; see `Ridge`.
        rule: "min" selects the lowest validation loss, and "1se" the simplest model within one
            standard error of it.
        standardise: Penalise coefficients per standard deviation, so that units do not matter.

    Examples:
        >>> x = [[1, 1], [2, -1], [3, -1], [4, 1]]
        >>> Lasso(alpha=0.5).fit(x, [2, 4, 6, 8]).coef_.round(2).tolist()
        [1.55, 0.0]
    """

    kind = "lasso"
    l1_ratio = 1.0

    def __init__(
        self, alpha: Any = "auto", *, cv: Any = None, rule: str = "min", standardise: bool = True
    ) -> None:
        self.alpha = alpha
        self.cv = cv
        self.rule = rule
        self.standardise = standardise
