import numpy as np
from pytest import approx
from sklearn import metrics
from sklearn.calibration import calibration_curve

from oddsmith.models import (
    brier_decomposition,
    calibration,
    classification_metrics,
    confusion_matrix,
    regression_metrics,
)
from tests.models.helpers import make_miscalibrated_forecasts


def test_metrics_match_sklearn():
    actual, probability = make_miscalibrated_forecasts()
    predicted = probability > 0.4
    assert classification_metrics(actual, probability, threshold=0.4) == approx(
        {
            "accuracy": metrics.accuracy_score(actual, predicted),
            "precision": metrics.precision_score(actual, predicted),
            "recall": metrics.recall_score(actual, predicted),
            "f1": metrics.f1_score(actual, predicted),
            "auc": metrics.roc_auc_score(actual, probability),
            "log_loss": metrics.log_loss(actual, probability),
            "brier": metrics.brier_score_loss(actual, probability),
        }
    )
    expected_r2 = metrics.r2_score(actual.astype(int), probability)
    assert regression_metrics(actual, probability)["r2"] == approx(expected_r2)
    bin_table = calibration(actual, probability)["observed", "forecast"]
    expected_bins = np.array(calibration_curve(actual, probability, n_bins=10))
    assert approx(expected_bins) == bin_table.to_numpy().T


def test_undefined_metrics_are_none():
    scores = classification_metrics([0, 0], [0.1, 0.2])
    assert [scores[name] for name in ("precision", "recall", "auc")] == [None] * 3
    assert scores["accuracy"] == 1


def test_confusion_matrix_splits_fractional_label_between_classes():
    assert confusion_matrix([0.5, 1], [0.9, 0.9])["predicted_1"].to_list() == [0.5, 1.5]


def test_brier_decomposition_is_exact_for_binned_forecasts():
    actual, probability = make_miscalibrated_forecasts()
    terms = brier_decomposition(actual, np.floor(probability * 10) / 10 + 0.05)
    assert terms["within_bins"] == approx(0, abs=1e-12)
    assert terms["uncertainty"] == approx(actual.mean() * (1 - actual.mean()))
    assert terms["reliability"] > 0.005
