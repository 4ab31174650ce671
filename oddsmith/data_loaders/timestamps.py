"""Parsing of timestamps in tables and settings into UTC."""

import re
import warnings
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

import polars as pl
from pydantic import AfterValidator, BeforeValidator

from oddsmith._core.errors import OddsmithError, summarize_error
from oddsmith.data_loaders.schema import NULL_VALUES, TIME

BATCH_ROWS = 100_000
# Ambiguous abbreviations, such as CST and BST, are excluded.
UTC_OFFSET_HOURS = {
    "GMT": 0,
    "EST": -5,
    "EDT": -4,
    "CDT": -5,
    "MST": -7,
    "MDT": -6,
    "PST": -8,
    "PDT": -7,
    "CET": 1,
    "CEST": 2,
    "MEZ": 1,
    "MESZ": 2,
}
# Matches a date that ends with its year, such as 31.12.2024 or 12/31/24.
_YEAR_LAST_PATTERN = r"^([0-9]{1,2})([./-])\s?([0-9]{1,2})[./-]\s?([0-9]{4}|[0-9]{2})\b"
_OFFSET_PATTERN = r":\d\d(\.\d+)?\s*([AaPp][Mm]\s*)?(Z|UTC|GMT|[-+]\d\d(:?\d\d)?)$"
# Matches a month or a quarter, such as 2024-01 or 2024Q1.
_PERIOD_PATTERN = r"^(\d{4}[-/ ]?(Q\d|M\d\d?)|\d{4}[-/]\d\d?|(\p{L}+\.?[- ]|\d\d?[./])\d{4})$"
# Matches a column name that mentions a time zone other than UTC, such as "Time (ET)".
_ZONE_IN_NAME_PATTERN = r"(?i)(^|[\W_])([ecp][sd]?t|ces?t|eastern|local)($|[\W_])"
# Excel's serial number of 1970-01-01.
_EXCEL_EPOCH_DAYS = 25_569


def parse_times(
    values: pl.Series,
    location: object,
    *,
    day_first: bool | None = None,
    timezone: str | None = None,
    end_of_day: bool = False,
) -> pl.Series:
    """Parse `values` into UTC timestamps.

    Args:
        values: Datetimes, dates, epoch numbers, Excel serial dates or strings.
        location: The table's path or description, for error messages.
        day_first: Whether 01/02/2024 is 1 February. If None, infer it, and raise if ambiguous.
        timezone: The time zone of values without an offset. By default, UTC.
        end_of_day: Interpret a date as the end of that day. This includes a midnight without
            an offset, which is how a spreadsheet stores a date.

    Returns:
        The timestamps, with nulls for missing values.
    """
    name = values.name
    column_location = f"{location}, column {name!r}"
    if values.dtype == pl.String:
        values = _cast_numeric_strings(values, column_location)
    if end_of_day and values.dtype == pl.String and values.str.contains(_PERIOD_PATTERN).any():
        raise OddsmithError(
            f"{column_location} names a month or a quarter, not the day on which a value became "
            "known.",
            "write that day, like 2024-02-13.",
        )
    if values.dtype.is_numeric() and _is_epoch(values):
        return values.to_frame().select(_convert_epoch(pl.first())).to_series()
    if values.dtype.is_numeric():
        values = _convert_numeric_dates(values, column_location)
    if getattr(values.dtype, "time_zone", None):
        return values.cast(TIME)
    has_offset = pl.zeros(len(values), pl.Boolean, eager=True)
    if values.dtype == pl.String:
        values, has_offset = _parse_strings(
            values, column_location, day_first, has_timezone=timezone is not None
        )
    naive_times = values.cast(pl.Datetime("us"))
    is_date = (naive_times == naive_times.dt.truncate("1d")) & ~has_offset
    if end_of_day:
        naive_times = naive_times.zip_with(~is_date, naive_times + timedelta(days=1))
    if (
        timezone is None
        and re.search(_ZONE_IN_NAME_PATTERN, name)
        and not (has_offset | is_date).all()
    ):
        raise OddsmithError(
            f"{column_location} seems not to be in UTC, judging by its name.",
            "specify its time zone, as in --set data.timezone=America/New_York.",
        )
    # Dates stay UTC days: in a zone east of UTC, a day's close would be known a day early.
    if timezone is None or (is_date.all() and not end_of_day):
        return naive_times.dt.replace_time_zone("UTC")
    try:
        local_times = naive_times.set(has_offset, None).dt.replace_time_zone(timezone)
        utc_times = local_times.dt.convert_time_zone("UTC")
    except pl.exceptions.PolarsError as error:
        raise OddsmithError(
            f"{column_location}: {summarize_error(error)}.",
            'specify a time zone like "Europe/Berlin". At a daylight saving transition, write the '
            "UTC offset.",
        ) from error
    return utc_times.fill_null(naive_times.dt.replace_time_zone("UTC"))


