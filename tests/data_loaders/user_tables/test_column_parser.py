import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from oddsmith import OddsmithError
from oddsmith.data_loaders.user_tables.column_parser import parse_numbers
from oddsmith.data_loaders.user_tables.raw import RawTable

AMOUNTS = st.lists(st.decimals(-(10**9), 10**9, places=2), min_size=1, max_size=5)
SEPARATORS = [(".", ""), (".", ","), (".", "'"), (",", ""), (",", "."), (",", " ")]
NUMBER_FRAGMENTS = [*"019.,-+−eE$%¢' ", "000", "USD", "NA", "inf", "nan", "٣"]


def parse_cells(texts, decimal=None):
    frame = pl.DataFrame({"value": texts}, schema={"value": pl.String})
    table = RawTable.from_frame(frame, "table", "The table")
    return parse_numbers(table, ["value"], decimal)["value"]


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=5))
def test_parse_numbers_round_trips_floats(values):
    assert parse_cells([repr(value) for value in values], ".").to_list() == values


@given(AMOUNTS, st.sampled_from(SEPARATORS), st.sampled_from(["{}", "${}", "{} USDC"]))
def test_parse_numbers_infers_separators(amounts, separators, template):
    decimal_mark, thousands_separator = separators
    translation = str.maketrans({".": decimal_mark, ",": thousands_separator})
    texts = [template.format(f"{amount:,.2f}".translate(translation)) for amount in amounts]
    assert parse_cells(texts).to_list() == [float(amount) for amount in amounts]


@given(AMOUNTS, st.sampled_from("%¢"))
def test_parse_numbers_converts_percent_and_cents(amounts, unit):
    values = parse_cells([f"{amount:.2f}{unit}" for amount in amounts])
    assert values.to_list() == [float(amount / 100) for amount in amounts]


@pytest.mark.parametrize("decimal", [None, ".", ","])
@given(text=st.text() | st.lists(st.sampled_from(NUMBER_FRAGMENTS), max_size=6).map("".join))
@example(text="٣")
def test_parse_numbers_returns_floats_or_raises_oddsmith_error(decimal, text):
    try:
        values = parse_cells([text], decimal)
    except OddsmithError as error:
        assert "line 1" in error.problem
    else:
        assert values.dtype == pl.Float64
        assert len(values) == 1
