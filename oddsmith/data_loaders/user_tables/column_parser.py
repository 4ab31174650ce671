"""Parsing of a table's columns into the types that their roles require."""

import re
from collections.abc import Iterable

import polars as pl

from oddsmith._core.errors import OddsmithError
from oddsmith.data_loaders.schema import NULL_VALUES, PRICES, QUOTES, STANDARD_COLUMNS
from oddsmith.data_loaders.settings import DataSettings
from oddsmith.data_loaders.timestamps import parse_times
from oddsmith.data_loaders.user_tables.column_mapping import FILE_KEY, ColumnMapping, normalize_name
from oddsmith.data_loaders.user_tables.raw import LINE_COLUMN, RawTable, select_column

NUMERIC_ROLES = (*STANDARD_COLUMNS, *QUOTES, "payout")
TIME_ROLES = ("stamp", "resolved_at", "scheduled_end", "created_at", "joins_at", "trusted_from")
NUMBER_PATTERN = r"^[-−+$\s]*\d*([.,'\s]\d{3})*[.,]?\d*([eE][-+]?\d+)?[\s$%¢]*$"
_INTEGER_PATTERN = r"^[0-9]+$"  # Not \d, which also matches digits that polars cannot cast.
# Matches values such as 0.25 or 12.5, in which the point cannot be a thousands separator.
_DECIMAL_POINT_PATTERN = r"^(0\.[0-9]+|[0-9]+\.([0-9]{1,2}|[0-9]{4,}))$"
# Matches a long id that a spreadsheet rounded to a float, such as 5.6E+76.
_ROUNDED_ID_PATTERN = r"^\d[.,]\d+[eE]\+?\d+$|^\d[eE]\+\d+$|^[1-9]\d{1,16}0{20,}$"


def parse_columns(
    table: RawTable, mapping: ColumnMapping, roles: Iterable[str], settings: DataSettings
) -> list[pl.Series]:
    """Parse each of `roles` that is in `mapping` as numbers, UTC timestamps or strings.

    Returns:
        One series for each such role, named after the role.
    """
    mapped_roles = [role for role in roles if role in mapping]
    numeric_roles = [
        role for role in mapped_roles if role in (*NUMERIC_ROLES, *settings.extra_columns)
    ]
    numbers = parse_numbers(table, [mapping[role] for role in numeric_roles], settings.decimal)
    columns = []
    for role in mapped_roles:
        name = mapping[role]
        if role in (*PRICES, *QUOTES, "vwap"):
            values = _scale_prices(numbers[name], table, settings)
        elif role in numeric_roles:
            values = numbers[name]
        elif role in TIME_ROLES:
            values = parse_times(
                _combine_date_and_time(table, name) if role == "stamp" else table[name],
                table.location,
                day_first=settings.day_first,
                timezone=settings.timezone,
                end_of_day=role == "resolved_at",
            )
        else:
            values = parse_ids(table, name) if role == "token_id" else _parse_text(table, name)
            values = values.replace(NULL_VALUES, None)
        columns.append(values.alias(role))
    return columns


def build_market_ids(table: RawTable, key: list[str]) -> pl.Expr:
    """Join the values of the `key` columns of `table` with a slash."""
    parts = [
        table.name if name == FILE_KEY and name not in table.columns else parse_ids(table, name)
        for name in key
    ]
    return pl.concat_str([pl.lit(part) for part in parts], separator="/")


def parse_ids(table: RawTable, name: str) -> pl.Series:
    """Parse column `name` as strings, and raise if a spreadsheet has rounded an id."""
    ids = _parse_text(table, name)
    rounded_indices = ids.str.contains(_ROUNDED_ID_PATTERN).arg_true()
    if rounded_indices.len():
        row_index = rounded_indices[0]
        raise OddsmithError(
            f"{table.format_row_location(row_index)}: the id {ids[row_index][:24]} in column "
            f"{name!r} has lost digits, because a spreadsheet rounded it as a number.",
            "export the file again with that column as text, or name another column that "
            "identifies markets: --set data.columns.market_id=NAME.",
        )
    return ids


