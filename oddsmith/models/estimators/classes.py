"""Classifier detection and class labels."""

from typing import Any

import numpy as np


def is_classification_model(model: Any) -> bool:
    """Return whether `model` is a classifier. It need not implement scikit-learn's tags."""
    from sklearn.base import is_classifier

    has_tags = hasattr(model, "__sklearn_tags__")
    return hasattr(model, "predict_proba") or (has_tags and is_classifier(model))


def expand_fractional_labels(y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Convert labels from 0 to 1 into weighted binary labels.

    A fractional value in `y`, such as a split payout of 0.5, becomes one row of each class.

    Returns:
        For each output row: its index in `y`, its class and its weight.
    """
    is_fractional = (y > 0) & (y < 1)
    source_rows = np.repeat(np.arange(len(y)), 1 + is_fractional)
    is_duplicate = np.append(False, source_rows[1:] == source_rows[:-1])
    labels = np.where(is_fractional[source_rows], is_duplicate, y[source_rows]).astype(int)
    return source_rows, labels, np.where(labels == 1, y[source_rows], 1 - y[source_rows])
