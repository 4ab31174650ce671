"""The walk-forward loop. Each refit uses only the labels that are known at its time."""

from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.base import clone

from oddsmith._core.console import track_progress
from oddsmith._core.errors import OddsmithError
from oddsmith._core.parallel import limit_blas_threads, parallel_map, prefetch_map
from oddsmith.data_loaders.schema import TIME
from oddsmith.models.estimators.base import PathModel
from oddsmith.models.estimators.cross_validation import PurgedKFold
from oddsmith.models.estimators.quadratic import FitError
from oddsmith.models.estimators.tuning_path import TuningPath
from oddsmith.models.walk_forward.attribution import RefitHistory
from oddsmith.models.walk_forward.fitted import Preprocessor, Refit
from oddsmith.models.walk_forward.panel import Panel, group_rows
from oddsmith.models.walk_forward.schedule import WalkForward
from oddsmith.models.walk_forward.sklearn_adapter import SklearnAdapter, get_tuned_params
from oddsmith.models.walk_forward.tuning import ForwardTuner

PREDICTION_CHUNK_ROWS = 20_000


class WalkForwardResult(NamedTuple):
    """The output of `run_walk_forward`.

    Attributes:
        predictions: One for each row of the panel; NaN before the first refit.
        refits: Each refit's `time`, training `rows` and tuned parameters, or why it was `skipped`.
        coefficients: Each refit's `coefficient` for each `feature`.
        fits: The fitted models.
        tuning: The tuning path of the last refit, if it was tuned.
    """

    predictions: np.ndarray
    refits: pl.DataFrame
    coefficients: pl.DataFrame
    fits: RefitHistory
    tuning: TuningPath | None


def run_walk_forward(
    model: Any, panel: Panel, refit_times: np.ndarray, schedule: WalkForward
) -> WalkForwardResult:
    """Refit `model` at each of `refit_times`, and predict the rows of `panel` until the next one.

    `schedule` sets the training window and the transformers. If a refit fails, the previous model
    stays in use.
    """
    is_built_in = isinstance(model, PathModel)
    uses_forward_tuning = is_built_in and model.cv in (None, "forward")
    refitter_class = ForwardTuner if uses_forward_tuning else IndependentRefitter
    with limit_blas_threads() if is_built_in else nullcontext():
        refitter = refitter_class(model, panel, refit_times, schedule)
        return _run_refits(model, panel, refit_times, refitter)


class IndependentRefitter:
    """Fits a new clone at each refit: for scikit-learn models, and built-in ones with another `cv`."""

    def __init__(
        self, model: Any, panel: Panel, refit_times: np.ndarray, schedule: WalkForward
    ) -> None:
        self.model = model
        self.panel = panel
        self.refit_times = refit_times
        self.schedule = schedule
        self.window_starts = schedule.compute_window_starts(refit_times)
        is_built_in = isinstance(model, PathModel)
        # Purged folds read each row's time. Other splitters may assume chronological row order.
        is_purged = is_built_in and (model.cv == "purged" or isinstance(model.cv, PurgedKFold))
        self.row_order = (
            np.arange(len(panel.time)) if is_purged else np.argsort(panel.time, kind="stable")
        )
        self.known_at = panel.known_at[self.row_order]
        self._tuning_paths: dict[int, TuningPath | None] = {}
        self._futures = (
            prefetch_map(self._fit_clone, range(len(refit_times))) if is_built_in else None
        )

    def refit(self, refit_index: int) -> Refit:
        """Return the model as of `refit_times[refit_index]`. Call it with consecutive indices."""
        if self._futures is None:
            return self._fit_clone(refit_index)
        return next(self._futures).result()

    def get_latest_tuning_path(self) -> TuningPath | None:
        return self._tuning_paths[max(self._tuning_paths)] if self._tuning_paths else None

    def _fit_clone(self, refit_index: int) -> Refit:
        is_known = self.known_at <= self.refit_times[refit_index]
        rows = self.row_order[is_known & (self.known_at > self.window_starts[refit_index])]
        self.schedule.validate_label_count(len(rows))
        preprocessor, sample = Preprocessor.fit_transform(
            self.panel.get_sample(rows), self.panel.features.columns, self.schedule
        )
        model = clone(self.model, safe=False)
        if isinstance(model, PathModel):
            model.fit_sample(sample, self.panel.get_groups(rows))
            self._tuning_paths[refit_index] = model.get_tuning_path(preprocessor.feature_names)
            path = model.path_.select_candidate(model.selected_index_)
            candidate = model.candidates_[model.selected_index_]
            return Refit.from_path(model, path, preprocessor, len(rows), candidate)
        adapter = SklearnAdapter(
            model,
            sample,
            preprocessor.feature_names,
            get_groups=lambda sample_rows: self.panel.get_groups(rows[sample_rows]),
        )
        coefficients = adapter.get_coefficients()
        return Refit(
            preprocessor, adapter.predict, len(rows), coefficients, get_tuned_params(model)
        )


