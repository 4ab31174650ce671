import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from oddsmith import OddsmithError, strategies
from oddsmith.backtest import Costs, ModelStrategy, RuleStrategy, RunSettings, run
from oddsmith.backtest.execution import Backtest
from oddsmith.indicators import LookAheadError, age, compute, momentum, parse, price, rank
from tests.helpers import (
    NO_COSTS,
    build_market_data,
    make_day,
    make_liquid_market,
    make_scripted_rule,
)

PRICE_BAND = {"band": "0.3 <= price() <= 0.6"}


def compute_fills(closes, stakes):
    strategy = RuleStrategy(make_scripted_rule(a=stakes), universe=PRICE_BAND)
    result = run(strategy, build_market_data(make_liquid_market("a", closes)), costs=NO_COSTS)
    return result.fills.select("filled_at", "outcome", "shares").rows()


def test_universe_rule_applies_to_decision_bar_not_fill_bar():
    assert compute_fills([0.2, 0.5, 0.55, 0.5], [1, 1, 1, 1]) == [(make_day(3), 0, 200)]
    assert compute_fills([0.6, 0.65, 0.5], [0.6]) == [(make_day(2), 0, 100)]


def test_position_can_only_shrink_outside_universe():
    closes = [0.5, 0.5, 0.8, 0.8]
    entry = (make_day(2), 0, 200)
    assert compute_fills(closes, [1, 1, 2]) == [entry]
    assert compute_fills(closes, [1, 1, 0.5]) == [entry, (make_day(4), 0, -100)]
    assert compute_fills(closes, [1, 1, -1]) == [entry, (make_day(4), 0, -200)]


@pytest.mark.parametrize("name", ["momentum", "buy_favourites", "breakout", "ridge"])
def test_purchases_meet_universe_rules(effect_data, name):
    rules = {"old": "age() >= 10", "liquid": "volume_to_date() > 50000"}
    result = run(strategies.get(name).with_params(universe=rules), effect_data)
    values = compute([parse(text).alias(rule) for rule, text in rules.items()], effect_data)
    purchases = result.fills.filter(pl.col("shares") > 0).rename({"decided_at": "time"})
    purchases = purchases.join(values, on=["market_id", "time"])
    assert purchases.height > 50
    assert purchases.select((pl.col("old") & pl.col("liquid")).all()).item()
    counts = result.exclusions.filter(pl.col("reason").str.contains("the rule “"))["count"]
    assert counts.to_list() == [(~values["old"]).sum(), (values["old"] & ~values["liquid"]).sum()]


def test_universe_rule_matches_where_in_training_baselines_and_placebo(effect_data):
    model = ModelStrategy(features=[momentum("3d")], model="ols")
    with_rule = run(model.with_params(universe={"old": age() >= 20}), effect_data)
    with_where = run(model.with_params(where=age() >= 20), effect_data)
    assert_frame_equal(with_rule.forecasts.table, with_where.forecasts.table)
    for key in ("pnl", "baselines", "placebo"):
        assert with_rule.summary[key] == with_where.summary[key]


def test_rank_excludes_markets_outside_universe():
    closes = {"a": 0.4, "b": 0.5, "c": 0.9}
    data = build_market_data(
        *(make_liquid_market(market_id, [close] * 2) for market_id, close in closes.items())
    )
    strategy = RuleStrategy(rank(price()) > 0.5, universe=PRICE_BAND)
    execution = Backtest(strategy, data, Costs(), RunSettings()).execute()
    assert execution.ledger.markets["market_id"].to_list() == ["b"]
    assert np.array_equal(execution.get_eligible_mask(), [True] * 4 + [False] * 2)


@pytest.mark.parametrize(
    ("rule", "error_type", "message"),
    [
        ("age()", OddsmithError, "true or false"),
        ("age() > 9999", OddsmithError, "universe.x=none"),
        ("payout > 0", OddsmithError, "hindsight"),
        (pl.col("volume").sum() > 1e5, LookAheadError, "looks ahead"),
    ],
)
def test_run_raises_on_invalid_universe_rule(null_data, rule, error_type, message):
    with pytest.raises(error_type, match=message):
        run(strategies.get("momentum").with_params(universe={"x": rule}), null_data)


def test_project_rule_applies_unless_disabled(null_data, tmp_path):
    (tmp_path / "pyproject.toml").write_text('[tool.oddsmith.universe]\nold = "age >= 2w"')
    strategy = strategies.get("momentum")
    with_rule = strategy.with_params({"universe.old": age() >= 14})
    without_rule = strategy.with_params({"universe.old": None})
    assert run(strategy, null_data, project=tmp_path).pnl == run(with_rule, null_data).pnl
    assert run(without_rule, null_data, project=tmp_path).pnl == run(strategy, null_data).pnl
