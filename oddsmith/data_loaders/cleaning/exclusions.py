"""Counts of the rows that a load drops, merges or flags as suspect."""

from dataclasses import dataclass, field
from typing import Any, SupportsInt

import polars as pl

SAMPLE_SIZE = 3


@dataclass
class Exclusions:
    """Row counts by (unit, reason), in the order in which the reasons were applied.

    Attributes:
        counts: The number of rows for each key.
        samples: The first few rows for each key, to show to the user.
    """

    counts: dict[tuple[str, str], int] = field(default_factory=dict)
    samples: dict[tuple[str, str], pl.DataFrame] = field(default_factory=dict)

    def add(
        self, unit: str, reason: str, count: SupportsInt, rows: pl.DataFrame | None = None
    ) -> None:
        """Add `count` to the total for `unit` and `reason`, and take a sample from `rows`."""
        self.counts[unit, reason] = self.counts.get((unit, reason), 0) + int(count)
        if rows is not None and rows.height:
            self.samples.setdefault((unit, reason), rows.head(SAMPLE_SIZE))

    def merge(self, other: Exclusions) -> None:
        """Add the counts and samples of `other`."""
        for key, count in other.counts.items():
            self.add(*key, count, other.samples.get(key))

    def record_rows(
        self, frame: pl.DataFrame, predicate: pl.Expr, unit: str, reason: str
    ) -> pl.Series:
        """Count the rows of `frame` that match `predicate`, and return their mask."""
        mask = frame.select(predicate.fill_null(False)).to_series()
        sample = frame[mask.arg_true().head(SAMPLE_SIZE)] if mask.any() else None
        self.add(unit, reason, mask.sum(), sample)
        return mask

    def filter_rows(
        self, frame: pl.DataFrame, predicate: pl.Expr, unit: str, reason: str
    ) -> pl.DataFrame:
        """Return the rows of `frame` that match `predicate`, and count the others."""
        is_excluded = self.record_rows(frame, ~predicate.fill_null(False), unit, reason)
        return frame.filter(~is_excluded) if is_excluded.any() else frame

    def format_samples(self, market_ids: pl.Series) -> dict[tuple[str, str], list[str]]:
        """Format the sample rows as text. `market_ids` maps each `market` key to its id."""
        return {
            key: [_format_row(row, market_ids) for row in rows.to_dicts()]
            for key, rows in self.samples.items()
        }

    def to_frame(self) -> pl.DataFrame:
        rows = [(*key, count) for key, count in self.counts.items() if count]
        schema = {"unit": pl.String, "reason": pl.String, "count": pl.Int64}
        return pl.DataFrame(rows, schema, orient="row")


def _format_row(row: dict[str, Any], market_ids: pl.Series) -> str:
    """Format the market, token, time and prices in `row`, omitting those that are missing."""
    market_id = row.get("market_id") or row.get("id")
    if market_id is None and row.get("market") is not None:
        market_id = market_ids[row["market"]]
    time = row.get("stamp") or row.get("time")
    fields = {
        "market": market_id,
        "token": row.get("token_id"),
        "at": None if time is None else f"{time:%Y-%m-%d %H:%M}",
        **{name: row.get(name) for name in ("low", "high", "close")},
    }
    return " ".join(f"{label} {value}" for label, value in fields.items() if value is not None)