def _run_refits(
    model: Any, panel: Panel, refit_times: np.ndarray, refitter: ForwardTuner | IndependentRefitter
) -> WalkForwardResult:
    # Period 0 precedes the first refit, and has no forecasts.
    row_periods = np.searchsorted(refit_times, panel.time, side="right")
    rows_by_refit = group_rows(row_periods, len(refit_times) + 1)[1:]
    refit_log: list[dict[str, Any]] = []
    refits_by_time: dict[int, Refit] = {}
    test_periods: list[tuple[Refit, np.ndarray]] = []
    refit: Refit | None = None
    last_error = FitError("No bar comes after the first refit.", "lower walk_forward.min_train.")
    for refit_index in track_progress(range(len(refit_times)), "Refitting"):
        time = int(refit_times[refit_index])
        try:
            refit = refits_by_time[time] = refitter.refit(refit_index)
        except FitError as error:
            last_error = error
            refit_log.append({"time": time, "rows": None, "skipped": error.problem})
        else:
            refit_log.append(
                {"time": time, "rows": refit.row_count, "skipped": None, **refit.tuned_params}
            )
        if refit is not None and len(rows_by_refit[refit_index]):
            test_periods.append((refit, rows_by_refit[refit_index]))

    predictions = _predict_test_periods(model, panel, test_periods)
    if np.isnan(predictions).all():
        raise OddsmithError(f"No forecast could be made. {last_error.problem}", last_error.hint)
    refit_table = pl.DataFrame(
        refit_log, schema_overrides={"skipped": pl.String}, infer_schema_length=None
    )
    return WalkForwardResult(
        predictions=predictions,
        refits=refit_table.cast({"time": TIME}),
        coefficients=_build_coefficient_table(refits_by_time),
        fits=RefitHistory(panel.features.columns, refits_by_time),
        tuning=refitter.get_latest_tuning_path(),
    )


def _predict_test_periods(
    model: Any, panel: Panel, test_periods: list[tuple[Refit, np.ndarray]]
) -> np.ndarray:
    """Predict the rows of each of `test_periods` with its refit. Other rows of `panel` get NaN."""
    is_built_in = isinstance(model, PathModel)
    predictions = np.full(len(panel.time), np.nan)

    def predict_period(period: tuple[Refit, np.ndarray]) -> None:
        refit, period_rows = period
        chunk_count = 1 + len(period_rows) // PREDICTION_CHUNK_ROWS if is_built_in else 1
        for rows in np.array_split(period_rows, chunk_count):
            chunk_predictions = refit.predict(panel.get_features(rows), panel.get_offset(rows))
            if not np.isfinite(chunk_predictions).all():
                raise OddsmithError(
                    f"{type(model).__name__} forecast a value that is not finite.",
                    "check its parameters and the scale of the features.",
                )
            predictions[rows] = chunk_predictions

    # A third-party model may start its own threads, or may not be thread-safe.
    list((parallel_map if is_built_in else map)(predict_period, test_periods))
    return predictions


def _build_coefficient_table(refits_by_time: dict[int, Refit]) -> pl.DataFrame:
    rows = [
        (time, feature, coefficient)
        for time, refit in refits_by_time.items()
        for feature, coefficient in refit.coefficients.items()
    ]
    schema = {"time": pl.Int64, "feature": pl.String, "coefficient": pl.Float64}
    return pl.DataFrame(rows, schema, orient="row").cast({"time": TIME})
