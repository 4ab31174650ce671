from datetime import date

import polars as pl
import pytest

from oddsmith import OddsmithError
from oddsmith.indicators import compute, outside
from tests.helpers import build_market_data, make_day, make_market


def compute_on_two_markets(feature):
    """Return the values on the four days of market "a", then on the two days of market "7"."""
    data = build_market_data(make_market("a", [0.4] * 4), make_market("7", [0.4] * 2))
    table = compute([feature], data).sort("market_id", descending=True, maintain_order=True)
    return table.to_series(2).to_list()


def test_outside_joins_as_of_publication_time():
    polls = pl.DataFrame({"at": [make_day(2.01), make_day(1)], "lead": [5.0, 3.0]})
    assert compute_on_two_markets(outside(polls, "lead", published="at")) == [3, 3, 5, 5, 3, 3]
    recent_lead = outside(polls, "lead", published="at", max_age="1d")
    assert compute_on_two_markets(recent_lead.diff()) == [None, 0, 2, None, None, 0]


def test_outside_treats_date_as_end_of_day():
    polls = pl.DataFrame({"on": [date(2024, 1, 2)], "lead": [3.0]})
    lead = outside(polls, "lead", published="on")
    assert compute_on_two_markets(lead) == [None, 3, 3, 3, None, 3]


def test_outside_joins_german_csv_by_market(tmp_path):
    path = tmp_path / "r.csv"
    path.write_text("market_id;made;p\n7;01.01.2024 12:00;0,25\n7;02.01.2024 12:00;0,5\n")
    forecast = outside(path, "p", published="made", by="market_id")
    assert compute_on_two_markets(forecast) == [None] * 4 + [0.25, 0.5]


def test_outside_rejects_two_values_at_one_time():
    with pytest.raises(OddsmithError, match="several values"):
        outside(pl.DataFrame({"at": [make_day(1)] * 2, "x": [1, 2]}), "x", published="at")


def test_outside_raises_if_no_market_matches(null_data):
    table = pl.DataFrame({"market_id": ["x"], "at": ["2024-01-01"], "p": [0.5]})
    with pytest.raises(OddsmithError, match="matches no market"):
        compute([outside(table, "p", published="at", by="market_id")], null_data)
