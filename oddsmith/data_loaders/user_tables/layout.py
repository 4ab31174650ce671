"""The layout of a price table: what its rows and columns represent."""

from dataclasses import dataclass, field
from typing import Literal

import polars as pl

from oddsmith.data_loaders.user_tables.column_mapping import ColumnMapping
from oddsmith.data_loaders.user_tables.column_parser import is_numeric_column
from oddsmith.data_loaders.user_tables.outcomes import FIRST_LABELS, SECOND_LABELS
from oddsmith.data_loaders.user_tables.raw import LINE_COLUMN, RawTable, select_column

# The columns of an unpivoted wide table. Error messages show these names.
_HEADER_COLUMN = "the header"
_PRICE_COLUMN = "a market's prices"


@dataclass
class TableLayout:
    """A table in long format, with one price in each row, and how to interpret it.

    Attributes:
        table: The rows.
        mapping: The roles of the columns.
        row_type: What one row represents.
        description: The name of the layout in the load log.
        is_known_format: Whether it is one of Polymarket's formats, which skip plausibility checks.
        is_wide: Whether `table` was unpivoted from one column for each market.
        has_local_ids: Whether its market ids are unique only within its file.
        dropped_counts: The number of excluded rows, by reason.
    """

    table: RawTable
    mapping: ColumnMapping
    row_type: Literal["prices", "trades", "book"]
    description: str
    is_known_format: bool = False
    is_wide: bool = False
    has_local_ids: bool = False
    dropped_counts: dict[str, int] = field(default_factory=dict)


def build_wide_layout(
    table: RawTable, time_column: str, other_columns: list[str], description: str
) -> TableLayout:
    """Unpivot `table`, taking each numeric column in `other_columns` as one market's prices."""
    price_columns = [name for name in other_columns if is_numeric_column(table, name)]
    has_text = any(table.types[name] == pl.String for name in price_columns)
    scans = (
        table.scan.select(
            LINE_COLUMN,
            select_column(time_column),
            pl.lit(name).alias(_HEADER_COLUMN),
            select_column(name).cast(pl.String if has_text else pl.Float64).alias(_PRICE_COLUMN),
        )
        for name in price_columns
    )
    rows = table.collect(pl.concat(scans).drop_nulls(_PRICE_COLUMN))
    ignored = tuple(f"the column {name}" for name in other_columns if name not in price_columns)
    long_table = RawTable(table.name, table.location, rows.lazy(), table.ignored + ignored)

    columns = {"stamp": time_column, "close": _PRICE_COLUMN}
    labels = {name.lower() for name in price_columns}
    # Columns such as Yes and No are the two outcomes of one market, not two markets.
    if any(labels == set(pair) for pair in zip(FIRST_LABELS, SECOND_LABELS, strict=True)):
        mapping = ColumnMapping(columns | {"outcome": _HEADER_COLUMN})
    else:
        mapping = ColumnMapping(columns | {"question": _HEADER_COLUMN}, [_HEADER_COLUMN])
    return TableLayout(long_table, mapping, "prices", description, is_wide=True)
