"""The refit times and training windows of a walk-forward."""

from typing import Any

import numpy as np
from pydantic import Field

from oddsmith._core.durations import format_duration, parse_duration
from oddsmith._core.errors import OddsmithError
from oddsmith._core.settings import Duration, Settings
from oddsmith.models.estimators.quadratic import FitError

MAX_REFITS = 5_000


class WalkForward(Settings):
    """The refit schedule and feature preprocessing of a walk-forward.

    Attributes:
        min_train: The duration from the first bar to the first refit.
        refit_every: The duration between refits.
        window: Train on the labels that became known within this duration before the refit. None
            is an expanding window.
        min_rows: Skip a refit that has fewer training labels than this.
        winsorise: Clip both tails of each feature at this quantile of the training window.
        interactions: Add the product of each pair of features, centred on their training means.

    Examples:
        >>> from oddsmith.data_loaders import load
        >>> from oddsmith.indicators import momentum
        >>> from oddsmith.models import PriceChange, forecast
        >>> schedule = WalkForward(min_train="365d", refit_every="90d")
        >>> forecast([momentum("3d")], PriceChange(), "ridge", load(), walk_forward=schedule).refits.height
        5
    """

    kind = "walk_forward"

    min_train: Duration = "180d"
    refit_every: Duration = "30d"
    window: Duration | None = None
    min_rows: int = Field(default=30, ge=2)
    winsorise: float | None = Field(default=None, gt=0, lt=0.5)
    interactions: bool = False

    def build_transformers(self) -> list[Any]:
        """Build the unfitted transformers for one refit, in the order in which they apply."""
        from oddsmith.models.estimators.transforms import Interactions, Winsoriser

        transformers: list[Any] = []
        if self.winsorise:
            transformers.append(Winsoriser(self.winsorise))
        if self.interactions:
            transformers.append(Interactions())
        return transformers

    def validate_label_count(self, label_count: int) -> None:
        """Raise a `FitError` if `label_count` is less than `min_rows`."""
        if label_count < self.min_rows:
            raise FitError(
                f"Fewer than walk_forward.min_rows={self.min_rows} labels were known.",
                "load more markets, shorten the target's horizon, or lower walk_forward.min_rows.",
            )

    def compute_refit_times(self, start_time: int, end_time: int) -> np.ndarray:
        """Compute the refit times. All times are in microseconds.

        Args:
            start_time: When the first bar opens.
            end_time: When the last bar closes.
        """
        min_train = parse_duration(self.min_train)
        interval = parse_duration(self.refit_every)
        data_duration = end_time - start_time
        if data_duration <= min_train:
            count, unit = format_duration(data_duration // 2).split()
            suggested_min_train = f"{max(int(float(count)), 1)}{unit[0]}"
            raise OddsmithError(
                f"Not enough history to train: the data spans {format_duration(data_duration)}, and "
                f"min_train is {format_duration(min_train)}.",
                f"load more data, or pass --set walk_forward.min_train={suggested_min_train}.",
            )
        refit_count = (data_duration - min_train) // interval + 1
        if refit_count > MAX_REFITS:
            raise OddsmithError(
                f"refit_every={self.refit_every} gives {refit_count:,} refits; the limit is "
                f"{MAX_REFITS:,}.",
                "increase walk_forward.refit_every.",
            )
        return np.arange(start_time + min_train, end_time + 1, interval)

    def compute_window_starts(self, refit_times: np.ndarray) -> np.ndarray:
        """Compute the exclusive lower bound on `known_at` for each of `refit_times`."""
        if self.window is None:
            return np.full(len(refit_times), np.iinfo(np.int64).min)
        return refit_times - parse_duration(self.window)
