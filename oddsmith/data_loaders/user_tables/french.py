"""Reader for the factor files of Kenneth French's data library."""

from os import PathLike
from pathlib import Path

import polars as pl

from oddsmith._core.errors import OddsmithError, make_unknown_name_error
from oddsmith.data_loaders.user_tables.cells import iter_cell_batches
from oddsmith.data_loaders.user_tables.column_parser import NUMBER_PATTERN, parse_numbers
from oddsmith.data_loaders.user_tables.raw import LINE_COLUMN, RawTable
from oddsmith.data_loaders.user_tables.readers import validate_file

DATE_DIGITS = {"daily": 8, "monthly": 6, "annual": 4}
NULL_SENTINELS = (-99.99, -999.0)
FACTOR_NAMES = {name.lower(): name for name in ("Mkt-RF", "SMB", "HML", "RMW", "CMA", "RF", "Mom")}


def read_french(
    path: str | PathLike[str], period: str = "monthly", *, decimal: str | None = None
) -> pl.DataFrame:
    """Read factor returns from a CSV file of Kenneth French's data library.

    Such a file has several blocks of rows. This reads the first block whose dates match `period`.

    Args:
        path: The unzipped CSV file.
        period: "daily", "monthly" or "annual".
        decimal: "." or ",". Needed only if the file was saved again and its numbers are ambiguous.

    Returns:
        A frame with `date`, the first day of each period, and one column for each factor.
        Percentages are converted to fractions, and missing values to null.

    Examples:
        >>> from pathlib import Path
        >>> from tempfile import TemporaryDirectory
        >>> with TemporaryDirectory() as directory:
        ...     path = Path(directory, "factors.csv")
        ...     _ = path.write_text(",Mkt-RF,RF\\n202401,2.5,0.5\\n")
        ...     read_french(path).row(0)
        (datetime.date(2024, 1, 1), 0.025, 0.005)
    """
    if period not in DATE_DIGITS:
        raise make_unknown_name_error("period", period, DATE_DIGITS)
    validate_file(Path(path))
    cells = pl.concat(iter_cell_batches(Path(path)))
    filled_columns = [column.name for column in cells.drop(LINE_COLUMN) if column.count()]
    date_column, *value_columns = filled_columns
    has_date = pl.col(date_column).str.contains(rf"^\d{{{DATE_DIGITS[period]}}}$")
    has_number = pl.any_horizontal(False, pl.col(value_columns).str.contains(NUMBER_PATTERN))
    starts_block = ~has_number.fill_null(False) & ~has_date.fill_null(False)
    cells = cells.with_columns(block=starts_block.cum_sum())
    dated_rows = cells.filter(has_date, pl.col("block") > 0)
    if dated_rows.is_empty():
        raise OddsmithError(
            f"{path} has no {period} rows under a header.",
            "pass the unzipped CSV file from Kenneth French's site, and a period that it contains.",
        )
    block = cells.filter(pl.col("block") == dated_rows["block"][0])
    header = block.select(value_columns).row(0, named=True)
    names = {
        column: FACTOR_NAMES.get(name.lower(), name) for column, name in header.items() if name
    }
    rows = block[1:]
    padded_dates = pl.when(has_date).then((pl.col(date_column) + "0101").str.head(8))
    dates = rows.select(date=padded_dates.str.to_date("%Y%m%d", strict=False))
    invalid_rows = rows.filter(dates["date"].is_null() | dates["date"].is_duplicated())
    if invalid_rows.height:
        line_number, value = invalid_rows.select(LINE_COLUMN, date_column).row(0)
        raise OddsmithError(
            f"{path}, line {line_number}: the date {value} is invalid or duplicated.",
            "download the file again.",
        )
    table = RawTable("factors", str(path), rows.select(LINE_COLUMN, *names).rename(names).lazy())
    percentages = parse_numbers(table, names.values(), decimal)
    fractions = percentages.select(pl.all().replace(NULL_SENTINELS, None) / 100)
    return dates.hstack(fractions).sort("date")
