"""The result of a walk-forward: out-of-sample forecasts, scores and refits."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from oddsmith._core.console import make_printable
from oddsmith._core.errors import OddsmithError, make_unknown_name_error
from oddsmith.charts import Table
from oddsmith.charts.number_format import assign_bins, format_number
from oddsmith.indicators.library.columns import compute_days_between
from oddsmith.models.analysis.metrics import classification_metrics, regression_metrics
from oddsmith.models.estimators.tuning_path import TuningPath
from oddsmith.models.targets.base import TargetDescription
from oddsmith.models.walk_forward.labelled_rows import LabelledRows
from oddsmith.models.walk_forward.schedule import WalkForward
from oddsmith.models.walk_forward.scores import Scores

if TYPE_CHECKING:
    from oddsmith.models.walk_forward.attribution import RefitHistory

# The label and upper bound of each band.
PRICE_BANDS = {"0–0.1": 0.1, "0.1–0.3": 0.3, "0.3–0.7": 0.7, "0.7–0.9": 0.9, "0.9–1": 1.0}
TIME_BANDS = {"under 2 days": 2, "2–7 days": 7, "7–30 days": 30, "30–90 days": 90, "longer": np.inf}
GROUP_KEYS = {
    "category": pl.col("category"),
    "price": assign_bins(pl.col("price"), PRICE_BANDS),
    "time_to_end": assign_bins(compute_days_between("scheduled_end", "time"), TIME_BANDS),
    "year": pl.col("time").dt.year(),
}


@dataclass(frozen=True, eq=False, repr=False)
class Forecasts:
    """The result of a walk-forward.

    Attributes:
        target: A description of the forecast quantity.
        schedule: The refit schedule.
        table: One row per forecast: `market_id`, `time`, `forecast`, `benchmark`, `actual` (null
            while unknown), `weight`, `prevailing_mean`, `price`, `fair_price` and `known_at`.
        scores: R²_OS and the Clark-West test.
        refits: One row per refit: its `time`, the number of training `rows` and the tuned
            hyperparameters, or the reason why it was `skipped`.
        coefficients: `time`, `feature` and `coefficient`, per standard deviation of the feature,
            and the same effect in `cents` of fair price.
        features: Each feature's `formula`, `intuition` and `imputed_share`, the fraction of its
            values that were missing. That is null if the feature was excluded because the source
            has no column that it needs. For a scikit-learn model, also its `importance`.
        markets: Each market's `category` and `scheduled_end`.
        rows: The index in `data.universe()` of each row of `table`.
        simulated: Whether the market data is simulated.
        sample: The features and labels, for the regressions in a report.
        sample_share: The fraction of rows that is in `sample`. It is 1 unless the data is large.
        tuning: The validation curve and coefficient path of the last refit, if it was tuned.
        fits: The fitted models. A `Result` does not store them.

    Examples:
        >>> from oddsmith.data_loaders import load
        >>> from oddsmith.indicators import momentum
        >>> from oddsmith.models import PriceChange, forecast
        >>> forecasts = forecast([momentum("3d")], PriceChange(), "ridge", load("simulated"))
        >>> forecasts.r2_by("category").columns
        ['category', 'forecasts', 'r2_os']
    """

    target: TargetDescription
    schedule: WalkForward
    table: pl.DataFrame
    scores: Scores
    refits: pl.DataFrame
    coefficients: pl.DataFrame
    features: pl.DataFrame
    markets: pl.DataFrame
    rows: np.ndarray
    simulated: bool
    sample: LabelledRows | None = None
    sample_share: float = 1.0
    tuning: TuningPath | None = None
    fits: "RefitHistory | None" = None  # noqa: UP037

    @property
    def r2_os(self) -> float | None:
        """Out-of-sample R², which is 1 − SSE(model) / SSE(benchmark)."""
        return self.scores.r2_os

    @property
    def start(self) -> int:
        """The time of the first forecast, in microseconds."""
        return int(self.table.select(pl.col("time").min().dt.epoch("us")).item())

    def metrics(self) -> dict[str, float | None]:
        """Compute weighted error metrics over the forecasts whose labels are known.

        Returns:
            `classification_metrics` if the target is a probability, otherwise `regression_metrics`.
        """
        labelled = self.table.drop_nulls("actual")
        scorer = classification_metrics if self.target.is_probability else regression_metrics
        return scorer(labelled["actual"], labelled["forecast"], weight=labelled["weight"])

    def importance(self) -> pl.DataFrame:
        """Return the permutation importance of a scikit-learn model's features.

        Returns:
            Each `feature` and its `importance`, the decrease in R²_OS when it is shuffled, in
            descending order.
        """
        if "importance" not in self.features:
            raise OddsmithError(
                "A run computes permutation importance only for scikit-learn estimators.",
                "see result.effects(), or call oddsmith.models.feature_importance(features, target, "
                "model, data).",
            )
        table = self.features.select("feature", "importance").drop_nulls()
        return table.sort("importance", descending=True, maintain_order=True)

    def r2_by(self, group: str) -> pl.DataFrame:
        """Compute R²_OS separately for each group of forecasts.

        Args:
            group: "category", "price", "time_to_end" or "year".

        Returns:
            One row per group, with the number of `forecasts` and their `r2_os`.
        """
        if group not in GROUP_KEYS:
            raise make_unknown_name_error("grouping", group, GROUP_KEYS)
        labelled = self.table.lazy().drop_nulls("actual")
        if set(GROUP_KEYS[group].meta.root_names()) & set(self.markets.columns):
            labelled = labelled.join(self.markets.lazy(), on="market_id")
        model_sse = _compute_squared_error("forecast").sum()
        benchmark_sse = _compute_squared_error("benchmark").sum()
        scores = labelled.group_by(GROUP_KEYS[group].alias(group)).agg(
            forecasts=pl.len(), r2_os=pl.when(benchmark_sse > 0).then(1 - model_sse / benchmark_sse)
        )
        group_label = pl.col(group).cast(pl.String).fill_null("unknown")
        return scores.sort(group, nulls_last=True).with_columns(group_label).collect()

    def compute_squared_error_gain(self) -> pl.DataFrame:
        """Compute the benchmark's cumulative squared error minus the model's, by forecast date."""
        gain = _compute_squared_error("benchmark") - _compute_squared_error("forecast")
        daily_gain = (
            self.table.lazy()
            .drop_nulls("actual")
            .group_by(pl.col("time").dt.truncate("1d"))
            .agg(gain=gain.sum())
        )
        return daily_gain.sort("time").with_columns(pl.col("gain").cum_sum()).collect()

    def _repr_html_(self) -> str:
        table = Table("R²_OS by year", repr(self), self.r2_by("year"), {"r2_os": "+.3%"})
        return table._repr_html_()

    def __repr__(self) -> str:
        r2 = format_number(self.r2_os, "+.2%")
        label = "SIMULATED, " if self.simulated else ""
        return make_printable(
            f"Forecasts({label}{self.target}: {self.table.height:,} rows, R²_OS {r2})"
        )


def _compute_squared_error(column: str) -> pl.Expr:
    return pl.col("weight") * (pl.col("actual") - pl.col(column)) ** 2
