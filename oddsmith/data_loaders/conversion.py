"""Scan Parquet files, and cast columns to oddsmith's dtypes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from oddsmith._core.errors import OddsmithError, require_columns, summarize_error
from oddsmith._core.parallel import parallel_map
from oddsmith.data_loaders.schema import TIME
from oddsmith.data_loaders.timestamps import parse_time_column

MAX_ROWS = 100_000_000


def cast_columns(
    schema: Mapping[str, pl.DataType], target_dtypes: Mapping[str, pl.DataType]
) -> list[pl.Expr]:
    """Return expressions that cast a table with `schema` to `target_dtypes`.

    A column that is missing from `schema` becomes null.
    """
    return [
        _cast_column(name, schema.get(name), target_dtype).alias(name)
        for name, target_dtype in target_dtypes.items()
    ]


def collect_query(query: pl.LazyFrame, location: object) -> pl.DataFrame:
    """Collect `query`, and report a failed cast as an error in the table at `location`."""
    try:
        return query.collect()
    except pl.exceptions.PolarsError as error:
        raise OddsmithError(
            f"Cannot read {location}: {summarize_error(error)}.",
            "prices and volumes must be numbers, outcome 0 or 1, and times timestamps or text.",
        ) from error


def scan_parquet(path: Path) -> pl.LazyFrame:
    """Scan the Parquet file at `path`, and raise at once if it is truncated or corrupt."""
    try:
        scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        scan.collect_schema()
    except (pl.exceptions.PolarsError, OSError) as error:
        raise OddsmithError(
            f"{path} is not a valid Parquet file ({summarize_error(error)}).",
            "it may be truncated. Delete it, and download or copy it again.",
        ) from error
    return scan


def scan_files(
    paths: Sequence[Path],
    required_columns: Iterable[str],
    select_columns: Callable[[pl.Schema], list[pl.Expr]],
) -> pl.LazyFrame:
    """Scan the Parquet files at `paths` as one table, although their schemas may differ.

    Each file must have `required_columns`. `select_columns` maps its schema to the output columns.
    """
    paths_by_schema: dict[tuple[Any, ...], list[Path]] = {}
    schemas = parallel_map(lambda path: scan_parquet(path).collect_schema(), paths)
    for path, schema in zip(paths, schemas, strict=True):
        require_columns(schema, required_columns, path)
        paths_by_schema.setdefault(tuple(schema.items()), []).append(path)
    scans = [
        pl.scan_parquet(schema_paths, glob=False, hive_partitioning=False).select(
            select_columns(pl.Schema(fields))
        )
        for fields, schema_paths in paths_by_schema.items()
    ]
    return pl.concat(scans, how="diagonal")


def validate_row_count(query: pl.LazyFrame, location: object) -> None:
    """Raise if `query`, which reads the table at `location`, has more than MAX_ROWS rows."""
    row_count = collect_query(query.select(pl.len()), location).item()
    if row_count > MAX_ROWS:
        raise OddsmithError(
            f"{location} has {row_count:,} rows to load; the limit is {MAX_ROWS:,}.",
            "narrow data.start, data.end or data.categories, or use longer bars.",
        )


def _cast_column(name: str, dtype: pl.DataType | None, target_dtype: pl.DataType) -> pl.Expr:
    column = pl.col(name)
    if dtype is None or dtype == pl.Null:
        return pl.lit(None, target_dtype)
    if name == "resolved_at" and dtype == pl.Date:  # The payout is known only when that day ends.
        return column.dt.offset_by("1d").cast(TIME)
    if target_dtype == TIME:
        return parse_time_column(name, dtype)
    if dtype.is_float():
        column = column.fill_nan(None)
    return column.cast(target_dtype)
