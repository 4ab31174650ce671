"""The panel of features and labels, with one row for each market and bar."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from oddsmith._core.errors import OddsmithError
from oddsmith.data_loaders import MarketData
from oddsmith.data_loaders.schema import TIME
from oddsmith.data_loaders.universe import get_purchase_mask
from oddsmith.indicators import Indicator
from oddsmith.indicators.base import as_indicator
from oddsmith.indicators.evaluation import cast_to_float, evaluate_indicators, validate_unique_names
from oddsmith.models.estimators.moments import Sample
from oddsmith.models.targets.base import Target

# The `known_at` of a label that is not known by the end of the data.
NEVER_KNOWN = np.iinfo(np.int64).max
_RESERVED_COLUMNS = ("market_id", "event_id", "time", "label", "known_at", "weight")


@dataclass(frozen=True)
class Panel:
    """The rows that a model may train on and forecast. Times are in microseconds.

    Attributes:
        features: One row for each bar of the universe. A missing value is NaN.
        universe_rows: The index in `features` of each row of the panel. The other arrays are
            aligned with this one.
        known_at: When the label became known, or `NEVER_KNOWN`.
        event_codes: An integer code for the event of each market.
        excluded_features: Features that need a column that the source does not have.
        offset: The value that is added to the model's output, if any.
    """

    features: pl.DataFrame
    universe_rows: np.ndarray
    market: np.ndarray
    time: np.ndarray
    close: np.ndarray
    label: np.ndarray
    known_at: np.ndarray
    weight: np.ndarray
    event_codes: pl.Series
    label_is_payout: bool
    excluded_features: tuple[str, ...] = ()
    offset: np.ndarray | None = None

    def get_features(self, rows: np.ndarray) -> np.ndarray:
        """Return the feature matrix of the panel's `rows`, in column-major order."""
        universe_rows = self.universe_rows[rows].astype(np.intp)
        columns = np.empty((self.features.width, len(rows)))
        for feature, column in zip(self.features, columns, strict=True):
            feature.to_numpy().take(universe_rows, out=column, mode="clip")
        return columns.T

    def get_offset(self, rows: np.ndarray) -> np.ndarray | None:
        return None if self.offset is None else self.offset[rows]

    def get_sample(self, rows: np.ndarray) -> Sample:
        x = self.get_features(rows)
        return Sample(x, self.label[rows], self.weight[rows], self.get_offset(rows))

    def get_groups(self, rows: np.ndarray) -> pl.DataFrame:
        """Return the `groups` argument of `PurgedKFold.split` for the panel's `rows`."""
        times = pl.DataFrame({"time": self.time[rows], "known_at": self.known_at[rows]}).cast(TIME)
        market = self.market[rows]
        return times.with_columns(market_id=market, event_id=self.event_codes.gather(market))

    def compute_prevailing_mean(self, values: np.ndarray) -> np.ndarray:
        """Compute, for each row, the weighted mean of `values` over the rows with a known label by then.

        Applied to the labels, this is the benchmark of Welch and Goyal (2008).
        """
        first_time = self.time.min()
        last_time = self.time.max()
        time_step = np.gcd.reduce(pl.Series(self.time).unique().to_numpy() - first_time) or 1
        step_count = (last_time - first_time) // time_step + 1
        is_known = self.known_at <= last_time
        # Ceiling division: a label counts from the first step at or after its `known_at`.
        known_step = -((first_time - self.known_at[is_known]) // time_step).clip(max=0)
        weight = self.weight[is_known]
        weighted_sum = np.bincount(known_step, weight * values[is_known], step_count).cumsum()
        total_weight = np.bincount(known_step, weight, step_count).cumsum()
        mean = np.full(len(total_weight), np.nan)
        np.divide(weighted_sum, total_weight, out=mean, where=total_weight > 0)
        return np.asarray(mean[(self.time - first_time) // time_step])

    def select_features(self, names: Iterable[str]) -> Panel:
        return replace(self, features=pl.DataFrame([self.features[name] for name in names]))


def dataset(
    features: Iterable[pl.Expr], target: Target, data: MarketData, *, where: pl.Expr | None = None
) -> pl.DataFrame:
    """Build a table of features and labels, for fitting a model yourself.

    To avoid look-ahead, train a model for time T only on the rows with `known_at` ≤ T.

    Args:
        features: The indicators to use as predictors.
        target: The quantity to forecast, such as `PriceChange("5d")`.
        data: The market data, from `load`.
        where: A boolean expression. Only the bars on which it is true are used.

    Returns:
        `market_id`, `event_id`, `time`, the features, `label`, `known_at` and `weight`, sorted by time.

    Examples:
        >>> from oddsmith.data_loaders import load
        >>> from oddsmith.indicators import momentum
        >>> from oddsmith.models import PriceChange
        >>> dataset([momentum("3d")], PriceChange("5d"), load(n_markets=5)).columns
        ['market_id', 'event_id', 'time', 'momentum(3d)', 'label', 'known_at', 'weight']
    """
    panel = build_panel(features, target, data, where)
    keys = data.universe("market_id", "event_id", "time")
    table = keys.hstack(panel.features.fill_nan(None)).hstack(target.labels(data))
    return table[panel.universe_rows].sort("time", maintain_order=True)


def build_panel(
    features: Iterable[pl.Expr], target: Target, data: MarketData, where: pl.Expr | None
) -> Panel:
    """Compute `features` and the labels of `target` on the tradable bars of `data` that pass `where`."""
    requested = [as_indicator(feature) for feature in features]
    validate_unique_names(requested, _RESERVED_COLUMNS)
    missing_columns = data.missing_columns
    excluded_names = tuple(item.name for item in requested if item.needs & missing_columns)
    available = [item for item in requested if item.name not in excluded_names]
    if not available:
        problem = f"No feature can be computed from {data.source}."
        if excluded_names:
            problem += f" It has no volume or event columns for {', '.join(excluded_names)}."
        raise OddsmithError(
            problem, 'add a feature that needs only prices, such as momentum("3d").'
        )
    conditions = [] if where is None else [as_indicator(where)]
    # Compute the labels first, so that their temporary arrays are freed before the features exist.
    labels = data.get_or_compute(
        ("labels", id(type(target)), repr(target)), partial(target.labels, data)
    )
    table = labels.hstack(data.universe("market", "time", "close")).with_row_index()
    columns = evaluate_indicators([*available, *conditions], data)
    is_included = pl.Series(get_purchase_mask(data))
    if conditions:
        is_included &= _to_row_mask(columns.pop(), conditions[0])
        if not is_included.any():
            raise OddsmithError(
                f"where={conditions[0].name} is true of no bar in the universe.",
                "relax or remove the condition.",
            )
    if not is_included.all():
        table = table.filter(is_included)
    return Panel(
        # Gathering rows is much faster from one chunk. `pop` frees each column after it is copied.
        features=pl.DataFrame(
            [cast_to_float(columns.pop(0)).fill_null(np.nan).rechunk() for _ in available]
        ),
        universe_rows=table["index"].to_numpy(),
        market=table["market"].to_numpy(),
        time=table["time"].to_physical().to_numpy(),
        close=table["close"].to_numpy(),
        label=table["label"].to_numpy(),
        known_at=table["known_at"].to_physical().fill_null(NEVER_KNOWN).to_numpy(),
        weight=table["weight"].to_numpy(),
        event_codes=data.markets["event_id"].rank("dense"),
        label_is_payout=target.label_is_payout,
        excluded_features=excluded_names,
    )


def group_rows(keys: np.ndarray, group_count: int) -> list[np.ndarray]:
    """Return the ascending indices at which `keys` equals each integer below `group_count`."""
    order = np.argsort(keys.astype(np.min_scalar_type(group_count)), kind="stable")
    return np.split(order, np.cumsum(np.bincount(keys, minlength=group_count)))[:group_count]


def _to_row_mask(values: pl.Series, where: Indicator) -> pl.Series:
    if values.dtype != pl.Boolean:
        raise OddsmithError(
            f"where must be a boolean expression; got {where.name}, of type {values.dtype}.",
            "use a comparison, such as time_to_end() < 30.",
        )
    return values.fill_null(False)
