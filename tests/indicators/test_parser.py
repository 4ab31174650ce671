import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from oddsmith import OddsmithError
from oddsmith import indicators as ind
from oddsmith.data_loaders import load
from oddsmith.indicators import Indicator, parse
from tests.indicators.helpers import assert_same_values

DURATIONS = st.sampled_from(["2d", "3d", "1w", "48h"])
NUMBERS = st.integers(-5, 5) | st.floats(-5, 5)
ARITHMETIC_OPERATORS = st.sampled_from("+-*/")
COMPARISON_OPERATORS = st.sampled_from(["<", "<=", ">", ">=", "==", "!="])


def format_from(template, *parts):
    return st.builds(template.format, *parts)


NUMERIC_TEXTS = st.recursive(
    st.sampled_from(["close", "volume", "price", "age()", "log_odds"])
    | format_from("{}({})", st.sampled_from(["momentum", "sma", "volatility"]), DURATIONS)
    | format_from("macd({}, slow={})", DURATIONS, DURATIONS),
    lambda operands: st.one_of(
        format_from("{}({})", st.sampled_from(["abs", "rank", "-"]), operands),
        format_from("({}) {} ({})", operands, ARITHMETIC_OPERATORS, operands | NUMBERS),
        format_from("{} {} {}", operands | NUMBERS, ARITHMETIC_OPERATORS, operands),
    ),
    max_leaves=4,
)
BOOLEAN_TEXTS = st.recursive(
    st.sampled_from(["is_weekend", "category == 'Sports'", "mentions('a and b, walk')"])
    | format_from("age {} {}", COMPARISON_OPERATORS, DURATIONS)
    | format_from("time {} '2024-01-01'", COMPARISON_OPERATORS)
    | format_from("{} {} {}", NUMERIC_TEXTS, COMPARISON_OPERATORS, NUMERIC_TEXTS | NUMBERS)
    | format_from("{} < {} <= {}", NUMBERS, NUMERIC_TEXTS, NUMBERS),
    lambda operands: st.one_of(
        format_from("{}({})", st.sampled_from(["not ", "~", "first_time"]), operands),
        format_from("({}) {} ({})", operands, st.sampled_from(["and", "or", "&", "|"]), operands),
        format_from("{} {} {}", operands, st.sampled_from(["and", "or"]), operands),
    ),
    max_leaves=4,
)
# Random characters almost never get past Python's parser, so most examples are random tokens.
TOKENS = (
    "price close time category age rank( momentum( first_priced( abs( ( ) , = . + - * / ** < >= == "
    "and not & ~ true None 1 0.5 1e999 3d 0d 'a' '2024-01-01' ' [ ]"
).split()
ARBITRARY_TEXTS = st.text() | st.lists(st.sampled_from(TOKENS), max_size=7).map(" ".join)


@pytest.fixture(scope="module")
def small_data():
    return load("simulated", n_markets=6, seed=1)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("age > 2w & price < .5", (ind.age() > 14) & (ind.price() < 0.5)),
        ("0.2 < close <= 0.6", pl.col("close").is_between(0.2, 0.6, "right")),
        (
            "not category == 'sports' or -lean() > 0.1",
            (pl.col("category") != "sports") | (ind.lean() < -0.1),
        ),
        ('abs(macd("3d", slow=9d)) / 2 > -0.01', ind.macd("3d", "9d").abs() / 2 > -0.01),
        ("~mentions('walk, ladder')", pl.col("question").str.contains("deadline")),
        ("category == 'Sports'", pl.col("category") == "sports"),
        ("is_weekend == true", ind.weekday() > 5),
        ("time >= '2024-01-01'", pl.col("time").dt.year() >= 2024),
        ("rank(momentum(3d) - 1)", ind.rank(ind.momentum("3d"))),
    ],
)
def test_parse_matches_python_expression_and_name_round_trips(null_data, text, expected):
    assert_same_values(parse(text), expected, null_data)
    assert_same_values(parse(parse(text).name), expected, null_data)


@given(text=NUMERIC_TEXTS | BOOLEAN_TEXTS)
def test_parse_name_of_generated_expression_gives_same_values(small_data, text):
    indicator = parse(text)
    assert_same_values(parse(indicator.name), indicator, small_data)


@settings(max_examples=300)
@given(text=ARBITRARY_TEXTS)
@example(text="price > " + "9" * 50)
@example(text="age > " + "9" * 5_000 + "d")
@example(text="time > '0001-01-01T00:00+05:00'")
@example(text="price + " * 2_000 + "1")
@example(text="not " * 7_000 + "price")
def test_parse_returns_indicator_or_raises_oddsmith_error(text):
    try:
        indicator = parse(text)
    except OddsmithError as error:
        assert error.hint
    else:
        assert isinstance(indicator, Indicator)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("age >", "Cannot parse"),
        ("momentom(3d)", "did you mean 'momentum'"),
        ("momentum(3d, 4d)", "too many"),
        ("close.shift(-1)", "Unsupported syntax"),
        ("open('x')", "Unknown indicator"),
        ("time - opened_at > 30d", "use age"),
        ("volume_to_date > 5m", "number without a unit"),
        ("mentions(trump)", "quote it: 'trump'"),
        ("1 < 2", "contains no indicator"),
        ("rank(3d)", "value of rank must be an indicator; got '3d'"),
        ("first_priced(price)", "low of first_priced must be a number; got price"),
    ],
)
def test_parse_rejects_invalid_text(text, message):
    with pytest.raises(OddsmithError, match=message):
        parse(text)
