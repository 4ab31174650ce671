import numpy as np
import polars as pl
import pytest

from oddsmith import OddsmithError, strategies
from oddsmith.backtest import Costs, Positions, RuleStrategy, RunSettings, Strategy, check, run
from oddsmith.indicators import LookAheadError
from tests.helpers import build_market_data, make_market, make_scripted_rule


def make_strategy(decide):
    class UserStrategy(Strategy):
        def decide(self, data, costs, account):
            return decide(data)

    return UserStrategy()


def test_to_frame_forward_fills_within_each_market():
    data = build_market_data(make_market("a", [0.4] * 4), make_market("b", [0.4] * 3))
    rule = RuleStrategy(make_scripted_rule(a=[None, 2, None, 0], b=[None, -1]))
    table = rule.decide(data, Costs(), RunSettings()).to_frame()
    assert table["stakes"].to_list() == [0, 2, 2, 0, 0, -1, -1]
    assert table["asked"].to_list() == [False, True, False, True, False, True, False]


@pytest.mark.parametrize("name", ["buy_favourites", "elastic_net"])
def test_positions_fully_determine_fills(effect_data, name):
    strategy = strategies.get(name)

    def copy_positions(data):
        positions = strategy.decide(data, Costs(), RunSettings())
        return Positions(data, np.where(positions.is_requested, positions.stakes, np.nan))

    expected = run(strategy, effect_data).fills.drop("reason")
    assert run(make_strategy(copy_positions), effect_data).fills.drop("reason").equals(expected)


@pytest.mark.parametrize(
    ("decide", "message"),
    [
        (lambda data: Positions(data, [1]), "1 positions for 2 bars"),
        (lambda data: Positions(data, [1, np.inf]), "infinite on 1 of 2 bars"),
        (lambda data: Positions(data, ["a", "b"]), "numbers are needed"),
        (lambda data: Positions(data, pl.col("close")), "an array or a list; got Expr"),
        (lambda data: [1, 1], "must return Positions; got list"),
    ],
)
def test_run_raises_on_invalid_positions(decide, message):
    with pytest.raises(OddsmithError, match=message):
        run(make_strategy(decide), build_market_data(make_market("a", [0.4, 0.4])))


def test_check_detects_strategy_that_reads_payouts(null_data):
    def bet_on_payouts(data):
        payouts = data.resolutions["payout"].gather(data.universe("market").to_series())
        return Positions(data, 2 * payouts - 1)

    with pytest.raises(LookAheadError):
        check(make_strategy(bet_on_payouts), null_data)
