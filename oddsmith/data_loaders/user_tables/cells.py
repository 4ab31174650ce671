"""Reading of delimited text files and spreadsheets as string cells, and header detection."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

import polars as pl

from oddsmith._core.errors import OddsmithError, summarize_error
from oddsmith.data_loaders.user_tables.raw import LINE_COLUMN, RawTable

SPREADSHEET_SUFFIXES = (".xlsx", ".xls", ".ods")
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
DELIMITERS = (",", ";", "\t", "|")
SAMPLE_CHARACTERS = 20_000
SAMPLE_LINES = 40
BATCH_CHARACTERS = 4_000_000
_DATE_PATTERN = r"^\d{1,4}[-./]\d\d?[-./]\d{2,4}\b"
_filled_cell_count = pl.sum_horizontal(pl.exclude(LINE_COLUMN).is_not_null())


def read_cell_table(path: Path, name: str) -> RawTable:
    """Read the rows below the header of `path` as the table `name`, without titles or footnotes."""
    batches = iter_cell_batches(path)
    first_batch = next(batches, pl.DataFrame({LINE_COLUMN: []}))
    header = _find_header(first_batch, path)
    header_line = header.pop(LINE_COLUMN)
    column_names = _parse_column_names(header, path)
    # The first column may be an unnamed row index.
    unnamed_columns = [column for column in list(header)[1:] if column not in column_names]
    # Concatenated files repeat their header.
    is_data_row = pl.any_horizontal(
        pl.col(column).ne_missing(header[column]) for column in column_names
    )
    scans: list[pl.LazyFrame] = []
    last_data_line = 0
    for batch in chain([first_batch.filter(pl.col(LINE_COLUMN) > header_line)], batches):
        body = batch.filter(is_data_row)
        _validate_columns_are_empty(body, unnamed_columns, path)
        data_lines = body.filter(_filled_cell_count >= min(len(column_names), 2))[LINE_COLUMN]
        last_data_line = max([last_data_line, *data_lines.tail(1)])
        rows = body.select(LINE_COLUMN, *column_names).rename(column_names)
        scans.append(_compress_batch(rows) if scans else rows.lazy())
    if not last_data_line:
        raise _make_no_rows_error(path)
    scan = pl.concat(scans).filter(pl.col(LINE_COLUMN) <= last_data_line)
    return RawTable(name, str(path), scan, _list_ignored_sheets(path))


def iter_cell_batches(path: Path) -> Iterator[pl.DataFrame]:
    """Yield the non-empty rows of `path`: `LINE_COLUMN`, then each cell as a stripped string."""
    is_spreadsheet = path.suffix.lower() in SPREADSHEET_SUFFIXES
    line_number = 1
    try:
        for cells in [_read_first_sheet(path)] if is_spreadsheet else _iter_csv_batches(path):
            stripped = cells.select(pl.all().cast(pl.String).str.strip_chars().replace("", None))
            yield stripped.with_row_index(LINE_COLUMN, line_number).filter(_filled_cell_count > 0)
            line_number += cells.height
    except Exception as error:  # The libraries' exceptions share no other base class.
        raise OddsmithError(
            f"Cannot read {path} as a table: {summarize_error(error)}.",
            "open it in a spreadsheet and save it again as CSV or xlsx.",
        ) from error


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Open `path` as text in one of `ENCODINGS`, decompressing it according to its suffix."""
    import chardet
    from fsspec.core import OpenFile
    from fsspec.implementations.local import LocalFileSystem

    with OpenFile(LocalFileSystem(), str(path), compression="infer") as file:
        # ASCII is valid in several encodings, so the sample is the first block with other bytes.
        blocks = iter(lambda: file.read(BATCH_CHARACTERS) + file.readline(), b"")
        sample = next((block for block in blocks if not block.isascii()), b"")
        detection = chardet.detect(sample, max_bytes=len(sample) + 1, include_encodings=ENCODINGS)
        if detection["encoding"] is None:
            raise ValueError("it is not UTF-8, UTF-16 or Windows-1252 text")
        file.seek(0)
        yield io.TextIOWrapper(file, detection["encoding"])


