"""The entry point of walk-forward forecasting."""

from collections.abc import Iterable
from typing import Any

import polars as pl

from oddsmith.data_loaders import MarketData
from oddsmith.models.estimators.registry import resolve_estimator
from oddsmith.models.targets.base import Target
from oddsmith.models.walk_forward.forecasts import Forecasts
from oddsmith.models.walk_forward.schedule import WalkForward
from oddsmith.models.walk_forward.study import Study, validate_model_for_target


def forecast(
    features: Iterable[pl.Expr],
    target: Target,
    model: Any,
    data: MarketData,
    *,
    walk_forward: WalkForward | None = None,
    where: pl.Expr | None = None,
) -> Forecasts:
    """Refit a model on a schedule, and forecast each bar from the first refit onwards out of sample.

    Args:
        features: The indicators to use as predictors.
        target: The quantity to forecast, such as `PriceChange("5d")`.
        model: A built-in estimator, its `kind` (such as "ridge"), or any scikit-learn estimator.
        data: The market data, from `load`.
        walk_forward: The refit schedule. None uses `WalkForward()`.
        where: A boolean expression. Only the bars on which it is true are used.

    Returns:
        The forecasts, their scores and a record of each refit.

    Examples:
        >>> from oddsmith.data_loaders import load
        >>> from oddsmith.indicators import momentum
        >>> from oddsmith.models import PriceChange, Ridge
        >>> forecasts = forecast([momentum("3d")], PriceChange("5d"), Ridge(), load("simulated"))
        >>> forecasts.r2_os < 0.002  # The simulated prices are fair.
        True
    """
    model = resolve_estimator(model)
    validate_model_for_target(model, target)
    return Study(features, target, data, walk_forward, where).build_forecasts(model)
