"""Estimators, targets, tuning, walk-forward and evaluation."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from oddsmith.models.analysis.metrics import (
    brier_decomposition,
    calibration,
    classification_metrics,
    confusion_matrix,
    regression_metrics,
    roc_curve,
)
from oddsmith.models.estimators.penalty import Penalty, convert_penalty
from oddsmith.models.targets.base import Benchmark, BenchmarkContext, Target
from oddsmith.models.targets.builtin import Direction, Outcome, PriceChange
from oddsmith.models.walk_forward.forecasts import Forecasts
from oddsmith.models.walk_forward.panel import dataset
from oddsmith.models.walk_forward.schedule import WalkForward
from oddsmith.models.walk_forward.scores import Scores

if TYPE_CHECKING:
    from oddsmith.models.analysis.factors import factor_regression
    from oddsmith.models.analysis.feature_analysis import (
        feature_importance,
        leave_each_out,
        welch_goyal,
        welch_goyal_series,
    )
    from oddsmith.models.analysis.plots import (
        plot_bias_variance,
        plot_calibration,
        plot_coefficient_paths,
        plot_roc,
        plot_train_test_error,
        plot_validation_curve,
    )
    from oddsmith.models.estimators.cross_validation import PurgedKFold
    from oddsmith.models.estimators.linear import ElasticNet, Lasso, Ridge
    from oddsmith.models.estimators.logistic import Logistic
    from oddsmith.models.estimators.subset_selection import (
        OLS,
        PCR,
        BestSubset,
        PostLasso,
        Stepwise,
    )
    from oddsmith.models.estimators.transforms import Interactions, Winsoriser
    from oddsmith.models.walk_forward.runner import forecast

# These modules import scikit-learn, which takes a second, so they are imported on first use.
_LAZY_MODULES = (
    "analysis.feature_analysis",
    "analysis.factors",
    "analysis.plots",
    "estimators.linear",
    "estimators.logistic",
    "estimators.subset_selection",
    "estimators.transforms",
    "estimators.cross_validation",
    "walk_forward.runner",
)


def __getattr__(name: str) -> Any:
    for module in (
        import_module(f"{__name__}.{path}") for path in _LAZY_MODULES if name in __all__
    ):
        if hasattr(module, name):
            return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


__all__ = [
    "OLS",
    "PCR",
    "Benchmark",
    "BenchmarkContext",
    "BestSubset",
    "Direction",
    "ElasticNet",
    "Forecasts",
    "Interactions",
    "Lasso",
    "Logistic",
    "Outcome",
    "Penalty",
    "PostLasso",
    "PriceChange",
    "PurgedKFold",
    "Ridge",
    "Scores",
    "Stepwise",
    "Target",
    "WalkForward",
    "Winsoriser",
    "brier_decomposition",
    "calibration",
    "classification_metrics",
    "confusion_matrix",
    "convert_penalty",
    "dataset",
    "factor_regression",
    "feature_importance",
    "forecast",
    "leave_each_out",
    "plot_bias_variance",
    "plot_calibration",
    "plot_coefficient_paths",
    "plot_roc",
    "plot_train_test_error",
    "plot_validation_curve",
    "regression_metrics",
    "roc_curve",
    "welch_goyal",
    "welch_goyal_series",
]
