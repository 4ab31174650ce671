import polars as pl
import pytest
from polars.testing import assert_frame_equal

from oddsmith import OddsmithError, strategies
from oddsmith.backtest import Blend, Costs, RuleStrategy, RunSettings, run
from oddsmith.backtest.execution import Backtest
from oddsmith.data_loaders import load
from oddsmith.indicators import momentum, sma_gap
from oddsmith.research import open_run, sweep
from tests.helpers import NO_COSTS, build_market_data, make_liquid_market, make_scripted_rule

FAST_RULE = momentum("1d").sign().fill_null(0)
SLOW_RULE = sma_gap("7d").sign()


def compute_fills(strategy, data):
    return Backtest(strategy, data, Costs(), RunSettings()).execute().ledger.fills.drop("reason")


def test_blend_of_rules_equals_weighted_sum(null_data):
    blended = run(Blend([FAST_RULE, SLOW_RULE], weights=[0.5, 2]), null_data)
    assert_frame_equal(blended.fills, run(0.5 * FAST_RULE + 2 * SLOW_RULE, null_data).fills)


@pytest.mark.parametrize("name", ["momentum", "ridge", "breakout"])
def test_blend_of_identical_parts_equals_part(effect_data, name):
    strategy = strategies.get(name)
    expected = compute_fills(strategy, effect_data)
    assert_frame_equal(compute_fills(Blend([strategy, strategy]), effect_data), expected)


def test_blend_nets_opposite_positions_before_trading(null_data):
    assert run(Blend([FAST_RULE, -FAST_RULE]), null_data).fills.is_empty()


def test_blend_parts_share_volume_cap():
    data = build_market_data(make_liquid_market("a", [0.5, 0.5], volume=1000))
    blend = Blend([make_scripted_rule(a=[1]), make_scripted_rule(a=[1])], weights=[1, 1])
    assert run(blend, data).fills["shares"].to_list() == [100]


def test_blend_attributes_pnl_to_part_that_held_position():
    data = build_market_data(make_liquid_market("a", [0.5, 0.5, 0.6, 0.6, 0.4], payout=0.0))
    parts = [make_scripted_rule(a=[1, 1, 0]), make_scripted_rule(a=[0, 0, 1])]
    attribution = run(Blend(parts, weights=[1, 1]), data, costs=NO_COSTS).pnl_by("strategy")
    assert attribution["pnl"].to_list() == pytest.approx([20, -120])


def test_blend_attribution_sums_to_pnl_in_saved_run(effect_data, tmp_path):
    parts = [strategies.get(name) for name in ("ridge", "breakout", "liquidity_provision")]
    result = run(Blend([*parts, -SLOW_RULE], weights=[1, 2, 1, 0]), effect_data)
    result.save(tmp_path)
    attribution = open_run(tmp_path).pnl_by("strategy")
    assert attribution["pnl"].sum() == pytest.approx(result.pnl)
    assert attribution["pnl"][3] == 0
    assert attribution["pnl_alone"][1] == pytest.approx(run(parts[1], effect_data).pnl)


def test_sweep_varies_blend_weights_and_parts(null_data):
    blend = Blend([strategies.get("momentum"), SLOW_RULE], weights=[1, 1])
    search_space = {"weights.0": [1, 3], "strategies.1.rule.window": ["3d", "9d"]}
    assert sweep(blend, null_data, search_space).trials["pnl"].n_unique() == 4


@pytest.mark.parametrize("weights", [[1], [0, 0], [1, -1]])
def test_blend_rejects_invalid_weights(weights):
    with pytest.raises(OddsmithError, match="weights"):
        Blend([pl.lit(1), pl.lit(0)], weights=weights)


def test_blend_rejects_part_with_baskets():
    basket = RuleStrategy(pl.lit(50), unit="shares", all_or_none=True)
    with pytest.raises(OddsmithError, match="all or none"):
        run(Blend([basket, FAST_RULE]), load("simulated", markets="candidates", n_markets=50))


def test_blend_of_rules_in_shares_sums_shares(null_data):
    parts = [RuleStrategy(rule, unit="shares") for rule in (100 * FAST_RULE, 60 * SLOW_RULE)]
    summed = RuleStrategy(100 * FAST_RULE + 30 * SLOW_RULE.fill_null(0), unit="shares")
    blended_fills = compute_fills(Blend(parts, weights=[1, 0.5]), null_data)
    assert_frame_equal(blended_fills, compute_fills(summed, null_data))

    hedge = Blend([RuleStrategy(pl.lit(shares), unit="shares") for shares in (100, -100)])
    data = build_market_data(make_liquid_market("a", [0.2] * 4, payout=1.0))
    assert compute_fills(hedge, data).is_empty()
