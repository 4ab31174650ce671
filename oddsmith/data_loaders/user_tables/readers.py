"""Readers that turn files and other libraries' frames into a `RawTable`."""

import json
from collections.abc import Iterable
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import polars as pl

from oddsmith._core.errors import OddsmithError, require_columns, summarize_error
from oddsmith._core.snapshot import read_through_snapshot
from oddsmith.data_loaders.conversion import scan_parquet, validate_row_count
from oddsmith.data_loaders.user_tables.cells import SPREADSHEET_SUFFIXES, open_text, read_cell_table
from oddsmith.data_loaders.user_tables.column_parser import is_numeric_column, parse_numbers
from oddsmith.data_loaders.user_tables.raw import RawTable

MAX_FILE_BYTES = 2_000_000_000
CSV_SUFFIXES = (".csv", ".tsv", ".txt")
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
TABLE_SUFFIXES = (".parquet", ".arrow", *CSV_SUFFIXES, *SPREADSHEET_SUFFIXES, *JSON_SUFFIXES)
COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz")
_NON_DATA_STEMS = ("dataset_info", "dataset_infos", "dataset_dict", "state", "readme", "license")
# The keys under which an API response holds its list of records.
_RECORD_LIST_KEYS = ("history", "data", "trades", "markets", "events", "results", "candlesticks")


def read_table(
    path: Any,
    *,
    decimal: str | None = None,
    text: Iterable[str] = (),
    columns: Iterable[str] | None = None,
) -> pl.DataFrame:
    """Read any table, detecting its encoding, delimiter, header row and number format.

    Args:
        path: A CSV, Excel, JSON or Parquet file, or a frame.
        decimal: The decimal mark, "." or ",". Needed only for ambiguous numbers such as 1.234.
        text: Columns to keep as strings, such as long ids.
        columns: The columns to read. By default, all of them.

    Returns:
        A frame in which each string column that holds mostly numbers is converted to floats.

    Examples:
        >>> import polars as pl
        >>> read_table(pl.DataFrame({"id": ["007"], "price": ["0.4"]}), text=["id"]).row(0)
        ('007', 0.4)
    """
    options = decimal, frozenset(text), None if columns is None else tuple(columns)
    if not isinstance(path, str | PathLike):
        return _parse_table(path, *options)
    # Clone, because a sweep's trials share the frame and a caller can modify it in place.
    return read_through_snapshot(_parse_table, fspath(path), *options).clone()


def read_raw_table(source: Any, location: str) -> RawTable:
    """Read `source`, a path or a frame. Error messages refer to a frame as `location`."""
    if isinstance(source, str | PathLike):
        return read_file(Path(source).expanduser())
    return read_frame(source, "market", location)


def read_file(path: Path, name: str | None = None) -> RawTable:
    """Read `path` in the format of its suffix. The table's `name` defaults to the file's stem."""
    validate_file(path)
    stem, suffix = split_name_and_suffix(path)
    name = name or stem
    if suffix == ".parquet":
        scan = scan_parquet(path)
        validate_row_count(scan, path)
        return RawTable.from_frame(scan, name, str(path))
    if suffix == ".arrow":
        from datasets import Dataset

        return read_frame(Dataset.from_file(str(path)), name, str(path))
    if suffix in JSON_SUFFIXES:
        return RawTable.from_frame(_read_json(path), name, str(path))
    return read_cell_table(path, name)


def read_frame(table: Any, name: str, location: str) -> RawTable:
    """Convert `table`, a polars or pandas frame or a `datasets.Dataset`, to a `RawTable`."""
    library = type(table).__module__.split(".")[0]
    try:
        if library == "pandas":
            if table.index.name is None and table.index.dtype.kind == "M":
                table = table.rename_axis("stamp")
            frame = pl.from_pandas(table.reset_index(drop=not any(table.index.names)))
        elif library == "datasets":
            splits = table.values() if isinstance(table, dict) else [table]
            frame = pl.concat(pl.DataFrame(split.with_format("arrow")[:]) for split in splits)
        else:
            frame = table.lazy().collect()
    except (
        AttributeError,
        TypeError,
        ValueError,
        OverflowError,
        OSError,
        pl.exceptions.PolarsError,
    ) as error:
        raise OddsmithError(
            f"Cannot read {location} ({type(table).__name__}): {summarize_error(error)}.",
            "pass a path, a polars or pandas frame, or a datasets.Dataset, with one type in each "
            "column and long ids as text.",
        ) from error
    return RawTable.from_frame(frame, name, location)


