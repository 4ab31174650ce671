"""Forward tuning: each refit selects the candidate with the lowest out-of-sample loss so far.

Every fit solves for all candidates. When the labels of its test period become known, they add to
each candidate's loss. Earlier refits therefore serve as the validation folds of later ones.
"""

from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from oddsmith._core.parallel import prefetch_map
from oddsmith.models.estimators.base import (
    Candidate,
    CoefficientPath,
    PathModel,
    compute_validation_curve,
)
from oddsmith.models.estimators.quadratic import FitError
from oddsmith.models.estimators.tuning_path import TuningPath
from oddsmith.models.walk_forward.fitted import Preprocessor, Refit
from oddsmith.models.walk_forward.panel import Panel
from oddsmith.models.walk_forward.schedule import WalkForward
from oddsmith.models.walk_forward.training_blocks import Segment, TrainingBlocks, TrainingSet

# The first refit has no earlier folds, so this many warm-up fits are made inside its training window.
WARM_UP_FITS = 4
# All rows of a market share one payout, so a few markets can favour an overfitted model by chance.
# The simplest candidate is used until the validation data has this many markets.
MIN_VALIDATION_MARKETS = 30
# Exclude folds trained on less than this fraction of the current rows: they favour a larger alpha.
MIN_FOLD_FRACTION = 1 / 6


class PathFit(NamedTuple):
    """The fit of all candidates on one training window."""

    path: CoefficientPath
    row_count: int
    preprocessor: Preprocessor


class SegmentLoss(NamedTuple):
    """Each candidate's summed validation loss on one segment."""

    cutoff: int
    fit_index: int
    losses: np.ndarray
    weight: float


class FoldLosses(NamedTuple):
    """The validation data of the fit `fit_index`: summed losses and total weight for each fold."""

    fit_index: int
    losses: np.ndarray
    weights: np.ndarray


class ForwardTuner:
    """Refits and tunes a built-in estimator. Fit indices count the warm-up fits, then the refits."""

    def __init__(
        self, model: PathModel[Any], panel: Panel, refit_times: np.ndarray, schedule: WalkForward
    ) -> None:
        self.model = model
        self.panel = panel
        start_time = min(panel.time.min(), refit_times[0])
        warm_up_times = np.linspace(start_time, refit_times[0], WARM_UP_FITS + 2)[1:-1]
        fit_times = np.concatenate([warm_up_times.astype(np.int64), refit_times])
        self.blocks = TrainingBlocks(model, panel, fit_times, schedule)
        self._training_set_futures = prefetch_map(
            self.blocks.build_training_set, range(WARM_UP_FITS, len(fit_times))
        )
        self.candidates: list[Candidate] = []
        self.path_fits: dict[int, PathFit] = {}
        self.segment_losses: list[SegmentLoss] = []
        self.unscored_segments: list[Segment] = []
        self._latest_folds: FoldLosses | None = None

    def refit(self, refit_index: int) -> Refit:
        """Return the model as of `refit_times[refit_index]`. Call it with consecutive indices."""
        fit_index = WARM_UP_FITS + refit_index
        self.unscored_segments += self.blocks.advance_to_fit(fit_index)
        training_set = next(self._training_set_futures).result()
        if not self.candidates:
            self.candidates = self.model.build_candidates(training_set.summary)
            self._run_warm_up_fits(fit_count=fit_index)
        self._score_new_segments()

        best_index = self._select_candidate(fit_index, training_set.row_count)
        candidate = self.candidates[best_index]
        warm_start = self._fit_all_candidates(fit_index, training_set).select_candidate(best_index)
        path = self.model.fit_path(training_set.summary, [candidate], warm_start)
        return Refit.from_path(
            self.model, path, training_set.preprocessor, training_set.row_count, candidate
        )

    def get_latest_tuning_path(self) -> TuningPath | None:
        """Return the tuning path of the latest refit, or None if it was not tuned."""
        if self._latest_folds is None or self._latest_folds.fit_index not in self.path_fits:
            return None
        fit_index, losses, weights = self._latest_folds
        path_fit = self.path_fits[fit_index]
        return self.model.build_tuning_path(
            self.candidates,
            path_fit.path,
            path_fit.preprocessor.feature_names,
            compute_validation_curve(losses, weights),
            self.model.select_by_rule(self.candidates, losses, weights),
        )

    def _run_warm_up_fits(self, fit_count: int) -> None:
        if len(self.candidates) == 1:
            return
        for fit_index in range(fit_count):
            with suppress(FitError):
                self._fit_all_candidates(fit_index, self.blocks.build_training_set(fit_index))

    def _fit_all_candidates(self, fit_index: int, training_set: TrainingSet) -> CoefficientPath:
        summary, row_count, preprocessor = training_set
        warm_start = self.path_fits[max(self.path_fits)].path if self.path_fits else None
        path = self.model.fit_path(summary, self.candidates, warm_start, approximate=True)
        self.path_fits[fit_index] = PathFit(path, row_count, preprocessor)
        return path

    def _score_new_segments(self) -> None:
        """Score each new segment out of sample, with the last fit that precedes its rows."""
        for segment in self.unscored_segments:
            if segment.fit_index in self.path_fits and len(self.candidates) > 1:
                path_fit = self.path_fits[segment.fit_index]
                summary = segment.get_validation_summary(path_fit.preprocessor)
                losses = self.model.compute_losses(path_fit.path, summary)
                self.segment_losses.append(
                    SegmentLoss(segment.cutoff, segment.fit_index, losses, segment.total_weight)
                )
        self.unscored_segments = []

    def _select_candidate(self, fit_index: int, row_count: int) -> int:
        """Return the index of the best candidate for `fit_index`, which trains on `row_count` rows."""
        if (
            self.panel.label_is_payout
            and self._count_validation_markets(fit_index) < MIN_VALIDATION_MARKETS
        ):
            return 0  # Candidates are ordered from the simplest model to the most flexible.
        losses = np.zeros((fit_index, len(self.candidates)))
        weights = np.zeros(fit_index)
        for segment_loss in self.segment_losses:
            fold_index = segment_loss.fit_index
            is_large_enough = self.path_fits[fold_index].row_count >= row_count * MIN_FOLD_FRACTION
            if is_large_enough and self.blocks.is_in_window(segment_loss.cutoff, fit_index):
                losses[fold_index] += segment_loss.losses
                weights[fold_index] += segment_loss.weight
        self._latest_folds = FoldLosses(fit_index, losses, weights) if weights.any() else None
        return self.model.select_by_rule(self.candidates, losses, weights)[self.model.rule]

    def _count_validation_markets(self, fit_index: int) -> int:
        """Count the markets that an earlier fit forecast, and whose payout is known at `fit_index`."""
        last_rows = self._last_row_of_each_market
        known_rows = last_rows[self.panel.known_at[last_rows] <= self.blocks.fit_times[fit_index]]
        fit_indices = self.blocks.find_fit_indices(self.panel.time[known_rows])
        return int(np.isin(fit_indices, list(self.path_fits)).sum())

    @cached_property
    def _last_row_of_each_market(self) -> np.ndarray:
        market = self.panel.market
        return np.flatnonzero(np.append(market[1:] != market[:-1], True))