def _read_first_sheet(path: Path) -> pl.DataFrame:
    return pl.read_excel(path, has_header=False, infer_schema_length=0, drop_empty_rows=False)


def _list_ignored_sheets(path: Path) -> tuple[str, ...]:
    if path.suffix.lower() not in SPREADSHEET_SUFFIXES:
        return ()
    import fastexcel

    return tuple(f"the sheet {name}" for name in fastexcel.read_excel(path).sheet_names[1:])


def _iter_csv_batches(path: Path) -> Iterator[pl.DataFrame]:
    with open_text(path) as file:
        text = _read_complete_rows(file)
        sample = text[:SAMPLE_CHARACTERS]
        delimiter = _detect_delimiter(sample)
        sample_rows = csv.reader(io.StringIO(sample), delimiter=delimiter)
        column_count = max(map(len, sample_rows), default=1)
        schema = {f"column_{index}": pl.String for index in range(column_count)}
        while text:
            yield pl.read_csv(
                text.encode(),
                has_header=False,
                separator=delimiter,
                schema=schema,
                missing_columns="insert",
            )
            text = _read_complete_rows(file)


def _detect_delimiter(sample: str) -> str:
    from clevercsv import Sniffer

    lines = sample.splitlines(keepends=True)[:SAMPLE_LINES]
    dialect = Sniffer().sniff("".join(lines), delimiters=DELIMITERS)
    # A file with a single column has no delimiter, but polars requires one.
    return dialect.delimiter if dialect and dialect.delimiter else ","


def _read_complete_rows(file: TextIO) -> str:
    """Read the next batch of `file`, up to a line break that is outside quotes."""
    chunks = [file.read(BATCH_CHARACTERS) + file.readline()]
    quote_count = chunks[0].count('"')
    while quote_count % 2 and chunks[-1]:
        chunks.append(file.readline())
        quote_count += chunks[-1].count('"')
    return "".join(chunks)


def _compress_batch(rows: pl.DataFrame) -> pl.LazyFrame:
    """Store `rows` as in-memory Parquet, so that a large file needs a fraction of the memory."""
    buffer = io.BytesIO()
    rows.write_parquet(buffer, compression="lz4")
    return pl.scan_parquet(buffer.getvalue())


def _find_header(cells: pl.DataFrame, path: Path) -> dict[str, Any]:
    """Return the first row of `cells` that is as wide as the table, counting an unnamed index."""
    candidates = cells.head(100)
    if candidates.is_empty():
        raise _make_no_rows_error(path)
    has_unnamed_index = pl.nth(1).is_null() & (_filled_cell_count > 1)
    row_width = _filled_cell_count + has_unnamed_index
    table_width = _filled_cell_count.max()
    full_rows = candidates.filter(row_width >= table_width)
    nearly_full_rows = candidates.filter(row_width >= table_width - 1, _filled_cell_count > 1)
    # A title can be as wide as a narrow table, but such a title usually contains a date.
    has_date = pl.any_horizontal(pl.exclude(LINE_COLUMN).str.contains(_DATE_PATTERN))
    has_no_date = ~has_date.fill_null(False)
    ranked_rows = [full_rows.filter(has_no_date), nearly_full_rows.filter(has_no_date), full_rows]
    return pl.concat(ranked_rows).row(0, named=True)


def _parse_column_names(header: dict[str, str | None], path: Path) -> dict[str, str]:
    names = {column: " ".join(name.split()) for column, name in header.items() if name}
    duplicates = [name for name, count in Counter(names.values()).items() if count > 1]
    if duplicates:
        raise OddsmithError(
            f"{path} has two columns named {duplicates[0]!r}.", "rename one of them."
        )
    return names


def _validate_columns_are_empty(body: pl.DataFrame, unnamed_columns: list[str], path: Path) -> None:
    for column in unnamed_columns:
        if body[column].count():
            line_number, value = body.drop_nulls(column).select(LINE_COLUMN, column).row(0)
            raise OddsmithError(
                f"{path}, line {line_number}: the value {value!r} is in a column without a name.",
                "name that column, or put quotes around text that contains the delimiter.",
            )


def _make_no_rows_error(path: Path) -> OddsmithError:
    return OddsmithError(f"{path} has no rows under a header.", "check that it is the right file.")
