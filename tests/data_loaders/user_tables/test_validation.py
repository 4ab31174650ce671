import polars as pl
import pytest

from oddsmith import OddsmithError
from oddsmith.data_loaders import load


def make_table(prices, constant_market_count):
    """Return the market "volatile", with `prices`, and markets whose price is constant."""
    dates = [f"2024-01-{index + 1:02}" for index in range(len(prices))]
    constant_rows = [
        {"market": f"m{index}", "date": date, "price": 0.4}
        for index in range(constant_market_count)
        for date in dates
    ]
    volatile = pl.DataFrame({"market": "volatile", "date": dates, "price": prices})
    return pl.concat([volatile, pl.DataFrame(constant_rows)])


def test_outcome_check_allows_few_flips_in_one_of_many_markets():
    assert load(make_table([0.3, 0.7, 0.32, 0.69, 0.3, 0.2], 200)).markets.height == 201


def test_outcome_check_raises_on_many_flips_in_one_market():
    with pytest.raises(OddsmithError, match="volatile alternates"):
        load(make_table([0.3, 0.7] * 5, 200))


def test_outcome_check_raises_on_few_flips_in_many_markets():
    table = make_table([0.3, 0.7] * 3, 1)
    with pytest.raises(OddsmithError, match="alternates"):
        load(pl.concat(table.with_columns(pl.col("market") + str(index)) for index in range(200)))
