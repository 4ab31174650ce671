"""An indicator lives exactly as long as a variable or an expression uses it."""

import copy
import gc
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import numpy as np
import polars as pl
import pytest

from oddsmith.indicators import compute, indicator, momentum, outside, parse, price, rank, try_on
from oddsmith.indicators.base import as_indicator
from oddsmith.indicators.signals import evaluate_at_signals
from tests.helpers import build_market_data, make_market

CLOSES = [0.4, 0.5, 0.6]
# Each operation on a lead of -2.5, and its value in the last bar.
OPERATIONS = {
    "method": (lambda lead: lead.sign(), -1),
    "operator": (lambda lead: lead * 2, -5),
    "reflected": (lambda lead: pl.lit(1) + lead, -1.5),
    "mixed": (lambda lead: lead * pl.col("close"), -1.5),
    "then": (lambda lead: pl.when(lead < 0).then(1), 1),
    "chained_then": (lambda lead: pl.when(lead > 0).then(1).when(lead < 0).then(2), 2),
    "alias": (lambda lead: lead.abs().alias("size"), 2.5),
    "struct": (lambda lead: pl.struct(lead, size=lead.abs()).struct.field("size"), 2.5),
    "wrapped": (lambda lead: as_indicator(lead.shift()), -2.5),
    "argument": (lambda lead: rank(lead.abs()), 0.5),
}
each_operation = pytest.mark.parametrize(
    ("operation", "expected"), OPERATIONS.values(), ids=OPERATIONS
)


def create_lead(value=-2.5):
    polls = pl.DataFrame({"released": ["2024-01-01 09:00"], "lead": [value]})
    return outside(polls, "lead", published="released")


@each_operation
def test_indicator_lives_as_long_as_its_expression(operation, expected):
    lead = create_lead()
    weak_lead = weakref.ref(lead)
    expression = operation(lead)
    del lead
    gc.collect(0)
    assert try_on(expression, CLOSES)[-1] == expected
    del expression
    assert weak_lead() is None


@each_operation
@pytest.mark.parametrize("copy_function", [copy.copy, copy.deepcopy])
def test_copy_outlives_the_original(operation, expected, copy_function):
    assert try_on(copy_function(operation(create_lead())), CLOSES)[-1] == expected


def test_unfinished_when_keeps_its_indicator():
    condition = pl.when(create_lead() < 0)
    gc.collect()
    assert try_on(condition.then(1), CLOSES)[-1] == 1


@each_operation
def test_pickle_outlives_the_original(operation, expected):
    payload = cloudpickle.dumps(operation(create_lead()))
    assert try_on(cloudpickle.loads(payload), CLOSES)[-1] == expected


def test_original_outlives_an_unpickled_copy():
    expression = create_lead().sign()
    cloudpickle.loads(cloudpickle.dumps(expression))
    assert try_on(expression, CLOSES)[-1] == -1


def test_expressions_compute_in_another_process():
    expressions = [operation(create_lead()) for operation, _ in OPERATIONS.values()]
    script = (
        "import gc, pickle, sys; from oddsmith.indicators import try_on;"
        "expressions = pickle.load(sys.stdin.buffer); gc.collect();"
        f"print(*(try_on(expression, {CLOSES})[-1] for expression in expressions))"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", script], input=cloudpickle.dumps(expressions)
    )
    assert list(map(float, output.split())) == [expected for _, expected in OPERATIONS.values()]


def test_pickle_contains_a_table_once():
    row_count = 10_000
    times = np.arange(row_count).astype("datetime64[s]").astype("datetime64[us]")
    values = np.random.default_rng(0).random(row_count)
    lead = outside(pl.DataFrame({"at": times, "lead": values}), "lead", published="at")
    expression = pl.when(lead > 0).then(lead).otherwise(lead.abs())
    assert len(cloudpickle.dumps(expression)) < 1.5 * len(cloudpickle.dumps(lead))


def test_newest_unpickled_copy_is_used():
    settings = {"factor": 1}

    @indicator
    def scaled():
        return pl.col("close") * settings["factor"]

    old_copy = cloudpickle.loads(cloudpickle.dumps(scaled().abs()))
    assert try_on(old_copy, CLOSES)[-1] == 0.6
    settings["factor"] = 2
    new_copy = cloudpickle.loads(cloudpickle.dumps(scaled().abs()))
    assert try_on(new_copy, CLOSES)[-1] == 1.2


def test_indicator_created_inside_a_function_is_freed_with_it():
    weak_leads = []

    @indicator
    def current_lead():
        lead = create_lead()
        weak_leads.append(weakref.ref(lead))
        return lead

    assert try_on(current_lead(), CLOSES)[-1] == -2.5
    assert {weak_lead() is None for weak_lead in weak_leads} == {True}


def test_namespace_of_a_strategy_file_is_collected():
    source = """
lead = create_lead(value)
@indicator
def doubled(): return lead.abs() * 2
@indicator
def shifted(): return doubled().shift()
features = [shifted() > 0, as_indicator(doubled().abs().alias("size"))]
"""
    weak_leads = []
    for value in (2.5, -2.5):  # Equal tables would share one indicator.
        namespace = {"__name__": "strategy", "create_lead": create_lead, "value": value}
        namespace |= {"indicator": indicator, "as_indicator": as_indicator}
        exec(source, namespace)
        assert [try_on(feature, CLOSES)[-1] for feature in namespace["features"]] == [True, 5]
        weak_leads.append(weakref.ref(namespace["lead"]))
    del namespace
    gc.collect()
    assert weak_leads[0]() is None
    assert try_on(parse("doubled"), CLOSES)[-1] == 5


def test_equal_calls_share_a_key_after_the_indicator_is_freed():
    first = momentum("977d")
    assert momentum("977d") is first
    key = first.key
    weak_first = weakref.ref(first)
    del first
    assert weak_first() is None
    assert momentum("977d").key == key
    assert momentum("978d").key != key


def test_equal_expressions_compare_equal():
    assert momentum("3d").abs().meta.eq(momentum("3d").abs())
    assert not momentum("3d").abs().meta.eq(momentum("4d").abs())


def test_with_params_keeps_the_new_and_the_unchanged_inputs():
    changed = (momentum("2d") * create_lead()).with_params(window="1d")
    assert try_on(changed, CLOSES)[-1] == pytest.approx(-0.25)


def test_evaluate_at_signals_keeps_the_windows_that_it_extracts():
    data = build_market_data(make_market("a", CLOSES))
    expression = pl.col("edge") * price().shift() + price().shift(2)
    values = evaluate_at_signals(expression, pl.DataFrame({"edge": [2.0]}), pl.Series([2]), data)
    assert values.to_list() == pytest.approx([1.4])


def test_threads_create_and_free_indicators_concurrently():
    data = build_market_data(make_market("a", CLOSES))

    def compute_last_value(index):
        expression = (momentum("1d").sign() * create_lead(float(index))).abs()
        gc.collect(0)
        return compute([expression], data).to_series(2)[-1]

    with ThreadPoolExecutor(4) as executor:
        assert list(executor.map(compute_last_value, range(40))) == list(range(40))