def split_name_and_suffix(path: Path) -> tuple[str, str]:
    """Return the stem and format suffix of `path`: ("Prices", ".csv") for "Prices.CSV.gz"."""
    uncompressed = path.with_suffix("") if path.suffix.lower() in COMPRESSION_SUFFIXES else path
    return uncompressed.stem, uncompressed.suffix.lower()


def is_table(path: Path) -> bool:
    """Return whether `path` has a supported suffix and is not a README or data set manifest."""
    stem, suffix = split_name_and_suffix(path)
    return suffix in TABLE_SUFFIXES and stem.lower() not in _NON_DATA_STEMS


def validate_file(path: Path) -> None:
    """Raise if `path` is missing, empty, larger than `MAX_FILE_BYTES` or a zip archive."""
    if not path.is_file():
        raise OddsmithError(
            f"There is no file {path}.", f"check the path, relative to {Path.cwd()}."
        )
    byte_count = path.stat().st_size
    if byte_count == 0:
        raise OddsmithError(f"{path} is empty.", "save or download it again.")
    if byte_count > MAX_FILE_BYTES:
        raise OddsmithError(
            f"{path} has {byte_count:,} bytes; the limit is {MAX_FILE_BYTES:,}.",
            "split it into a directory of smaller files.",
        )
    if path.suffix.lower() == ".zip":
        raise OddsmithError(
            f"{path} is a zip archive.", "extract it, and pass the directory or file."
        )


def _parse_table(
    source: Any, decimal: str | None, text_columns: frozenset[str], columns: tuple[str, ...] | None
) -> pl.DataFrame:
    table = read_raw_table(source, "The table")
    names = table.columns if columns is None else list(dict.fromkeys(columns))
    require_columns(table.columns, names, table.location)
    numeric_columns = [
        name
        for name in names
        if table.types[name] == pl.String
        and name not in text_columns
        and is_numeric_column(table, name)
        and not _is_id_column(table, name)
    ]
    numbers = parse_numbers(table, numeric_columns, decimal)
    return pl.DataFrame([numbers[name] if name in numbers else table[name] for name in names])


def _is_id_column(table: RawTable, name: str) -> bool:
    """Return whether converting to float would lose leading zeros, as in 007, or precision."""
    return table.head[name].str.contains(r"^(0\d+|\d{16,})$").any()


def _read_json(path: Path) -> pl.DataFrame:
    try:
        with open_text(path) as file:
            texts = [file.read()] if split_name_and_suffix(path)[1] == ".json" else file
            documents = [json.loads(text) for text in texts if text.strip()]
        records = _extract_records(documents)
    except (ValueError, TypeError, OSError, EOFError, RecursionError) as error:
        raise OddsmithError(
            f"Cannot read {path} as JSON: {summarize_error(error)}.",
            "save it as a list of records, or as the API response that contains such a list.",
        ) from error
    names = dict.fromkeys(name for record in records for name in record)
    return pl.DataFrame(
        [_build_json_column(name, [record.get(name) for record in records]) for name in names]
    )


def _extract_records(content: Any) -> list[dict[str, Any]]:
    """Flatten `content`: a list of records, a response that contains one, or a list of responses."""
    if isinstance(content, list):
        return [record for item in content for record in _extract_records(item)]
    if not isinstance(content, dict):
        raise TypeError(f"each record must be an object; got {type(content).__name__}")
    for list_key in _RECORD_LIST_KEYS:
        # A market's record, which has "outcomes", is not a response even though it lists events.
        if isinstance(content.get(list_key), list) and "outcomes" not in content:
            parent_fields = {key: content[key] for key in ("ticker", "token_id") if key in content}
            if list_key == "markets" and "id" in content:
                parent_fields = {"event_id": content["id"]}
            return [parent_fields | record for record in _extract_records(content[list_key])]
    if isinstance(content.get("tokens"), list):  # A market record of Polymarket's CLOB API.
        market = {name: value for name, value in content.items() if name != "tokens"}
        return [market | token for token in _extract_records(content["tokens"])]
    nested = {name: value for name, value in content.items() if isinstance(value, dict)}
    flattened = {f"{name}.{key}": value for name in nested for key, value in nested[name].items()}
    return [{name: value for name, value in content.items() if name not in nested} | flattened]


def _build_json_column(name: str, values: list[Any]) -> pl.Series:
    """Build a float or string column. Integers become strings, to preserve 77-digit token ids."""
    value_types = set(map(type, values)) - {type(None)}
    if float in value_types and value_types <= {int, float}:
        return pl.Series(name, values, pl.Float64, strict=False)
    texts = [value if isinstance(value, str | None) else json.dumps(value) for value in values]
    return pl.Series(name, texts, pl.String)
