"""Labelled rows, grouped by when their labels became known.

Forward tuning gets its rows only from here, so it cannot read a label before it is known.

Each fit time and each start of a training window is a cutoff. The rows whose labels became known
between two consecutive cutoffs form a `Block`, so every training window is a sequence of complete
blocks. Each block is summarised once and summaries are merged, so a refit need not read the rows again.
"""

from collections import deque
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from oddsmith._core.parallel import parallel_map
from oddsmith.models.estimators.base import PathModel, validate_feature_count
from oddsmith.models.walk_forward.fitted import Preprocessor, compute_column_bounds
from oddsmith.models.walk_forward.panel import Panel, group_rows
from oddsmith.models.walk_forward.schedule import WalkForward


@dataclass(eq=False)
class Segment:
    """The rows of one block that are in one fit's test period, and so are validation data for it.

    Attributes:
        rows: Indices into `panel`.
        cutoff: The time by which all of their labels were known.
        fit_index: The last fit at or before the rows' times; −1 before the first fit.
    """

    model: PathModel[Any]
    panel: Panel
    rows: np.ndarray
    cutoff: int
    fit_index: int
    summary: Any = field(init=False)
    bounds: np.ndarray = field(init=False)

    @property
    def total_weight(self) -> float:
        return float(self.panel.weight[self.rows].sum())

    def summarise_rows(self) -> None:
        """Set `summary` and `bounds` from the untransformed rows."""
        sample = self.panel.get_sample(self.rows)
        self.summary = self.model.summarise_sample(sample)
        self.bounds = compute_column_bounds(sample.x)

    def get_validation_summary(self, preprocessor: Preprocessor) -> Any:
        """Return the summary of the rows after the transformers of `preprocessor`."""
        # Without transformers, skip the clipping to the training range. That avoids reading the rows
        # again, and can only favour stronger penalties.
        if not preprocessor.transformers:
            return self.summary
        sample = self.panel.get_sample(self.rows)
        return self.model.summarise_sample(replace(sample, x=preprocessor.transform(sample.x)))


class Block(NamedTuple):
    """The rows whose labels became known after the previous cutoff and by `cutoff`.

    `summary` is None if the schedule has transformers, because each fit transforms the rows differently.
    """

    segments: list[Segment]
    cutoff: int
    summary: Any


class TrainingSet(NamedTuple):
    """The model's `summary` of `row_count` training rows, after their `preprocessor` was applied."""

    summary: Any
    row_count: int
    preprocessor: Preprocessor


class TrainingBlocks:
    """A panel's rows, released as their labels become known. A `fit_index` indexes `fit_times`."""

    def __init__(
        self, model: PathModel[Any], panel: Panel, fit_times: np.ndarray, schedule: WalkForward
    ) -> None:
        self.model = model
        self.panel = panel
        self.schedule = schedule
        self.fit_times = fit_times
        self.window_starts = schedule.compute_window_starts(fit_times)
        self._has_transformers = bool(schedule.build_transformers())
        cutoffs = np.unique(np.concatenate([fit_times, self.window_starts]))
        # A label that becomes known after the last fit is in no block.
        rows_by_cutoff = group_rows(np.searchsorted(cutoffs, panel.known_at), len(cutoffs))
        blocks = parallel_map(
            lambda arguments: self._build_block(*arguments),
            zip(cutoffs, rows_by_cutoff, strict=True),
        )
        self._blocks = [block for block in blocks if block.segments]
        self._pending_blocks = deque(self._blocks)

    def advance_to_fit(self, fit_index: int) -> list[Segment]:
        """Return the segments that became known since the last call, up to the time of `fit_index`."""
        new_segments = []
        while self._pending_blocks and self._pending_blocks[0].cutoff <= self.fit_times[fit_index]:
            new_segments += self._pending_blocks.popleft().segments
        return new_segments

    def find_fit_indices(self, times: np.ndarray) -> np.ndarray:
        """Return the index of the last fit at or before each of `times`."""
        return np.searchsorted(self.fit_times, times, side="right") - 1

    def is_in_window(self, cutoff: int, fit_index: int) -> bool:
        """Return whether the block that ends at `cutoff` is in the training window of `fit_index`."""
        return bool(self.window_starts[fit_index] < cutoff <= self.fit_times[fit_index])

    def build_training_set(self, fit_index: int) -> TrainingSet:
        blocks = [block for block in self._blocks if self.is_in_window(block.cutoff, fit_index)]
        segments = [segment for block in blocks for segment in block.segments]
        row_count = sum(len(segment.rows) for segment in segments)
        self.schedule.validate_label_count(row_count)
        feature_names = self.panel.features.columns
        if not self._has_transformers:
            summary = self.model.merge_summaries([block.summary for block in blocks])
            bounds = compute_column_bounds(np.vstack([segment.bounds for segment in segments]))
            return TrainingSet(summary, row_count, Preprocessor(feature_names, bounds))
        # Transformers are fitted on this window, so precomputed summaries cannot be reused.
        sample = self.panel.get_sample(np.concatenate([segment.rows for segment in segments]))
        preprocessor, sample = Preprocessor.fit_transform(sample, feature_names, self.schedule)
        validate_feature_count(len(preprocessor.feature_names))
        return TrainingSet(self.model.summarise_sample(sample), row_count, preprocessor)

    def _build_block(self, cutoff: int, rows: np.ndarray) -> Block:
        fit_indices = self.find_fit_indices(self.panel.time[rows])
        distinct_fit_indices = np.flatnonzero(np.bincount(fit_indices + 1)) - 1
        segments = [
            Segment(self.model, self.panel, rows[fit_indices == fit_index], cutoff, fit_index)
            for fit_index in distinct_fit_indices.tolist()
        ]
        if self._has_transformers or not segments:
            return Block(segments, cutoff, None)
        for segment in segments:
            segment.summarise_rows()
        summary = self.model.merge_summaries([segment.summary for segment in segments])
        return Block(segments, cutoff, summary)