def parse_numbers(table: RawTable, names: Iterable[str], decimal: str | None) -> pl.DataFrame:
    """Parse the columns `names` of `table` as floats.

    Args:
        table: The table to read.
        names: The columns to parse. They all share one decimal mark.
        decimal: "." or ",". If None, use the mark that is valid for every cell, and raise if
            both are valid but give different values.
    """
    expressions = {name: _cast_to_float(table, name) for name in names}
    text_columns = [name for name in expressions if table.types[name] == pl.String]
    if text_columns and (decimal == "," or not _has_only_unformatted_numbers(table, text_columns)):
        samples = pl.concat(_sample_number_formats(table, name) for name in text_columns)
        mark = _detect_decimal_mark(samples.sort(LINE_COLUMN), table.location, decimal)
        needs_parsing = pl.col("text").cast(pl.Float64, strict=False).is_null() | (mark == ",")
        for name in set(samples.filter(needs_parsing)["name"]):
            expressions[name] = _parse_number(_strip_units(select_column(name)), mark)
    # Collect one column at a time, so that only one column's strings are in memory.
    queries = (
        table.scan.select(expression.fill_nan(None).alias(name))
        for name, expression in expressions.items()
    )
    return pl.DataFrame([table.collect(query).to_series() for query in queries])


def is_numeric_column(table: RawTable, name: str) -> bool:
    """Return whether most of the first 1,000 non-null values of column `name` are numbers."""
    if table.types[name] != pl.String:
        return table.types[name].is_numeric()
    values = table.scan.select(select_column(name).replace(NULL_VALUES, None)).drop_nulls()
    is_number = table.collect(values.head(1_000)).to_series().str.contains(NUMBER_PATTERN)
    return 2 * is_number.sum() > len(is_number)


def find_time_of_day_column(table: RawTable, date_column: str) -> str | None:
    """Return the column that holds the time of day for `date_column`, if there is one."""
    names = [name for name in table.columns if normalize_name(name) in ("time", "zeit", "uhrzeit")]
    is_pair = names and normalize_name(date_column) in ("date", "datum")
    return names[0] if is_pair and table.types[names[0]] in (pl.String, pl.Time) else None


def _combine_date_and_time(table: RawTable, date_column: str) -> pl.Series:
    time_column = find_time_of_day_column(table, date_column)
    if time_column is None:
        return table[date_column]
    # Excel stores a time of day as a time on its day zero.
    times = table[time_column].cast(pl.String).str.strip_prefix("1899-12-31 ")
    if not times.str.contains(r"^\d\d?:\d\d").all():
        return table[time_column]
    return table[date_column].cast(pl.String).str.strip_suffix(" 00:00:00") + " " + times


def _scale_prices(values: pl.Series, table: RawTable, settings: DataSettings) -> pl.Series:
    """Convert `values` from cents if `settings.cents`, and raise unless all are in [0, 1]."""
    if (
        settings.cents is None
        and re.search(r"%|¢|\bcents\b", values.name.lower())
        and (values <= 1).all()
    ):
        raise OddsmithError(
            f"{table.location}: column {values.name!r} is named like a percentage, but no value "
            "is above 1.",
            "pass --set data.cents=true if prices are from 0 to 100, or =false if from 0 to 1.",
        )
    prices = (values / 100).round(10) if settings.cents else values
    invalid_indices = (~prices.is_between(0, 1 + 1e-9)).arg_true()
    if invalid_indices.len():
        row_index = invalid_indices[0]
        raise OddsmithError(
            f"{table.format_row_location(row_index)}: prices in column {values.name!r} must be "
            f"from 0 to {100 if settings.cents else 1}; got {values[row_index]:g}. "
            f"Rows out of range: {len(invalid_indices):,}.",
            "if prices are in cents or percent, pass --set data.cents=true. Otherwise correct them.",
        )
    return prices


def _parse_text(table: RawTable, name: str) -> pl.Series:
    if table.types[name].is_nested():
        raise OddsmithError(
            f"{table.location}: column {name!r} must hold text; got {table.types[name]}.",
            "store one text value in each cell.",
        )
    # Normalize whitespace and Unicode, which could otherwise split one market into two.
    text = table[name].cast(pl.String).str.normalize("NFC").str.replace_all(r"\s{2,}|[^\S ]", " ")
    return text.str.strip_chars().replace("", None).str.replace(r"^(\d+)\.0$", "$1")


