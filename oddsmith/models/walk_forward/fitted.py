"""The fitted state of one refit: its preprocessor and its prediction function."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy.special import expit
from sklearn import config_context
from sklearn.base import is_classifier

from oddsmith.models.estimators.base import Candidate, CoefficientPath, PathModel
from oddsmith.models.estimators.moments import Sample
from oddsmith.models.walk_forward.schedule import WalkForward

# Maps features and an optional offset to predictions.
PredictFunction = Callable[[np.ndarray, np.ndarray | None], np.ndarray]


@dataclass(frozen=True)
class Preprocessor:
    """Feature preprocessing that was fitted on one training window.

    Attributes:
        feature_names: The names of the output columns.
        bounds: The minimum and maximum of each input column in training. Later values are clipped
            to this range, so that the model never extrapolates.
        transformers: Fitted transformers, which are applied after clipping.
    """

    feature_names: list[str]
    bounds: np.ndarray
    transformers: Sequence[Any] = ()

    @classmethod
    def fit_transform(
        cls, sample: Sample, feature_names: list[str], schedule: WalkForward
    ) -> tuple[Self, Sample]:
        """Fit the transformers of `schedule` on `sample`, whose columns are `feature_names`.

        Returns:
            The preprocessor and the transformed sample.
        """
        bounds = compute_column_bounds(sample.x)
        transformers = schedule.build_transformers()
        for transformer in transformers:
            with config_context(assume_finite=True):  # A panel has no infinite values.
                sample = replace(sample, x=transformer.fit_transform(sample.x))
            feature_names = transformer.get_feature_names_out(feature_names).tolist()
        return cls(feature_names, bounds, transformers), sample

    def transform(self, x: np.ndarray) -> np.ndarray:
        x = np.clip(x, *self.bounds)
        for transformer in self.transformers:
            x = transformer.transform(x)
        return x


@dataclass(frozen=True)
class Refit:
    """The model that was fitted at one refit time.

    Attributes:
        preprocessor: Applied to the features before `predict_preprocessed`.
        predict_preprocessed: The prediction function of the fitted estimator.
        row_count: The number of training rows.
        coefficients: Per standard deviation of each feature; empty unless the model is linear.
        tuned_params: The hyperparameter values that tuning selected.
    """

    preprocessor: Preprocessor
    predict_preprocessed: PredictFunction
    row_count: int
    coefficients: dict[str, float]
    tuned_params: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def from_path(
        cls,
        model: PathModel[Any],
        path: CoefficientPath,
        preprocessor: Preprocessor,
        row_count: int,
        candidate: Candidate,
    ) -> Self:
        """Build the refit of a built-in `model` from a `path` that holds only the selected `candidate`."""

        def predict(x: np.ndarray, offset: np.ndarray | None) -> np.ndarray:
            output = path.predict(x)[:, 0] + (0 if offset is None else offset)
            return expit(output) if is_classifier(model) else output

        standardised_coef = path.coef[0] * path.feature_std
        coefficients = dict(zip(preprocessor.feature_names, standardised_coef, strict=True))
        return cls(preprocessor, predict, row_count, coefficients, candidate)

    def predict(self, x: np.ndarray, offset: np.ndarray | None) -> np.ndarray:
        return self.predict_preprocessed(self.preprocessor.transform(x), offset)


def compute_column_bounds(x: np.ndarray) -> np.ndarray:
    """Return two rows: the minimum and maximum of each column of `x`, or NaN for an empty column."""
    return np.array([np.fmin.reduce(x, axis=0), np.fmax.reduce(x, axis=0)])
