from datetime import UTC, datetime, timedelta, timezone

import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from oddsmith import OddsmithError
from oddsmith.data_loaders.schema import TIME
from oddsmith.data_loaders.timestamps import parse_times

TIMESTAMPS = st.lists(
    st.integers(10**9, 4 * 10**9).map(lambda seconds: datetime.fromtimestamp(seconds, UTC)),
    min_size=1,
    max_size=4,
)
FORMATS = [
    ("%Y-%m-%d %H:%M:%S", None),
    ("%Y-%m-%dT%H:%M:%SZ", None),
    ("%d.%m.%Y %H:%M:%S", None),
    ("%d/%m/%y %H:%M:%S", True),
    ("%m/%d/%Y %I:%M:%S %p", False),
    ("%B %d, %Y %H:%M:%S", None),
]
TIME_FRAGMENTS = [*"019-/.,:+ TZ", "2024", "2024-01-31", "31.12.", " 10:30", "9" * 10, " EST", "٣"]


def parse_cells(values, **options):
    return parse_times(pl.Series("time", values), "The table", **options)


@given(TIMESTAMPS, st.sampled_from(FORMATS))
def test_parse_times_round_trips_formatted_text(timestamps, time_format):
    pattern, day_first = time_format
    texts = [timestamp.strftime(pattern) for timestamp in timestamps]
    assert parse_cells(texts, day_first=day_first).to_list() == timestamps


@given(TIMESTAMPS, st.integers(-48, 56))
def test_parse_times_converts_offsets_to_utc(timestamps, quarter_hours):
    zone = timezone(timedelta(minutes=15 * quarter_hours))
    texts = [timestamp.astimezone(zone).isoformat() for timestamp in timestamps]
    assert parse_cells(texts, timezone="Europe/Berlin").to_list() == timestamps


@given(TIMESTAMPS, st.sampled_from([1, 10**3, 10**6, 10**9]), st.sampled_from([int, str]))
def test_parse_times_infers_epoch_unit(timestamps, ticks_per_second, cell_type):
    values = [cell_type(int(timestamp.timestamp()) * ticks_per_second) for timestamp in timestamps]
    assert parse_cells(values).to_list() == timestamps


@pytest.mark.parametrize("end_of_day", [False, True])
@given(text=st.text() | st.lists(st.sampled_from(TIME_FRAGMENTS), max_size=6).map("".join))
@example(text="٣")
@example(text="٣.1.2024")
@example(text="9" * 20)
def test_parse_times_returns_timestamps_or_raises_oddsmith_error(end_of_day, text):
    try:
        times = parse_cells([text], end_of_day=end_of_day)
    except OddsmithError as error:
        assert "column 'time'" in error.problem
    else:
        assert times.dtype == TIME
        assert len(times) == 1
