"""Logistic regression with an elastic-net penalty and an offset."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from scipy.special import expit, logit
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from oddsmith._core.errors import OddsmithError
from oddsmith.models.estimators.base import (
    Candidate,
    CoefficientPath,
    PathModel,
    build_sample,
    centre_and_impute,
)
from oddsmith.models.estimators.inference import build_regression_table
from oddsmith.models.estimators.linear import AUTO_L1_RATIOS
from oddsmith.models.estimators.moments import Moments, Sample
from oddsmith.models.estimators.newton import LogLoss, compute_softplus, fit_logistic
from oddsmith.models.estimators.quadratic import FitError


@dataclass(frozen=True)
class SampleBlocks:
    """Blocks of rows and their joint moments. The blocks stay separate, so merging copies no data."""

    samples: list[Sample]
    moments: Moments

    @cached_property
    def objective(self) -> LogLoss:
        """The log loss on the concatenated, centred and imputed rows."""
        y = np.concatenate([sample.y for sample in self.samples])
        weight = np.concatenate([sample.weight for sample in self.samples])
        offset = np.concatenate([_get_offset(sample) for sample in self.samples])
        design = np.ones((len(y), len(self.moments.mean)), order="F")
        start = 0
        for sample in self.samples:
            stop = start + len(sample.y)
            design[start:stop, :-1] = centre_and_impute(sample.x, self.moments.mean[:-1])
            start = stop
        design[:, :-1][:, self.moments.std[:-1] == 0] = 0
        return LogLoss(design, y, weight / weight.sum(), offset)


class Logistic(ClassifierMixin, PathModel[SampleBlocks]):
    """Logistic regression: mean log loss + alpha · (l1_ratio · ‖β‖₁ + ½(1 − l1_ratio) · ‖β‖²).

    This is the scale of scikit-learn's `SGDClassifier`; `LogisticRegression` has C = 1 / (n alpha).
    With an offset the intercept is penalised too, so a large alpha shrinks the log-odds to the offset.

    Args:
        alpha: The penalty: a number, a list of candidates, or "auto". 0 is no penalty.
        l1_ratio: From 0 (an L2 penalty) to 1 (an L1 penalty).
        class_weight: "balanced", or a dict with a weight for each class. It affects the fit and the
            decision threshold of `predict`. `predict_proba` corrects for the shift in log-odds that
            it causes, so bets are sized on unbiased probabilities.
        cv: The cross-validation scheme; see `Ridge`.
        rule: "min" selects the lowest validation loss, and "1se" the simplest model within one
            standard error of it.
        standardise: Penalise coefficients per standard deviation, so that units do not matter.

    Attributes:
        coef_: The change in the log-odds of `classes_[1]` per unit of each feature.
        intercept_: The log-odds of `classes_[1]` when all features are 0.
        threshold_: The probability above which `predict` returns `classes_[1]`.

    Examples:
        >>> model = Logistic(alpha=0).fit([[0]] * 4 + [[1]] * 4, [0, 0, 0, 1, 0, 1, 1, 1])
        >>> model.predict_proba([[0], [1]])[:, 1].round(2).tolist()
        [0.25, 0.75]
    """

    kind = "logistic"

    def __init__(
        self,
        alpha: Any = "auto",
        *,
        l1_ratio: Any = 0.0,
        class_weight: Any = None,
        cv: Any = None,
        rule: str = "min",
        standardise: bool = True,
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.class_weight = class_weight
        self.cv = cv
        self.rule = rule
        self.standardise = standardise

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None, groups: Any = None
    ) -> Self:
        """Fit the model, and tune each parameter that is "auto" or a list.

        Args:
            X: The features, with rows in chronological order.
            y: Labels of exactly two classes.
            sample_weight: The weight of each row.
            offset: Log-odds to add to the model's output, for each row.
            groups: The table from `dataset`, for purged folds.

        Returns:
            The fitted estimator.
        """
        X, y = validate_data(self, X, y, dtype=np.float64, ensure_all_finite="allow-nan")
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) != 2:
            raise OddsmithError(
                "Only binary classification is supported. "
                f"y has {len(self.classes_)} class{'' if len(self.classes_) == 1 else 'es'}.",
                "pass labels of exactly two classes.",
            )
        self._sample = build_sample(X, labels, sample_weight, offset)
        self.fit_sample(self._sample, groups)
        positive_rate = np.average(self._sample.y, weights=self._sample.weight)
        negative_weight, positive_weight = self._get_class_weights(positive_rate)
        self.threshold_ = negative_weight / (negative_weight + positive_weight)
        self.coef_ = self._coef[None]
        self.intercept_ = np.array([self._intercept])
        return self

    def decision_function(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Return the log-odds of `classes_[1]` for `X` and `offset`, minus those of `threshold_`."""
        return self._predict_linear(X, offset) - logit(self.threshold_)

    def predict_proba(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Return one column of probabilities for each class. `offset` is in log-odds."""
        log_odds = self._predict_linear(X, offset)
        return np.column_stack([expit(-log_odds), expit(log_odds)])

    def predict(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Return the predicted class of each row of `X`. `offset` is in log-odds."""
        is_positive = self.decision_function(X, offset=offset) > 0
        return self.classes_[is_positive.astype(int)]

    def summary(
        self, *, errors: str = "plain", lags: int | None = None, groups: Any = None
    ) -> pl.DataFrame:
        """Return the regression table of the fitted model, with odds ratios.

        Args:
            errors: The type of standard errors: "plain", "robust", "hac" or "cluster".
            lags: The number of lags for "hac".
            groups: The cluster of each row, for "cluster".

        Returns:
            The columns of `OLS.summary`, and `odds_ratio` with its 95% confidence interval
            (`odds_low`, `odds_high`). A penalty or class weights bias the estimates, so the
            standard errors, tests and intervals of such a fit are null.
        """
        table = build_regression_table(self, self._sample, errors=errors, lags=lags, groups=groups)
        if self.alpha_ or self.class_weight is not None:
            null_columns = table.drop("term", "coefficient").columns
            table = table.with_columns(pl.lit(None, pl.Float64).alias(x) for x in null_columns)
        return table.with_columns(
            odds_ratio=pl.col("coefficient").exp(),
            odds_low=pl.col("low").exp(),
            odds_high=pl.col("high").exp(),
        )

    def validate_params(self) -> None:
        super().validate_params()
        self._resolve_grid("alpha", [])
        self._resolve_grid("l1_ratio", [], max_value=1)
        has_positive_weights = isinstance(self.class_weight, dict) and all(
            isinstance(weight, int | float) and 0 < weight < np.inf
            for weight in self.class_weight.values()
        )
        self._require_param(
            "class_weight",
            has_positive_weights or self.class_weight in (None, "balanced"),
            '"balanced", or a dict of weights above 0',
        )

    def summarise_sample(self, sample: Sample) -> SampleBlocks:
        return SampleBlocks([sample], Moments.from_rows(sample.x, sample.y, sample.weight))

    def merge_summaries(self, summaries: Sequence[SampleBlocks]) -> SampleBlocks:
        samples = [sample for summary in summaries for sample in summary.samples]
        return SampleBlocks(samples, Moments.merge([summary.moments for summary in summaries]))

    def build_candidates(self, summary: SampleBlocks) -> list[Candidate]:
        return [
            {"alpha": alpha, "l1_ratio": l1_ratio}
            for l1_ratio in self._resolve_grid("l1_ratio", (*AUTO_L1_RATIOS, 0), max_value=1)
            for alpha in self._resolve_grid("alpha", np.logspace(0 if l1_ratio else 2, -5, 15))
        ]

    def fit_path(
        self,
        summary: SampleBlocks,
        candidates: list[Candidate],
        warm_start: CoefficientPath | None = None,
        *,
        approximate: bool = False,
    ) -> CoefficientPath:
        moments = summary.moments
        positive_rate = moments.mean[-1]
        penalise_intercept = summary.samples[0].offset is not None
        needs_both_classes = (
            not penalise_intercept
            or any(candidate["alpha"] == 0 for candidate in candidates)
            or self.class_weight == "balanced"
        )
        if needs_both_classes and not 1e-12 < positive_rate < 1 - 1e-12:
            raise FitError(
                "The training rows hold only one class.", "train on rows that include both classes."
            )
        feature_mean = moments.mean[:-1]
        feature_std = moments.std[:-1]
        initial_coef = np.zeros((len(candidates), len(feature_mean) + 1))
        if warm_start is not None:
            initial_coef[:, :-1] = warm_start.coef * (feature_std > 0)
            mean_shift = feature_mean - warm_start.feature_mean
            initial_coef[:, -1] = warm_start.centred_intercept + initial_coef[:, :-1] @ mean_shift
        coef = fit_logistic(
            summary.objective.with_class_weights(*self._get_class_weights(positive_rate)),
            candidates,
            initial_coef,
            penalty_scale=np.append(self._get_feature_scale(moments), 1),
            column_std=np.append(feature_std, 1),
            penalise_intercept=penalise_intercept,
            approximate=approximate,
        )
        return CoefficientPath(feature_mean, feature_std, coef[:, -1], coef[:, :-1])

    def compute_losses(self, path: CoefficientPath, summary: SampleBlocks) -> np.ndarray:
        losses = np.zeros(len(path.coef))
        for sample in summary.samples:
            log_odds = path.predict(sample.x) + _get_offset(sample)[:, None]
            losses += (
                sample.weight @ compute_softplus(log_odds) - (sample.weight * sample.y) @ log_odds
            )
        return losses

    def _get_class_weights(self, positive_rate: float) -> tuple[float, float]:
        """Return the weights of the negative and positive class. "balanced" uses `positive_rate`."""
        if self.class_weight is None:
            return 1, 1
        if self.class_weight == "balanced":
            return 0.5 / (1 - positive_rate), 0.5 / positive_rate
        classes = list(getattr(self, "classes_", (0, 1)))
        class_names = [str(label) for label in classes]  # Keys from --set and JSON are strings.
        for key in self.class_weight:
            self._require_param(
                "class_weight", key in classes or key in class_names, f"keys from {class_names}"
            )
        negative_weight, positive_weight = (
            self.class_weight.get(label, self.class_weight.get(str(label), 1)) for label in classes
        )
        return negative_weight, positive_weight

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def _get_offset(sample: Sample) -> np.ndarray:
    return np.zeros(len(sample.y)) if sample.offset is None else sample.offset
