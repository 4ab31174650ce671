"""Attribution of walk-forward forecasts to features."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from oddsmith.models.walk_forward.fitted import Refit
from oddsmith.models.walk_forward.panel import Panel

MAX_PERMUTED_ROWS = 200_000


class RefitHistory(NamedTuple):
    """The fitted models of a walk-forward.

    Attributes:
        features: The names of the input columns.
        refits_by_time: Each refit, by its time in microseconds.
    """

    features: list[str]
    refits_by_time: dict[int, Refit]

    def compute_contributions(
        self, x: np.ndarray, times: np.ndarray, offset: np.ndarray | None
    ) -> np.ndarray:
        """Compute each forecast minus the forecast with one feature set to its training mean.

        For a linear model, this is coefficient × (value − mean).

        Args:
            x: The feature values.
            times: Each row's time in microseconds, which selects the refit.
            offset: Each row's offset, if the target has one.

        Returns:
            An array with the shape of `x`, with NaN in rows before the first refit.
        """
        contributions = np.full(x.shape, np.nan)
        for refit, indices in self._group_by_refit(times):
            period_x = x[indices]
            period_offset = None if offset is None else offset[indices]
            forecast = refit.predict(period_x, period_offset)
            for column in range(x.shape[1]):
                masked_x = period_x.copy()
                masked_x[:, column] = np.nan  # The model imputes the training mean.
                contributions[indices, column] = forecast - refit.predict(masked_x, period_offset)
        return contributions

    def compute_importance(
        self, panel: Panel, benchmark: np.ndarray, is_scored: np.ndarray
    ) -> pl.DataFrame:
        """Compute permutation importance: the decrease in R²_OS when a feature is shuffled.

        Values are shuffled within each refit's test period, and no model is refitted.

        Args:
            panel: The features and labels.
            benchmark: The benchmark forecast of each row.
            is_scored: A mask of the rows to evaluate.

        Returns:
            `feature` and `importance`, in descending order of importance.
        """
        rng = np.random.default_rng(0)
        rows = np.flatnonzero(is_scored & ~np.isnan(panel.label) & ~np.isnan(benchmark))
        rows = np.sort(rng.permutation(rows)[:MAX_PERMUTED_ROWS])
        sse_increase = np.zeros(len(self.features))
        for refit, indices in self._group_by_refit(panel.time[rows]):
            sample = panel.get_sample(rows[indices])
            sse = sample.weight @ (sample.y - refit.predict(sample.x, sample.offset)) ** 2
            for column in range(len(self.features)):
                shuffled_x = sample.x.copy()
                shuffled_x[:, column] = rng.permutation(shuffled_x[:, column])
                forecast = refit.predict(shuffled_x, sample.offset)
                sse_increase[column] += sample.weight @ (sample.y - forecast) ** 2 - sse
        benchmark_sse = panel.weight[rows] @ (panel.label[rows] - benchmark[rows]) ** 2
        importance = sse_increase / benchmark_sse if benchmark_sse else [None] * len(sse_increase)
        table = pl.DataFrame(
            {"feature": self.features, "importance": pl.Series(importance, dtype=pl.Float64)}
        )
        return table.sort("importance", descending=True, maintain_order=True)

    def _group_by_refit(self, times: np.ndarray) -> Iterator[tuple[Refit, np.ndarray]]:
        """Yield each refit with the indices of the `times` that fall in its test period."""
        refit_indices = np.searchsorted(list(self.refits_by_time), times, side="right") - 1
        for refit_index, refit in enumerate(self.refits_by_time.values()):
            indices = np.flatnonzero(refit_indices == refit_index)
            if len(indices):
                yield refit, indices
