import polars as pl
import pytest
from pytest import approx

from oddsmith import OddsmithError, strategies
from oddsmith.backtest import Costs, run
from oddsmith.indicators import momentum


@pytest.mark.parametrize("initial_cash", [2_000, 100_000])
def test_to_vectorbt_reproduces_equity_within_half_cent(null_data, initial_cash):
    rule = momentum("2d").sign()
    result = run(rule, null_data, costs=Costs(fees="today"), initial_cash=initial_cash)
    portfolio = result.to_vectorbt()
    assert portfolio.orders.count() == result.fills.height + result.settlements.height
    values = portfolio.value()
    daily_values = values.groupby(values.index.floor("D")).last()
    expected = result.equity.filter(pl.col("time").is_in(list(daily_values.index)))
    assert daily_values.to_numpy() == approx(expected["equity"].to_numpy(), abs=0.005)

    market = result.markets.row(3, named=True)
    market_portfolio = result.to_vectorbt([market["market_id"]])
    assert market_portfolio.total_profit() == approx(market["pnl"], abs=0.005)
    with pytest.raises(OddsmithError, match="'missing' was not traded"):
        result.to_vectorbt(["missing"])


def test_to_vectorbt_statistics_match_summary(effect_data):
    result = run(strategies.get("buy_favourites"), effect_data)
    stats = result.to_vectorbt().stats()
    assert stats["Sharpe Ratio"] == approx(result.summary["sharpe"], rel=0.01)
    assert stats["Max Drawdown [%]"] == approx(-100 * result.summary["max_drawdown"])
    assert stats["Period"].days == approx(result.returns().height, abs=1)


def test_market_pnl_matches_vectorbt_simulation_of_fills(null_data):
    import vectorbt as vbt

    result = run(momentum("2d").sign(), null_data, costs=Costs(fees="today"))
    for market_id, pnl in result.markets.filter(open_shares=0)["market_id", "pnl"].head(10).rows():
        expected_pnl = 0
        for outcome in (0, 1):
            fills = result.fills.filter(market_id=market_id, outcome=outcome)
            if fills.height:
                shares, price, fee = fills["shares", "price", "fee"].to_numpy().T
                portfolio = vbt.Portfolio.from_orders(price, shares, fixed_fees=fee, init_cash=1e6)
                settlements = result.settlements.filter(market_id=market_id, outcome=outcome)
                proceeds = portfolio.assets().iloc[-1] * settlements["payout"].sum()
                expected_pnl += portfolio.cash().iloc[-1] - 1e6 + proceeds
        assert pnl == approx(expected_pnl, abs=0.005)
