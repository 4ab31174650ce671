"""Adapter that fits any scikit-learn estimator, pipeline or hyperparameter search in one refit."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from scipy.special import logit
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from oddsmith._core.errors import OddsmithError, summarize_error
from oddsmith.models.estimators.base import PathModel, centre_and_impute
from oddsmith.models.estimators.classes import expand_fractional_labels, is_classification_model
from oddsmith.models.estimators.cross_validation import Fold, PurgedKFold, iter_folds
from oddsmith.models.estimators.moments import Moments, Sample
from oddsmith.models.estimators.quadratic import FitError

DEFAULT_FOLD_COUNT = 5
# The `market_log_odds` feature is clipped at a price of half the smallest tick from 0 or 1.
MAX_LOG_ODDS = logit(0.9995)


class SklearnAdapter:
    """An estimator fitted on imputed features, which are also standardised unless it is a pipeline.

    If there is an offset, a regressor is fitted on y − offset, and a classifier gets the offset as
    an extra feature. A pipeline that ends in the built-in `Logistic` gets it as a true offset.

    Args:
        model: The estimator, which is fitted in place.
        sample: The training rows.
        feature_names: The names of the columns of `sample.x`.
        get_groups: Maps row indices of `sample` to the `groups` frame of `PurgedKFold`.
    """

    def __init__(
        self,
        model: Any,
        sample: Sample,
        feature_names: list[str],
        get_groups: Callable[[np.ndarray], pl.DataFrame],
    ) -> None:
        self.model = model
        self.feature_names = feature_names
        self.is_classifier = is_classification_model(model)
        self.is_pipeline = isinstance(model.estimator if _is_search(model) else model, Pipeline)
        self.ends_in_built_in = isinstance(model, Pipeline) and isinstance(model[-1], PathModel)
        self.offset_is_feature = (
            self.is_classifier and sample.offset is not None and not self.ends_in_built_in
        )
        moments = Moments.from_rows(
            self._append_offset_feature(sample.x, sample.offset), sample.y, sample.weight
        )
        self.feature_mean = moments.mean[:-1]
        self.feature_std = moments.std[:-1]
        rows = np.arange(len(sample.y))
        if self.is_classifier:
            rows, sample = _to_binary_sample(sample)
        self._fit_model(sample, partial(get_groups, rows))

    def predict(self, x: np.ndarray, offset: np.ndarray | None) -> np.ndarray:
        features = self._preprocess_features(x, offset)
        if self.is_classifier:
            predict_params = {"offset": offset} if self.ends_in_built_in else {}
            return np.asarray(self.model.predict_proba(features, **predict_params))[:, 1]
        return np.ravel(self.model.predict(features)) + (0 if offset is None else offset)

    def get_coefficients(self) -> dict[str, float]:
        """Return the coefficient of each feature, or an empty dict if the estimator is not linear."""
        estimator = self.model.best_estimator_ if _is_search(self.model) else self.model
        coef = np.ravel(getattr(estimator, "coef_", []))
        if len(coef) != len(self.feature_mean):
            return {}
        return dict(zip(self.feature_names, coef, strict=False))  # Omits `market_log_odds`.

    def _fit_model(self, sample: Sample, get_groups: Callable[[], pl.DataFrame]) -> None:
        y = sample.y if self.is_classifier or sample.offset is None else sample.y - sample.offset
        prefix, final_estimator = _find_final_estimator(self.model)
        fit_params: dict[str, Any] = {}
        if np.ptp(sample.weight) > 0 and has_fit_parameter(final_estimator, "sample_weight"):
            fit_params[f"{prefix}sample_weight"] = sample.weight
        if self.ends_in_built_in:
            fit_params[f"{prefix}groups"] = get_groups()  # So that its folds are purged.
            fit_params[f"{prefix}offset"] = sample.offset if self.is_classifier else None
        _set_random_states(self.model)
        _configure_cross_validation(self.model, y, get_groups)
        try:
            self.model.fit(self._preprocess_features(sample.x, sample.offset), y, **fit_params)
        except FitError:
            raise
        except ValueError as error:
            raise OddsmithError(
                f"{type(self.model).__name__} failed to fit: {summarize_error(error)}.",
                "check its parameters, or fit it directly on oddsmith.models.dataset(...).",
            ) from error

    def _append_offset_feature(self, x: np.ndarray, offset: np.ndarray | None) -> np.ndarray:
        if offset is None or not self.offset_is_feature:
            return x
        return np.column_stack([x, offset.clip(-MAX_LOG_ODDS, MAX_LOG_ODDS)])

    def _preprocess_features(self, x: np.ndarray, offset: np.ndarray | None) -> Any:
        x = self._append_offset_feature(x, offset)
        if self.is_pipeline:
            names = self.feature_names + (["market_log_odds"] if self.offset_is_feature else [])
            return pl.from_numpy(np.where(np.isnan(x), self.feature_mean, x), names, orient="row")
        scale = np.where(self.feature_std > 0, self.feature_std, np.inf)
        return centre_and_impute(x, self.feature_mean) / scale


def get_tuned_params(model: Any) -> dict[str, Any]:
    """Return the hyperparameters that a fitted `model` selected, as floats or strings."""
    estimator = model[-1] if isinstance(model, Pipeline) else model
    params = dict(getattr(estimator, "best_params_", {}))
    if hasattr(estimator, "cv") and np.isscalar(getattr(estimator, "alpha_", None)):
        params["alpha"] = estimator.alpha_
    grid = getattr(estimator, "cv_results_", {}).get("params", [params])

    def is_numeric(name: str) -> bool:
        return all(isinstance(point.get(name, 0), int | float | np.number) for point in grid)

    return {
        name: float(value) if is_numeric(name) else str(value) for name, value in params.items()
    }


def _is_search(model: Any) -> bool:
    """Return whether `model` is a hyperparameter search, such as `GridSearchCV`."""
    has_search_space = hasattr(model, "param_grid") or hasattr(model, "param_distributions")
    return has_search_space and hasattr(model, "estimator")


def _find_final_estimator(model: Any) -> tuple[str, Any]:
    """Unwrap pipelines and searches. Return the prefix of the fit parameters, and the estimator."""
    if isinstance(model, Pipeline):
        prefix, estimator = _find_final_estimator(model[-1])
        return f"{model.steps[-1][0]}__{prefix}", estimator
    return _find_final_estimator(model.estimator) if _is_search(model) else ("", model)


def _set_random_states(model: Any) -> None:
    """Set each `random_state` of `model` that is None to 0, so that a run is reproducible."""
    if hasattr(model, "get_params"):
        unseeded_names = [
            name
            for name, value in model.get_params().items()
            if name.endswith("random_state") and value is None
        ]
        model.set_params(**dict.fromkeys(unseeded_names, 0))


def _to_binary_sample(sample: Sample) -> tuple[np.ndarray, Sample]:
    """Expand split payouts into one row per class. Return the source row indices and the new sample."""
    rows, y, class_fractions = expand_fractional_labels(sample.y)
    if y.min() == y.max():
        raise FitError("The training rows hold only one class.", "train on more rows.")
    return rows, replace(sample[rows], y=y, weight=sample.weight[rows] * class_fractions)


def _configure_cross_validation(
    model: Any, y: np.ndarray, get_groups: Callable[[], pl.DataFrame]
) -> None:
    """Replace the `cv` of `model`, or of a pipeline's steps, with purged folds of the training rows.

    The labels of adjacent bars overlap, so unpurged folds would reward a model that memorises them.
    """
    steps = [step for _, step in model.steps] if isinstance(model, Pipeline) else [model]
    for step in steps:
        if isinstance(step, PathModel) or not hasattr(step, "cv"):
            continue
        cv = step.cv
        if isinstance(cv, KFold | StratifiedKFold):
            cv = cv.n_splits
        if cv is None or isinstance(cv, int):
            cv = PurgedKFold(cv or DEFAULT_FOLD_COUNT, by=None)
        if isinstance(cv, PurgedKFold) or cv in ("forward", "purged"):
            step.cv = _filter_trainable_folds(list(iter_folds(cv, len(y), y, get_groups())), y)
        if not _is_search(step):
            continue
        # By default, a search scores failed fits as NaN and can then select the first candidate.
        step.error_score = "raise"
        if step.scoring is None:
            # Accuracy, the default score of a classifier, ignores whether probabilities are calibrated.
            has_probabilities = hasattr(step.estimator, "predict_proba")
            step.scoring = "neg_brier_score" if has_probabilities else "neg_mean_squared_error"


def _filter_trainable_folds(folds: list[Fold], y: np.ndarray) -> list[Fold]:
    trainable_folds = [(train, test) for train, test in folds if len(train) and np.ptp(y[train])]
    if not trainable_folds:
        raise FitError(
            "No purged fold has labels to train on.",
            "increase walk_forward.min_train, or pass cv=PurgedKFold(by=None, embargo=None).",
        )
    return trainable_folds
