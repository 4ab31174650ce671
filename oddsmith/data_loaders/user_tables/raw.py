"""A table as read from a file or frame, before its columns are mapped to roles."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import polars as pl

from oddsmith.data_loaders.conversion import collect_query
from oddsmith.data_loaders.schema import NULL_VALUES

# Holds each row's line number in a text file, or its 1-based row number in other sources.
# Both names contain spaces so that they are unlikely to collide with a user's column.
LINE_COLUMN = "line in the file"
_ROW_INDEX_COLUMN = "row in the table"


@dataclass(frozen=True)
class RawTable:
    """A lazy table. Columns are read on demand, so unused columns cost nothing.

    Attributes:
        name: The market id to use if no column identifies the market.
        location: The path or description that error messages show.
        scan: The query for the table's columns and `LINE_COLUMN`.
        ignored: Descriptions of the parts of the file that were not read, such as other sheets.
    """

    name: str
    location: str
    scan: pl.LazyFrame
    ignored: tuple[str, ...] = ()

    @classmethod
    def from_frame(cls, frame: pl.DataFrame | pl.LazyFrame, name: str, location: str) -> Self:
        """Wrap `frame`, numbering its rows and casting categorical columns to strings."""
        categoricals = pl.selectors.by_dtype(pl.Categorical, pl.Enum).cast(pl.String)
        scan = frame.lazy().with_columns(categoricals).with_row_index(LINE_COLUMN, 1)
        return cls(name, location, scan)

    @cached_property
    def types(self) -> dict[str, pl.DataType]:
        schema = self.scan.collect_schema()
        return {name: dtype for name, dtype in schema.items() if name != LINE_COLUMN}

    @property
    def columns(self) -> list[str]:
        return list(self.types)

    @cached_property
    def head(self) -> pl.DataFrame:
        return self.collect(self.scan.head(1_000))

    def collect(self, query: pl.LazyFrame) -> pl.DataFrame:
        """Execute `query`. A failure raises an `OddsmithError` that names this table."""
        return collect_query(query, self.location)

    def __getitem__(self, name: str) -> pl.Series:
        return self.collect(self.scan.select(select_column(name))).to_series()

    def has_values(self, name: str) -> bool:
        return bool(self.head[name].count() or self[name].count())

    def get_distinct_values(self, name: str) -> set[str]:
        """Return the distinct non-null values of column `name`, stripped and in lower case."""
        values = self[name].unique().cast(pl.String).replace(NULL_VALUES, None).drop_nulls()
        return set(values.str.strip_chars().str.to_lowercase())

    def format_row_location(self, row_index: int) -> str:
        return f"{self.location}, line {self[LINE_COLUMN][row_index]}"

    def with_scan(self, scan: pl.LazyFrame) -> Self:
        return replace(self, scan=scan)

    def deduplicate(self, names: Iterable[str]) -> tuple[Self, pl.Series]:
        """Factorize the columns `names`.

        Returns:
            A table of the distinct combinations of their values, and each original row's index
            in that table.
        """
        keys = [select_column(name) for name in dict.fromkeys(names)]
        if not keys:
            lines = self[LINE_COLUMN]
            return self.with_scan(lines.head(1).to_frame().lazy()), (lines * 0).cast(pl.UInt32)
        hashes = self.collect(self.scan.select(pl.struct(keys).hash())).to_series()
        first_indices = hashes.arg_unique()
        distinct_rows = self.collect(
            self.scan.select(LINE_COLUMN, *keys)
            .with_row_index(_ROW_INDEX_COLUMN)
            .filter(pl.col(_ROW_INDEX_COLUMN).is_in(first_indices.implode()))
            .drop(_ROW_INDEX_COLUMN)
        )
        codes = pl.int_range(len(first_indices), dtype=pl.UInt32, eager=True)
        row_codes = hashes.replace_strict(hashes.gather(first_indices), codes)
        return self.with_scan(distinct_rows.lazy()), row_codes


def select_column(name: str) -> pl.Expr:
    """Select the column `name` literally, even if `pl.col` would treat it as a pattern."""
    return pl.selectors.matches(f"^{pl.escape_regex(name)}$").as_expr()
