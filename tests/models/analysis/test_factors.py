from datetime import date

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from pytest import approx

from oddsmith import OddsmithError, strategies
from oddsmith.backtest import run
from oddsmith.data_loaders import read_french
from oddsmith.models import factor_regression


def test_factor_regression_of_strategy_returns_matches_statsmodels(effect_data):
    result = run(strategies.get("buy_favourites"), effect_data)
    monthly = result.returns("monthly")
    assert (monthly["return"] + 1).product() == approx(result.summary["final_equity"] / 100_000)
    market_returns = np.random.default_rng(0).normal(0, 0.04, monthly.height)
    factors = pl.DataFrame(
        {"date": monthly["date"].dt.month_end(), "Mkt-RF": market_returns, "RF": 0.003}
    )
    reference = sm.OLS(monthly["return"].to_numpy() - 0.003, sm.add_constant(market_returns)).fit()
    assert factor_regression(monthly, factors)["t"].to_list() == approx(reference.tvalues)
    with pytest.raises(OddsmithError, match="returns are daily, and the factors monthly"):
        factor_regression(result.returns(), factors)


def test_factor_regression_compounds_weekend_returns_into_next_trading_day():
    rng = np.random.default_rng(0)
    dates = pl.date_range(pl.date(2024, 1, 1), pl.date(2024, 6, 28), eager=True)
    returns = pl.DataFrame({"date": dates, "return": rng.normal(0.001, 0.01, len(dates))})
    weekdays = returns.with_columns(equity=(pl.col("return") + 1).cum_prod()).filter(
        pl.col("date").dt.weekday() <= 5
    )
    weekday_returns = weekdays["equity"] / weekdays["equity"].shift(fill_value=1) - 1
    market_returns = rng.normal(0, 0.01, weekdays.height)
    factors = pl.DataFrame({"date": weekdays["date"], "Mkt-RF": market_returns, "RF": 0.0})
    reference = sm.OLS(weekday_returns.to_numpy(), sm.add_constant(market_returns)).fit()
    assert factor_regression(returns, factors)["t"].to_list() == approx(reference.tvalues)


@pytest.mark.parametrize("decimal_comma", [False, True])
def test_read_french_parses_monthly_and_annual_blocks(tmp_path, decimal_comma):
    text = (
        "Made up for a test, in the published layout\n\n,Mkt-RF,SMB,RF\n"
        "202401,   1.50,  -0.25,   0.40\n202402, -99.99,   2.00,   0.41\n\n"
        " Annual Factors: January-December \n,Mkt-RF,SMB,RF\n  2024,  12.00,  1.00,  5.00\n\nCopyright\n"
    )
    if decimal_comma:
        text = text.replace(",", ";").replace(".", ",")
    path = tmp_path / "factors.csv"
    path.write_text(text, newline="\r\n")
    assert read_french(path).rows() == [
        (date(2024, 1, 1), 0.015, -0.0025, 0.004),
        (date(2024, 2, 1), None, 0.02, approx(0.0041)),
    ]
    assert read_french(path, "annual").rows() == [(date(2024, 1, 1), 0.12, 0.01, 0.05)]
    with pytest.raises(OddsmithError, match="no daily rows"):
        read_french(path, "daily")