def parse_time_column(name: str, dtype: pl.DataType) -> pl.Expr:
    """Return a lazy expression that converts the column `name`, of type `dtype`, to UTC."""
    if dtype == pl.String:
        text = pl.col(name).replace("", None)
        return text.map_batches(lambda values: parse_times(values, "The table"), TIME)
    return _convert_epoch(pl.col(name)) if dtype.is_numeric() else pl.col(name).cast(TIME)


def _is_epoch(values: pl.Series) -> bool:
    """Return whether all `values` are too large to be dates, and small enough for an Int64."""
    return values.cast(pl.Float64).is_between(1e8, 2.0**63, closed="none").all()


def _convert_epoch(column: pl.Expr) -> pl.Expr:
    """Convert epoch seconds, milliseconds, microseconds or nanoseconds to timestamps.

    The magnitude identifies the unit, because their ranges do not overlap from 1973 to 5138.
    """
    ticks = column.cast(pl.Int64)
    return (
        pl.when(ticks < 10**11)
        .then((column.cast(pl.Float64) * 1_000_000).cast(pl.Int64, strict=False))
        .when(ticks < 10**14)
        .then(ticks * 1_000)
        .when(ticks < 10**17)
        .then(ticks)
        .otherwise(ticks // 1_000)
        .cast(TIME)
    )


def _cast_numeric_strings(values: pl.Series, location: str) -> pl.Series:
    """Replace null markers in `values`, and cast to float if all other values are numbers."""
    if values.is_in(NULL_VALUES).any():
        values = values.set(values.is_in(NULL_VALUES).fill_null(False), None)
    is_rounded = values.str.contains(r"^[\d.,]+[eE]\+?\d+$")
    if is_rounded.any():
        raise OddsmithError(
            f"{location} has timestamps that a spreadsheet rounded, such as "
            f"{values.filter(is_rounded)[0]}.",
            "their digits are lost: export the file again with that column as text, or name "
            "another column with --set data.columns.stamp=NAME.",
        )
    if values.str.contains(r"^[0-9]+([.,][0-9]+)?$").all():
        return values.str.replace(",", ".", literal=True).cast(pl.Float64)
    return values


def _convert_numeric_dates(values: pl.Series, location: str) -> pl.Series:
    """Convert numbers like 20241231 to strings, and Excel serial dates to datetimes."""
    if values.is_between(19_000_101, 29_991_231).all():
        return values.cast(pl.Int64).cast(pl.String)
    if values.is_between(30_000, 80_000).all():
        seconds = ((values - _EXCEL_EPOCH_DAYS) * 86_400).round().cast(pl.Int64)
        return (seconds * 1_000_000).cast(pl.Datetime("us"))
    raise OddsmithError(
        f"{location} has numbers that are not timestamps, from {values.min()!s} to "
        f"{values.max()!s}.",
        "write dates like 2024-12-31 18:00, or seconds since 1970, and correct any outlier.",
    )


def _parse_strings(
    values: pl.Series, location: str, day_first: bool | None, *, has_timezone: bool
) -> tuple[pl.Series, pl.Series]:
    """Parse `values` into naive datetimes.

    Returns:
        The datetimes, and whether each had a UTC offset. Those that did are converted to UTC.
    """
    year_last = values.filter(values.str.contains(_YEAR_LAST_PATTERN)).unique(maintain_order=True)
    is_day_first = _is_day_first(year_last, location, day_first)
    iso_template = "${4}-${3}-${1}" if is_day_first else "${4}-${1}-${3}"
    frames = []
    for start in range(0, len(values), BATCH_ROWS):
        batch = values[start : start + BATCH_ROWS]
        texts = batch.drop_nulls().unique(maintain_order=True)
        normalized = _normalize_offsets(texts, location, has_timezone)
        normalized = normalized.str.replace(_YEAR_LAST_PATTERN, iso_template)
        times = _parse_with_pandas(normalized.str.replace(r"^(\d\d)-(\d+-\d+)", "20$1-$2"))
        if times.null_count():
            raise OddsmithError(
                f"{location}: {texts.filter(times.is_null())[0]!r} is not a date or time.",
                "write it like 2024-12-31 18:00, with an offset such as +01:00 for a time zone.",
            )
        lookup = pl.DataFrame(
            {"text": texts, "time": times, "has_offset": normalized.str.contains(_OFFSET_PATTERN)}
        )
        rows = batch.to_frame("text").join(lookup, on="text", how="left", maintain_order="left")
        frames.append(rows.drop("text"))
    table = pl.concat(frames, rechunk=True)
    return table["time"].alias(values.name), table["has_offset"].fill_null(False)


def _normalize_offsets(texts: pl.Series, location: str, has_timezone: bool) -> pl.Series:
    """Rewrite "GMT-5" and "EST" as -05:00. An ambiguous abbreviation requires `has_timezone`."""
    if not texts.str.contains(r"[A-Z]{2}").any():
        return texts
    texts = texts.str.replace(r"\s*\([A-Za-z ]+ Time\)$", "")  # JavaScript appends the zone's name.
    texts = texts.str.replace(r"(?:GMT|UTC)\s?([-+])(\d)(:\d\d)?$", "GMT${1}0$2$3")
    texts = texts.str.replace(r"(?:GMT|UTC)\s?([-+]\d\d)$", "$1:00")
    texts = texts.str.replace(r"(?:GMT|UTC)\s?([-+]\d\d:?\d\d)$", "$1")
    for zone in texts.str.extract(r"[\dMm]\s+([A-Z]{1,3}[TZ])$").drop_nulls().unique():
        if zone not in UTC_OFFSET_HOURS and not has_timezone:
            raise OddsmithError(
                f"{location} has times in the zone {zone}, whose UTC offset is ambiguous.",
                "specify the time zone, as in --set data.timezone=America/New_York.",
            )
        offset = f" {UTC_OFFSET_HOURS[zone]:+03}:00" if zone in UTC_OFFSET_HOURS else ""
        texts = texts.str.replace(rf"\s+{zone}$", offset)
    return texts


def _parse_with_pandas(texts: pl.Series) -> pl.Series:
    import pandas as pd

    strings = pd.Series(texts.to_numpy())
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        times = pd.to_datetime(strings, format="ISO8601", utc=True, errors="coerce")
        # The slower "mixed" format handles month names and AM or PM. It would also supply a
        # missing year, and swap a month above 12 with the day, so such values are excluded.
        is_eligible = texts.str.contains(r"\d{4}") & ~texts.str.contains(r"^\d{4}-(1[3-9]|[2-9]\d)")
        remaining = strings[times.isna() & is_eligible.to_numpy()]
        remaining_times = pd.to_datetime(remaining, format="mixed", utc=True, errors="coerce")
    return pl.Series(times.dt.as_unit("us").fillna(remaining_times).dt.tz_localize(None).to_numpy())


def _is_day_first(texts: pl.Series, location: str, day_first: bool | None) -> bool:
    """Return `day_first`, or infer it from `texts` if it is None. Raise if it is ambiguous."""
    groups = texts.str.extract_groups(_YEAR_LAST_PATTERN).struct.unnest().drop_nulls()
    if day_first is not None or groups.is_empty():
        return bool(day_first)
    first_fields = groups["1"].cast(pl.Int32)
    second_fields = groups["3"].cast(pl.Int32)
    if (first_fields > 12).any() or (second_fields > 12).any():
        return (first_fields > 12).any()
    if (groups["2"] == ".").all() or (first_fields == second_fields).all():
        return True
    raise OddsmithError(
        f"{location}: in dates like {texts[0]!r}, either the day or the month may come first.",
        "specify the order: day_first=True or False (--set data.day_first=true).",
    )


def _parse_iso_setting(value: Any) -> Any:
    # pydantic's own parser would read the year 2024 as seconds since 1970.
    if not isinstance(value, str | int | float):
        return value
    try:
        return datetime.fromisoformat(str(value))
    except ValueError:
        raise OddsmithError(f"{value!r} is not a date.", "write it like 2025-06-30.") from None


def to_utc(timestamp: datetime) -> datetime:
    """Convert `timestamp` to UTC. A naive datetime is assumed to be in UTC."""
    return timestamp.astimezone(UTC) if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)


# The type of a setting that holds a timestamp.
UtcDatetime = Annotated[datetime, BeforeValidator(_parse_iso_setting), AfterValidator(to_utc)]
