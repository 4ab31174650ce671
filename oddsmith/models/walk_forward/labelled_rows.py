"""A study's features and labels as data frames, which a saved run can store."""

from typing import NamedTuple, Self

import numpy as np
import polars as pl

from oddsmith.models.walk_forward.panel import Panel

# The limit on rows × features in a saved run.
MAX_STORED_VALUES = 6_000_000


class LabelledRows(NamedTuple):
    """The tables needed to fit and score other models without the study's market data or code.

    Attributes:
        features: One column for each feature and control.
        rows: `market`, `cluster`, `time`, `label`, `known_at`, `weight`, `offset`, `benchmark`, the
            `lowest` and `highest` feasible forecast, and whether the row `is_scored`.
    """

    features: pl.DataFrame
    rows: pl.DataFrame

    def to_panel(self, *, label_is_payout: bool) -> Panel:
        columns = {column.name: column.to_numpy() for column in self.rows}
        return Panel(
            features=self.features.cast(pl.Float64).fill_null(np.nan).rechunk(),
            universe_rows=np.arange(self.rows.height),
            market=columns["market"],
            time=columns["time"],
            close=columns["benchmark"],
            label=columns["label"],
            known_at=columns["known_at"],
            weight=columns["weight"],
            event_codes=pl.Series(),
            label_is_payout=label_is_payout,
            offset=columns["offset"],
        )

    def to_float32(self) -> Self:
        return self._replace(features=self.features.cast(pl.Float32))


def select_stored_rows(market: np.ndarray, feature_count: int) -> np.ndarray:
    """Select the rows to store, given each row's `market` index and the `feature_count`.

    If the table exceeds `MAX_STORED_VALUES`, whole markets are sampled with a fixed seed.
    """
    row_counts = np.bincount(market)
    market_order = np.random.default_rng(0).permutation(len(row_counts))
    preceding_rows = np.cumsum(row_counts[market_order]) - row_counts[market_order]
    is_stored = np.zeros(len(row_counts), dtype=bool)
    is_stored[market_order[preceding_rows * feature_count < MAX_STORED_VALUES]] = True
    return np.flatnonzero(is_stored[market])
