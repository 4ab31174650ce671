"""Base class of the built-in estimators: fit a path of candidates, validate them and select one."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from oddsmith._core.errors import OddsmithError
from oddsmith.models.estimators.cross_validation import (
    CV_NAMES,
    Fold,
    iter_folds,
    partition_by_membership,
)
from oddsmith.models.estimators.moments import Moments, Sample
from oddsmith.models.estimators.quadratic import FitError
from oddsmith.models.estimators.tuning_path import TuningPath

MAX_FEATURES = 2_000
FOLD_BATCH_SIZE = 5

# One combination of hyperparameter values, such as {"alpha": 0.1, "l1_ratio": 0.5}.
Candidate = dict[str, float]


@dataclass(frozen=True)
class CoefficientPath:
    """Linear models fitted on the same rows, one for each candidate.

    Each predicts centred_intercept + (x − feature_mean) · coef. A missing x is imputed with its mean.
    """

    feature_mean: np.ndarray
    feature_std: np.ndarray
    centred_intercept: np.ndarray
    coef: np.ndarray

    def select_candidate(self, index: int) -> CoefficientPath:
        return replace(
            self, centred_intercept=self.centred_intercept[[index]], coef=self.coef[[index]]
        )

    def predict(self, x: np.ndarray) -> np.ndarray:
        """Predict the rows of `x`, with one column for each candidate."""
        return centre_and_impute(x, self.feature_mean) @ self.coef.T + self.centred_intercept


class PathModel[Summary](BaseEstimator, ABC):
    """An estimator that is fitted from mergeable summaries of rows, which refits can reuse.

    Attributes:
        kind: The estimator's name in `--set model=`.
        tuned_parameter: The hyperparameter that varies along the path.
    """

    kind: ClassVar[str]
    tuned_parameter: ClassVar[str] = "alpha"
    cv: Any = None
    rule: str = "min"
    standardise: bool = True

    @abstractmethod
    def summarise_sample(self, sample: Sample) -> Summary:
        """Reduce `sample` to the statistics that fitting and scoring need."""

    @abstractmethod
    def merge_summaries(self, summaries: Sequence[Summary]) -> Summary:
        """Combine `summaries` into the summary of all their rows."""

    @abstractmethod
    def build_candidates(self, summary: Summary) -> list[Candidate]:
        """Build the hyperparameter grid for the rows in `summary`, simplest model first."""

    @abstractmethod
    def fit_path(
        self,
        summary: Summary,
        candidates: list[Candidate],
        warm_start: CoefficientPath | None = None,
        *,
        approximate: bool = False,
    ) -> CoefficientPath:
        """Fit each candidate.

        Args:
            summary: The training rows.
            candidates: The hyperparameter values to fit.
            warm_start: An earlier path to initialise the solver with.
            approximate: Use a loose tolerance, which suffices to validate but not to forecast.
        """

    @abstractmethod
    def compute_losses(self, path: CoefficientPath, summary: Summary) -> np.ndarray:
        """Compute the weighted sum of losses of each candidate in `path` on the rows in `summary`."""

    def validate_params(self) -> None:
        """Raise an `OddsmithError` if a constructor parameter is invalid."""
        self._require_param("rule", self.rule in ("min", "1se"), '"min" or "1se"')
        self._require_param(
            "cv",
            not isinstance(self.cv, str) or self.cv in CV_NAMES,
            f"{', '.join(CV_NAMES)}, a number of folds or a splitter",
        )
        self._require_param("standardise", isinstance(self.standardise, bool), "true or false")

    def fit_sample(self, sample: Sample, groups: Any = None) -> Self:
        """Fit and tune on a validated `sample`. `groups` is passed to the cross-validation splitter."""
        self.validate_params()
        validate_feature_count(sample.x.shape[1])
        summary = self.summarise_sample(sample)
        self.candidates_ = self.build_candidates(summary)
        self.path_ = self.fit_path(summary, self.candidates_)
        self.validation_: Any = None
        self.index_by_rule_ = {"min": 0, "1se": 0}
        if len(self.candidates_) > 1:
            fold_losses, fold_weights = self._cross_validate(sample, groups)
            if self.rule == "1se" and len(fold_weights) < 2:
                raise FitError(
                    'rule="1se" needs at least 2 validation folds for a standard error; got 1.',
                    'use more folds, or rule="min".',
                )
            self.index_by_rule_ = self.select_by_rule(self.candidates_, fold_losses, fold_weights)
            mean_loss, standard_error = compute_validation_curve(fold_losses, fold_weights)
            self.validation_ = pl.DataFrame(self.candidates_).with_columns(
                loss=mean_loss,
                standard_error=standard_error,
                training_loss=self.compute_losses(self.path_, summary) / sample.weight.sum(),
            )
        self.selected_index_ = self.index_by_rule_[self.rule]
        for name, value in self.candidates_[self.selected_index_].items():
            setattr(self, f"{name}_", value)
        self._coef = self.path_.coef[self.selected_index_]
        centred_intercept = self.path_.centred_intercept[self.selected_index_]
        self._intercept = float(centred_intercept - self.path_.feature_mean @ self._coef)
        return self

    def coefficients(self) -> pl.DataFrame:
        """Return the fitted coefficients.

        Returns:
            One row for each `feature`, with its `coefficient` in the units of the data, and
            `per_deviation`, the coefficient per standard deviation of the feature.
        """
        return pl.DataFrame(
            {
                "feature": self.get_feature_names(),
                "coefficient": self._coef,
                "per_deviation": self._coef * self.path_.feature_std,
            }
        )

    def get_feature_names(self) -> list[str]:
        """Return the column names of the training frame, or x0, x1 and so on for an array."""
        check_is_fitted(self)
        default_names = [f"x{index}" for index in range(len(self._coef))]
        return [str(name) for name in getattr(self, "feature_names_in_", default_names)]

    def validate_features(self, x: Any) -> np.ndarray:
        """Check that `x` has the columns of the training data, and convert it to a float array."""
        check_is_fitted(self)
        return validate_data(self, x, reset=False, dtype=np.float64, ensure_all_finite="allow-nan")

    def select_by_rule(
        self, candidates: list[Candidate], fold_losses: np.ndarray, fold_weights: np.ndarray
    ) -> dict[str, int]:
        """Return the index of the candidate that each rule, "min" and "1se", selects.

        Args:
            candidates: The hyperparameter grid, simplest model first.
            fold_losses: Summed losses, with a row for each fold and a column for each candidate.
            fold_weights: The total sample weight of each fold.
        """
        if not fold_weights.any():
            return {"min": 0, "1se": 0}
        mean_loss, standard_error = compute_validation_curve(fold_losses, fold_weights)
        best_index = int(np.argmax(mean_loss <= mean_loss.min() + 1e-12 * mean_loss[0]))
        is_within_one_error = mean_loss <= mean_loss[best_index] + standard_error[best_index]
        is_on_path = get_path_mask(candidates, self.tuned_parameter, best_index)
        return {"min": best_index, "1se": int(np.argmax(is_within_one_error & is_on_path))}

    def build_tuning_path(
        self,
        candidates: list[Candidate],
        path: CoefficientPath,
        feature_names: list[str],
        validation_curve: tuple[np.ndarray, np.ndarray],
        index_by_rule: dict[str, int],
    ) -> TuningPath:
        """Tabulate the validation losses and coefficients along the tuned parameter.

        Args:
            candidates: The hyperparameter grid.
            path: The fit of each candidate.
            feature_names: The name of each coefficient.
            validation_curve: The mean loss and standard error of each candidate.
            index_by_rule: The result of `select_by_rule`.
        """
        parameter = self.tuned_parameter
        mean_loss, standard_error = validation_curve
        indices = np.flatnonzero(get_path_mask(candidates, parameter, index_by_rule["min"]))
        parameter_values = np.array([candidates[index][parameter] for index in indices])
        curve = {
            parameter: parameter_values,
            "loss": mean_loss[indices],
            "standard_error": standard_error[indices],
            "minimum": indices == index_by_rule["min"],
            "one_error": indices == index_by_rule["1se"],
            "chosen": indices == index_by_rule[self.rule],
        }
        coefficients = {
            parameter: np.repeat(parameter_values, len(feature_names)),
            "feature": np.tile(feature_names, len(indices)),
            "coefficient": (path.coef[indices] * path.feature_std).ravel(),
        }
        return TuningPath(pl.DataFrame(curve), pl.DataFrame(coefficients))

    def get_tuning_path(self, feature_names: list[str]) -> TuningPath | None:
        """Return this fit's tuning path, labelled with `feature_names`, or None if it was not tuned."""
        if self.validation_ is None:
            return None
        curve = self.validation_["loss"].to_numpy(), self.validation_["standard_error"].to_numpy()
        return self.build_tuning_path(
            self.candidates_, self.path_, feature_names, curve, self.index_by_rule_
        )

    def _require_param(self, name: str, is_valid: bool, allowed_values: str) -> None:
        if not is_valid:
            raise OddsmithError(
                f"{type(self).__name__}.{name} cannot be {getattr(self, name)!r}.",
                f"use {allowed_values}.",
            )

    def _resolve_grid(self, name: str, auto_grid: Any, max_value: float = np.inf) -> list[float]:
        """Expand the parameter `name` into the values to try, each from 0 to `max_value`.

        "auto" gives `auto_grid`. A number or a list gives its distinct values in descending order.
        """
        value = getattr(self, name)
        if isinstance(value, str) and value == "auto":
            return [float(number) for number in auto_grid]
        grid = list(value) if isinstance(value, list | tuple | np.ndarray) else [value]
        is_numeric = all(isinstance(item, Real) and not isinstance(item, bool) for item in grid)
        is_valid = is_numeric and all(0 <= item <= max_value and np.isfinite(item) for item in grid)
        bounds = "0 or more" if max_value == np.inf else f"from 0 to {max_value:g}"
        self._require_param(
            name, bool(grid) and is_valid, f'a number {bounds}, a list of them, or "auto"'
        )
        return sorted({float(number) for number in grid}, reverse=True)

    def _get_feature_scale(self, moments: Moments) -> np.ndarray:
        """Return the divisor that is applied to each feature before the penalty."""
        feature_std = moments.std[:-1]
        if not self.standardise:
            return np.ones_like(feature_std)
        return np.where(feature_std > 0, feature_std, 1)

    def _cross_validate(self, sample: Sample, groups: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return each fold's summed loss for each candidate, and each fold's total weight."""
        row_count = len(sample.y)
        if row_count < 3:
            raise FitError(
                f"Tuning {self.tuned_parameter} needs at least 3 rows; got n_samples={row_count}.",
                f"set {self.tuned_parameter} to a single value.",
            )
        fold_losses = []
        fold_weights = []
        last_error = FitError("No fold has both training and validation rows.", "use fewer folds.")
        folds = (
            (train, test)
            for train, test in iter_folds(self.cv, row_count, sample.y, groups)
            if sample.weight[train].any() and sample.weight[test].any()
        )
        for train_summary, test_summary, test_weight in self._summarise_folds(sample, folds):
            try:
                path = self.fit_path(train_summary, self.candidates_, self.path_)
            except FitError as error:
                last_error = FitError(f"In every validation fold: {error.problem}", error.hint)
                continue
            fold_losses.append(self.compute_losses(path, test_summary))
            fold_weights.append(test_weight)
        if not fold_losses:
            raise last_error
        return np.array(fold_losses), np.array(fold_weights)

    def _summarise_folds(
        self, sample: Sample, folds: Iterator[Fold]
    ) -> Iterator[tuple[Summary, Summary, float]]:
        """Yield the training summary, validation summary and validation weight of each fold.

        The `folds` overlap, so `sample` is partitioned and each part is summarised once per batch.
        """
        while batch := list(islice(folds, FOLD_BATCH_SIZE)):
            index_sets = [indices for fold in batch for indices in fold]
            parts = partition_by_membership(index_sets, len(sample.y))
            part_summaries = [self.summarise_sample(sample[indices]) for indices, _ in parts]
            set_summaries = [
                self.merge_summaries(
                    [
                        summary
                        for summary, (_, counts) in zip(part_summaries, parts, strict=True)
                        for _ in range(counts[set_index])
                    ]
                )
                for set_index in range(len(index_sets))
            ]
            test_weights = (float(sample.weight[test].sum()) for _, test in batch)
            yield from zip(set_summaries[::2], set_summaries[1::2], test_weights, strict=True)

    def _predict_linear(self, x: Any, offset: Any) -> np.ndarray:
        x = self.validate_features(x)
        output = self.path_.select_candidate(self.selected_index_).predict(x)[:, 0]
        return output if offset is None else output + _broadcast_to_rows("offset", offset, len(x))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def centre_and_impute(x: np.ndarray, feature_mean: np.ndarray) -> np.ndarray:
    """Subtract `feature_mean` from `x`, and set missing values to 0."""
    centred: np.ndarray = x - feature_mean
    np.copyto(centred, 0, where=np.isnan(centred))
    return centred


def build_sample(x: np.ndarray, y: np.ndarray, sample_weight: Any, offset: Any) -> Sample:
    """Validate `sample_weight` and `offset`, and combine them with `x` and `y`."""
    weights = _broadcast_to_rows(
        "sample_weight", 1.0 if sample_weight is None else sample_weight, len(y)
    )
    if (weights < 0).any() or not weights.any():
        raise OddsmithError(
            "sample_weight must be non-negative, and not every weight may be zero; got a minimum "
            f"of {weights.min():g} and a maximum of {weights.max():g}.",
            "use weights of 0 or more, with at least one above 0.",
        )
    offsets = None if offset is None else _broadcast_to_rows("offset", offset, len(y))
    return Sample(x, y.astype(float), weights, offsets)


def compute_validation_curve(
    fold_losses: np.ndarray, fold_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Compute each candidate's mean loss and its standard error across folds.

    `fold_losses` has a row of summed losses for each fold, and `fold_weights` its total weight.
    """
    losses = fold_losses[fold_weights > 0]
    weights = fold_weights[fold_weights > 0]
    mean_loss = losses.sum(axis=0) / weights.sum()
    variance = np.average((losses / weights[:, None] - mean_loss) ** 2, axis=0, weights=weights)
    return mean_loss, np.sqrt(variance / max(len(weights) - 1, 1))


def get_path_mask(candidates: list[Candidate], parameter: str, index: int) -> np.ndarray:
    """Mark the `candidates` that differ from the one at `index` in `parameter` only."""
    reference = {**candidates[index], parameter: 0}
    return np.array([{**candidate, parameter: 0} == reference for candidate in candidates])


def validate_feature_count(feature_count: int) -> None:
    if feature_count > MAX_FEATURES:
        raise OddsmithError(
            f"A model takes at most {MAX_FEATURES:,} features; got {feature_count:,}.",
            "use fewer features.",
        )


def _broadcast_to_rows(name: str, values: Any, row_count: int) -> np.ndarray:
    array = np.asarray(values, dtype=float)
    has_valid_shape = array.shape in ((), (row_count,))
    if not has_valid_shape or not np.isfinite(array).all():
        received = "a value that is not finite" if has_valid_shape else f"shape {array.shape}"
        raise OddsmithError(
            f"{name} must be finite, with shape ({row_count},); got {received}.",
            f"pass one number for each of the {row_count} rows.",
        )
    return np.broadcast_to(array, row_count)
