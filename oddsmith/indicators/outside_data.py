"""External data, such as polls or forecasts, joined to the bars as of its publication time."""

from datetime import timedelta
from hashlib import sha256
from os import PathLike
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import polars as pl

from oddsmith._core.durations import parse_duration
from oddsmith._core.errors import OddsmithError, make_unknown_name_error
from oddsmith._core.serialization import compute_digest
from oddsmith.data_loaders import read_table
from oddsmith.data_loaders.timestamps import parse_times
from oddsmith.indicators.base import Indicator

JOIN_KEYS = ("market_id", "event_id", "category")

# Calls that give equal values share an indicator, so a sweep stores and joins each table once.
_INDICATORS_BY_CONTENT: WeakValueDictionary[str, Indicator] = WeakValueDictionary()


def outside(
    table: Any,
    column: str,
    *,
    published: str,
    by: str | None = None,
    max_age: str | None = None,
    decimal: str | None = None,
    **time_options: Any,
) -> Indicator:
    """Create an indicator from external data, with an as-of join on its publication time.

    Args:
        table: A polars or pandas data frame, or any file that `read_table` accepts.
        column: The column of values.
        published: The column with the time at which each value became public, not the time that it
            refers to. A date without a time of day means the end of that day.
        by: "market_id", "event_id" or "category", if `table` has one series for each.
        max_age: A duration such as "30d". A value that is older than this becomes null.
        decimal: The decimal separator, "." or ",", for an ambiguous number such as 1.234.
        time_options: `day_first` and `timezone`, as in `load`.

    Returns:
        An indicator named `column`: at each bar, the latest value published by that time.

    Examples:
        >>> import polars as pl
        >>> from oddsmith.indicators import try_on
        >>> polls = pl.DataFrame({"released": ["2024-01-02 09:00"], "lead": [2.5]})
        >>> try_on(outside(polls, "lead", published="released"), [0.4, 0.5, 0.6])
        [None, 2.5, 2.5]
    """
    keys = [] if by is None else [by]
    if by is not None and by not in JOIN_KEYS:
        raise make_unknown_name_error("join key", by, JOIN_KEYS)
    names = [column, published, *keys]
    input_file = Path(table).expanduser().absolute() if isinstance(table, str | PathLike) else None
    table = read_table(table, columns=names, text=names[1:], decimal=decimal)
    times = parse_times(table[published], "The external data", end_of_day=True, **time_options)
    key_columns = [pl.col(key).cast(pl.String) for key in keys]
    rows = table.select(*key_columns, value=column).with_columns(time=times).drop_nulls()
    if by == "category":
        rows = rows.with_columns(pl.col(by).str.to_lowercase())
    rows = rows.unique().sort("time", *keys)
    duplicates = rows.filter(pl.struct("time", *keys).is_duplicated())
    if duplicates.height:
        raise OddsmithError(
            f"{column} has several values published at {duplicates['time'][0]:%Y-%m-%d %H:%M}.",
            "average them first, or pass by= if they belong to different markets.",
        )
    tolerance = None if max_age is None else timedelta(microseconds=parse_duration(max_age))

    def join_latest_values(bars: pl.Series) -> pl.Series:
        sorted_bars = bars.struct.unnest().with_row_index().sort("time")
        joined = sorted_bars.join_asof(
            rows, on="time", by=by, tolerance=tolerance, check_sortedness=False
        )
        return joined.sort("index")["value"]

    expression = pl.struct("time", *keys).map_batches(
        join_latest_values, rows["value"].dtype, is_elementwise=True
    )
    indicator = Indicator(
        column,
        lambda: expression,
        formula=f"the latest {column}, as of its {published}",
        scope="row",
        lookup_keys=None if by is None else (by, tuple(rows[by].unique(maintain_order=True))),
        input_file=input_file,
    )
    rows_hash = sha256(rows.hash_rows().to_numpy().tobytes()).hexdigest()
    content_key = compute_digest(rows_hash, str(rows.schema), names, max_age, str(input_file))
    return _INDICATORS_BY_CONTENT.setdefault(content_key, indicator)
