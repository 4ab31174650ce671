"""Features, labels and benchmark, computed once and shared by several walk-forwards."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from scipy.special import logit

from oddsmith._core.errors import OddsmithError
from oddsmith.data_loaders import MarketData
from oddsmith.data_loaders.schema import TIME
from oddsmith.data_loaders.universe import get_holdout_mask
from oddsmith.indicators.base import as_indicator
from oddsmith.models.estimators.base import PathModel
from oddsmith.models.estimators.classes import is_classification_model
from oddsmith.models.estimators.registry import resolve_estimator
from oddsmith.models.targets.base import Benchmark, Target
from oddsmith.models.walk_forward.forecasts import Forecasts
from oddsmith.models.walk_forward.labelled_rows import LabelledRows, select_stored_rows
from oddsmith.models.walk_forward.panel import NEVER_KNOWN, Panel, build_panel
from oddsmith.models.walk_forward.refit_loop import WalkForwardResult, run_walk_forward
from oddsmith.models.walk_forward.schedule import WalkForward
from oddsmith.models.walk_forward.scores import Scores, score_forecasts


class Study:
    """A forecasting problem: features, a target and market data. Implements `BenchmarkContext`.

    Attributes:
        price: The close of each row of the panel.
        label: The label of each row of the panel, or NaN if it is unknown.
        feature_names: The features that can be computed from the data, without the target's controls.
        control_names: The target's controls.
    """

    def __init__(
        self,
        features: Iterable[pl.Expr],
        target: Target,
        data: MarketData,
        schedule: WalkForward | None,
        where: pl.Expr | None,
    ) -> None:
        self.target = target
        self.data = data
        self.schedule = schedule or WalkForward()
        feature_indicators = [as_indicator(feature) for feature in features]
        controls = target.controls()
        self.indicators = [*feature_indicators, *controls]
        self.control_names = [control.name for control in controls]
        bar_times = data.universe("time").to_series().to_physical().to_numpy()
        self.refit_times = self.schedule.compute_refit_times(
            int(bar_times.min()) - data.bar_length, int(bar_times.max())
        )
        self.panel = build_panel(self.indicators, target, data, where)
        self.feature_names = [
            indicator.name
            for indicator in feature_indicators
            if indicator.name not in self.panel.excluded_features
        ]
        self.price = self.panel.close
        self.label = self.panel.label
        self.prevailing_mean = self.panel.compute_prevailing_mean(self.label)
        self.benchmark = target.benchmark(self)
        if not isinstance(self.benchmark, Benchmark):
            raise OddsmithError(
                f"The benchmark method of {target} must return a Benchmark; got "
                f"{type(self.benchmark).__name__}.",
                "return Benchmark(study.price, forecasts).",
            )

    def forecast_from_controls(self, model: Any) -> np.ndarray:
        """Run a walk-forward of `model` on the target's controls only, without transformers."""
        schedule = self.schedule.with_params(winsorise=None, interactions=False)
        panel = self.panel.select_features(self.control_names)
        return run_walk_forward(model, panel, self.refit_times, schedule).predictions

    def compute_prevailing_mean(self, values: pl.Series) -> np.ndarray:
        """Compute the expanding mean of `values`, which has one value for each bar of the universe."""
        return self.panel.compute_prevailing_mean(values.to_numpy()[self.panel.universe_rows])

    def run_model(self, model: Any, feature_names: list[str] | None = None) -> WalkForwardResult:
        """Run a walk-forward of `model` on the controls and `feature_names` (by default, all)."""
        model = resolve_estimator(model)
        validate_model_for_target(model, self.target)
        columns = [*(feature_names or self.feature_names), *self.control_names]
        panel = self._build_model_panel(model, columns)
        return run_walk_forward(model, panel, self.refit_times, self.schedule)

    def compute_importance(self, model: Any, result: WalkForwardResult) -> pl.DataFrame:
        """Compute the permutation importance of each feature in the `result` of running `model`."""
        is_scored = ~np.isnan(result.predictions) & self._get_holdout_split_mask()
        panel = self._build_model_panel(model, result.fits.features)
        return result.fits.compute_importance(panel, self.benchmark.forecast, is_scored)

    def extract_labelled_rows(self, rows: np.ndarray) -> LabelledRows:
        """Extract `rows` of the panel, with the columns needed to fit and score a regression."""
        panel = self.panel
        price = self.price[rows]
        offset = self.target.offset(price)
        infinity = np.full(len(price), np.inf)
        columns = {
            "market": panel.market[rows],
            "cluster": self.data.clusters[panel.market[rows]],
            "time": panel.time[rows],
            "label": panel.label[rows],
            "known_at": panel.known_at[rows],
            "weight": panel.weight[rows],
            "offset": 0.0 if offset is None else offset,
            "benchmark": self.benchmark.forecast[rows],
            "lowest": self.target.possible(-infinity, price),
            "highest": self.target.possible(infinity, price),
            "is_scored": self._get_holdout_split_mask()[rows],
        }
        features = panel.features[panel.universe_rows[rows]].fill_nan(None)
        return LabelledRows(features, pl.DataFrame(columns))

    def score_predictions(self, predictions: np.ndarray) -> tuple[pl.DataFrame, Scores]:
        """Clip `predictions` to their feasible range, and return the forecast table and its scores."""
        panel = self.panel
        forecast = self.target.possible(predictions, self.price)
        fair_price = self.target.fair_price(forecast, self.benchmark)
        columns = {
            "row": panel.universe_rows,
            "market": panel.market,
            "time": pl.Series(panel.time).cast(TIME),
            "forecast": forecast,
            "benchmark": self.benchmark.forecast,
            "actual": pl.Series(panel.label, nan_to_null=True),
            "weight": panel.weight,
            "prevailing_mean": self.prevailing_mean,
            "price": panel.close,
            "fair_price": fair_price.clip(0, 1),
            "known_at": pl.Series(panel.known_at).replace(NEVER_KNOWN, None).cast(TIME),
        }
        is_scored = ~np.isnan(fair_price) & self._get_holdout_split_mask()
        if not is_scored.any():
            raise OddsmithError("No bar of the selected cohort has a forecast.", "load more data.")
        table = pl.DataFrame(columns).filter(is_scored)
        scores = score_forecasts(
            table, self.data.clusters, label_is_payout=self.target.label_is_payout
        )
        return table, scores

    def build_forecasts(self, model: Any) -> Forecasts:
        """Run and score `model`.

        The feature columns are released to reduce peak memory, so the study cannot be used again.
        """
        result = self.run_model(model)
        feature_table = self._build_feature_table()
        if not isinstance(model, PathModel):  # Built-in models are explained by their coefficients.
            importance = self.compute_importance(model, result)
            feature_table = feature_table.join(
                importance, on="feature", how="left", maintain_order="left"
            )
        stored_rows = select_stored_rows(self.panel.market, self.panel.features.width)
        sample = self.extract_labelled_rows(stored_rows).to_float32()
        self.panel = self.panel.select_features([])
        cents_per_unit = 100 * self._compute_price_sensitivity()
        table, scores = self.score_predictions(result.predictions)
        if is_classification_model(model):  # Convert log-odds to an average marginal effect.
            probability = pl.col("forecast")
            cents_per_unit *= table.select((probability * (1 - probability)).mean()).item()
        coefficients = result.coefficients.with_columns(
            cents=pl.col("coefficient") * cents_per_unit
        )
        return Forecasts(
            target=self.target.describe(),
            schedule=self.schedule,
            table=table.select(self.data.lookup("market_id"), pl.exclude("row", "market")),
            scores=scores,
            refits=result.refits,
            coefficients=coefficients,
            features=feature_table,
            markets=self.data.markets.select("market_id", "category", "scheduled_end"),
            rows=table["row"].to_numpy(),
            simulated=self.data.simulated,
            fits=result.fits,
            sample=sample,
            sample_share=len(stored_rows) / len(self.price),
            tuning=result.tuning,
        )

    def _build_model_panel(self, model: Any, columns: list[str]) -> Panel:
        """Return the panel with only `columns`, and the offset on the scale of `model`'s output."""
        offset = compute_model_offset(model, self.target, self.price)
        return replace(self.panel, offset=offset).select_features(columns)

    def _get_holdout_split_mask(self) -> np.ndarray:
        """Mark the panel's rows in the selected holdout split, or all rows if there is no split."""
        mask = get_holdout_mask(self.data)
        rows = self.panel.universe_rows
        return np.ones(len(rows), dtype=bool) if mask is None else mask[rows]

    def _compute_price_sensitivity(self) -> float:
        """Compute the mean derivative of the fair price with respect to the forecast, at the benchmark."""
        step = 1e-4
        benchmark = self.benchmark._replace(forecast=np.nan_to_num(self.benchmark.forecast))
        fair_price = self.target.fair_price(benchmark.forecast + step, benchmark)
        return float(np.nanmean(fair_price - benchmark.price)) / step

    def _build_feature_table(self) -> pl.DataFrame:
        is_in_panel = np.zeros(self.panel.features.height, dtype=bool)
        is_in_panel[self.panel.universe_rows] = True
        is_missing = self.panel.features.select(pl.all().is_nan()).filter(is_in_panel)
        missing_fraction = is_missing.mean().row(0, named=True)
        rows = [
            (item.name, item.formula, item.intuition, missing_fraction.get(item.name))
            for item in self.indicators
        ]
        return pl.DataFrame(
            rows, ["feature", "formula", "intuition", "imputed_share"], orient="row"
        )


def compute_model_offset(model: Any, target: Target, price: np.ndarray) -> np.ndarray | None:
    """Compute the offset of `target` at each `price`, in log-odds if `model` is a classifier."""
    offset = target.offset(price)
    if offset is not None and is_classification_model(model):
        return logit(offset.clip(1e-9, 1 - 1e-9))
    return offset


def validate_model_for_target(model: Any, target: Target) -> None:
    """Raise an `OddsmithError` if `model` is a classifier that cannot forecast `target`."""
    if not is_classification_model(model):
        return
    model_name = type(model).__name__
    if not target.is_probability:
        raise OddsmithError(
            f"{model_name} is a classifier, but {target} is a regression target.",
            "pass --set target=outcome, or --set target=direction --set sizing=flat.",
        )
    if not hasattr(model, "predict_proba"):
        raise OddsmithError(
            f"{model_name} has no predict_proba method, so it gives no probabilities.",
            "wrap it in scikit-learn's CalibratedClassifierCV.",
        )