def _cast_to_float(table: RawTable, name: str) -> pl.Expr:
    dtype = table.types[name]
    if not (dtype.is_numeric() or dtype in (pl.String, pl.Boolean, pl.Null)):
        raise OddsmithError(
            f"{table.location}: column {name!r} must hold numbers; got {dtype}.",
            "convert it to numbers, or name another column in data.columns.",
        )
    return select_column(name).cast(pl.Float64)


def _has_only_unformatted_numbers(table: RawTable, names: list[str]) -> bool:
    pattern = f"{_INTEGER_PATTERN}|{_DECIMAL_POINT_PATTERN}"
    matches = (select_column(name).str.contains(pattern) for name in names)
    return bool(table.collect(table.scan.select(pl.all_horizontal(matches).all())).item())


def _sample_number_formats(table: RawTable, name: str) -> pl.DataFrame:
    """Return the first cell of each format in column `name`, such as 11.111, except integers."""
    text = pl.col("text")
    cells = table.scan.select(
        pl.col(LINE_COLUMN).cast(pl.UInt32), name=pl.lit(name), text=select_column(name)
    )
    # Nearly all cells have a decimal point, and one of them represents the rest.
    has_decimal_point = text.str.contains(_DECIMAL_POINT_PATTERN)
    other_formats = (
        cells.filter(~has_decimal_point, ~text.str.contains(_INTEGER_PATTERN))
        .group_by(text.str.replace_all("[1-9]", "1").alias("format"))
        .agg(pl.col(LINE_COLUMN, "name", "text").first())
        .drop("format")
    )
    return pl.concat(
        [table.collect(other_formats), table.collect(cells.filter(has_decimal_point).head(1))]
    )


def _detect_decimal_mark(samples: pl.DataFrame, location: str, decimal: str | None) -> str:
    text = _strip_units(pl.col("text"))
    samples = samples.filter(text.is_not_null())
    invalid_by_mark = {
        mark: samples.filter(_parse_number(text, mark).is_null()) for mark in decimal or ".,"
    }
    valid_marks = [mark for mark, invalid in invalid_by_mark.items() if invalid.is_empty()]
    if not valid_marks:
        line_number, name, value = max(invalid.row(0) for invalid in invalid_by_mark.values())
        raise OddsmithError(
            f"{location}, line {line_number}: {value!r} in column {name!r} is not a number in the "
            "format of the preceding rows.",
            "correct or empty that cell.",
        )
    ambiguous = samples.filter(
        _parse_number(text, valid_marks[0]) != _parse_number(text, valid_marks[-1])
    )
    if ambiguous.height:
        line_number, name, value = ambiguous.row(0)
        raise OddsmithError(
            f"{location}, line {line_number}: {value!r} in column {name!r} is ambiguous: it may "
            "have a decimal mark or a thousands separator.",
            'specify the decimal mark: decimal="." or "," (--set data.decimal=,).',
        )
    return valid_marks[0]


def _strip_units(text: pl.Expr) -> pl.Expr:
    """Remove currency symbols and spaces from `text`, and rewrite % and ¢ as an exponent of -2."""
    stripped = text.str.replace_all(r"[\s$']|USDC?", "").str.replace("−", "-")
    return stripped.str.replace(r"^([^eE]*)[%¢]$", "${1}e-2").replace(NULL_VALUES, None)


def _parse_number(text: pl.Expr, decimal_mark: str) -> pl.Expr:
    """Parse `text` as a float, or as null if it is not valid with `decimal_mark`."""
    separator = "," if decimal_mark == "." else "."
    integer_part = rf"(\d*|[1-9]\d{{0,2}}([{separator}]\d{{3}})+)"
    is_valid = text.str.contains(rf"^[-+]?{integer_part}([{decimal_mark}]\d*)?([eE][-+]?\d+)?$")
    ungrouped = text.str.replace_all(separator, "", literal=True)
    normalized = ungrouped.str.replace(decimal_mark, ".", literal=True)
    return pl.when(is_valid).then(normalized.cast(pl.Float64, strict=False))
