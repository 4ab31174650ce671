"""All-or-none baskets and positions in shares, from rules and from callbacks."""

import polars as pl
import pytest

from oddsmith.backtest import CallbackStrategy, Costs, RuleStrategy, run
from oddsmith.data_loaders import load
from oddsmith.indicators import event_price_sum
from tests.helpers import (
    NO_COSTS,
    build_market_data,
    make_day,
    make_liquid_market,
    make_scripted_rule,
)


class BasketCallbacks(CallbackStrategy):
    shares: dict[str, float]

    def on_bars(self, bars, portfolio):
        if bars[0].time == make_day(1):
            portfolio.target_together(shares=self.shares)


def build_event(*leg_closes, volume=1e6):
    """Build an event with one leg for each list of closes. The first leg wins."""
    legs = zip("abc", leg_closes, (1.0, 0.0, 0.0), strict=False)
    metadata = {"event_id": "e", "one_winner": True, "volume": volume}
    return build_market_data(
        *(
            make_liquid_market(market_id, closes, payout=payout, **metadata)
            for market_id, closes, payout in legs
        )
    )


def make_basket_strategies(**shares):
    """Return a rule and a callback strategy that order the same basket on the first day."""
    rule = make_scripted_rule(**{market_id: [size] for market_id, size in shares.items()})
    return [RuleStrategy(rule, unit="shares", all_or_none=True), BasketCallbacks(shares=shares)]


@pytest.mark.parametrize("strategy", make_basket_strategies(a=100, b=100, c=100))
def test_basket_waits_for_all_legs_and_earns_arbitrage(strategy):
    data = build_event([0.5, 0.5, 0.5], [0.3, None, 0.3], [0.01, 0.01, 0.05])
    result = run(strategy, data, costs=NO_COSTS)
    assert result.fills.select("filled_at", "shares").rows() == [(make_day(3), 100)] * 3
    assert result.pnl == pytest.approx(15)


@pytest.mark.parametrize(
    ("shares", "later_closes", "options"),
    [
        ({"a": 100, "b": 100}, [None, None], {}),
        ({"a": 100, "b": 100}, [0.9, 0.9], {}),
        ({"a": 100, "b": 2000}, [0.3, 0.3], {"costs": Costs(half_spread=0)}),
        ({"a": 100, "b": 2}, [0.3, 0.3], {}),
        ({"a": 100, "b": 100}, [0.3, 0.3], {"initial_cash": 79}),
        ({"a": 100, "b": 100}, [0.3, 0.3], {"max_per_market": 40}),
    ],
    ids=["no bar", "over budget", "volume cap", "below minimum size", "no cash", "position limit"],
)
def test_basket_does_not_fill_if_one_leg_cannot(shares, later_closes, options):
    data = build_event([0.5, 0.5, 0.5], [0.3, *later_closes], volume=10_000)
    for strategy in make_basket_strategies(**shares):
        assert run(strategy, data, **{"costs": NO_COSTS, **options}).fills.is_empty()


@pytest.mark.parametrize("strategy", make_basket_strategies(a=100, b=100))
def test_basket_does_not_fill_with_leg_outside_universe(strategy):
    restricted = strategy.with_params(universe={"expensive": "price > 0.4"})
    assert run(restricted, build_event([0.5] * 3, [0.3] * 3), costs=NO_COSTS).fills.is_empty()


def test_target_in_shares_is_independent_of_price():
    strategy = RuleStrategy(make_scripted_rule(a=[50, 50, 80, -20, 0]), unit="shares")
    fills = run(strategy, build_event([0.5, 0.4, 0.5, 0.6, 0.6, 0.7]), costs=NO_COSTS).fills
    expected_fills = [(0, 50), (0, 30), (0, -80), (1, 20), (1, -20)]
    assert fills.select("outcome", "shares").rows() == expected_fills


def test_basket_holds_equal_shares_of_every_leg():
    data = load("simulated", markets="candidates", overround=-0.1)
    rule = pl.when(event_price_sum() < 0.97).then(50)
    result = run(RuleStrategy(rule, unit="shares", all_or_none=True), data)
    bets = result.bets.join(data.markets, on="market_id")
    events = bets.group_by("event_id").agg(pl.len(), pl.col("shares").min(), pl.col("pnl").sum())
    assert events.height > 25
    assert set(events["len"]) == {5}
    assert set(events["shares"]) == {50}
    assert (events["pnl"] > 0).mean() > 0.9
