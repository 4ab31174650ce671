from datetime import timedelta

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from oddsmith import OddsmithError
from oddsmith._core.durations import parse_duration

UNIT_LENGTHS = {
    "m": timedelta(minutes=1),
    "h": timedelta(hours=1),
    "d": timedelta(days=1),
    "w": timedelta(weeks=1),
}
MAX_LENGTH = timedelta(days=36_500)
units = st.sampled_from(list(UNIT_LENGTHS))


@given(unit=units, data=st.data())
def test_parse_duration_matches_timedelta(unit, data):
    count = data.draw(st.integers(1, MAX_LENGTH // UNIT_LENGTHS[unit]))
    expected = count * UNIT_LENGTHS[unit] // timedelta(microseconds=1)
    assert parse_duration(f"{count}{unit}") == expected


@given(unit=units, excess=st.integers(min_value=1))
@example(unit="m", excess=1)
def test_parse_duration_rejects_more_than_100_years(unit, excess):
    count = MAX_LENGTH // UNIT_LENGTHS[unit] + excess
    with pytest.raises(OddsmithError, match="is not a duration"):
        parse_duration(f"{count}{unit}")


@given(
    count=st.integers(1, 999),
    unit=units,
    character=st.characters(exclude_categories=["Nd"]),
    index=st.integers(0, 4),
)
@example(count=7, unit="d", character="\n", index=2)
@example(count=7, unit="d", character="-", index=0)
@example(count=15, unit="h", character=".", index=1)
def test_parse_duration_rejects_extra_character(count, unit, character, index):
    text = f"{count}{unit}"
    with pytest.raises(OddsmithError, match="is not a duration"):
        parse_duration(text[:index] + character + text[index:])


@pytest.mark.parametrize("value", ["", "0d", "7", "d", "7D", "30s", 7, None])
def test_parse_duration_rejects_invalid_value(value):
    with pytest.raises(OddsmithError, match="is not a duration"):
        parse_duration(value)


@pytest.mark.parametrize(("alias", "duration"), [("daily", "24h"), ("hourly", "60m")])
def test_parse_duration_accepts_alias(alias, duration):
    assert parse_duration(alias) == parse_duration(duration)
