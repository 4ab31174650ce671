import numpy as np
import polars as pl
import pytest
from pytest import approx

from oddsmith import strategies
from oddsmith.backtest import Costs, run
from oddsmith.data_loaders import load
from oddsmith.indicators import age, momentum
from tests.helpers import NO_COSTS, build_market_data, make_market, run_scripted_rule


def test_performance_metrics_match_hand_calculation():
    data = build_market_data(
        make_market("a", [0.4, 0.4, 0.4], payout=1), make_market("b", [0.2, 0.2, 0.2, 0.1])
    )
    result = run_scripted_rule(data, a=[1], b=[0.5, None, 0], options={"initial_cash": 1_000})
    assert result.bets.select("market_id", "sold", "entry_price", "payout", "pnl").rows() == [
        ("a", False, 0.4, 1, 150),
        ("b", True, 0.2, None, -25),
    ]
    expected = {
        "capital_used": 150,
        "return_on_capital": 125 / 150,
        "win_rate": 0.5,
        "hit_rate": 1,
        "implied_hit_rate": 0.4,
        "days_locked": 2,
        "exposure": 300 / 4_125,
        "turnover": 175 / (4_125 / 4) * 365 / 4,
        "top_five_share": 150 / 125,
    }
    assert {key: result.summary[key] for key in expected} == approx(expected)


def test_cost_attribution_matches_hand_calculation():
    data = build_market_data(
        make_market("a", [0.4, 0.45], payout=1, category="politics", volume=1_000)
    )
    summary = run_scripted_rule(data, a=[0.8], costs=Costs(half_spread=0.01, fees=0.02)).summary
    fee = 100 * 0.46 * 0.54
    assert list(summary["cost_ladder"].values()) == approx(
        [60, 55, 54, 54 - 0.02 * fee, 54 - 0.04 * fee]
    )
    assert summary["break_even_half_spread"] == approx(0.55 - 0.02 * fee / 100)
    assert (summary["unfilled_shares"], summary["unfilled_share"]) == (100, 0.5)


@pytest.mark.parametrize("group", ["category", "price", "month", "market"])
def test_pnl_by_sums_to_total_pnl(null_data, group):
    result = run(momentum("2d").sign(), null_data, costs=Costs(fees="today"))
    assert result.pnl_by(group)["pnl"].sum() == approx(result.pnl, abs=0.005)
    assert result.summary["cost_ladder"]["at today's fees"] == approx(result.pnl)


def test_baselines_equal_built_in_strategies(null_data):
    baselines = run(pl.lit(0), null_data).summary["baselines"].values()
    for name, baseline in zip(
        ("buy_longshots", "buy_favourites", "always_no"), baselines, strict=True
    ):
        assert baseline["pnl"] == approx(run(strategies.get(name), null_data).pnl, abs=0.005)


def test_verdict_distinguishes_known_bias_from_signal():
    bias_summary = run(
        strategies.get("buy_favourites"), load(n_markets=2_000, longshot_bias=0.6)
    ).summary
    assert bias_summary["edge_found"]
    assert "a known bias" in bias_summary["verdict"]
    assert bias_summary["placebo"]["pnl"] == approx(bias_summary["pnl"], rel=0.25)
    signal_summary = run(
        strategies.get("momentum"), load(n_markets=3_000, underreaction=0.8, markets="walk")
    ).summary
    assert signal_summary["edge_found"]
    assert "bias" not in signal_summary["verdict"]
    assert signal_summary["placebo"]["pnl"] < signal_summary["pnl"] / 4


@pytest.mark.slow
def test_placebo_and_pnl_interval_are_centred_on_zero_under_null():
    datasets = (load(n_markets=300, markets="walk", seed=seed) for seed in range(40))
    summaries = [
        run(
            momentum("3d").sign() * (pl.col("close") - 0.5).abs().lt(0.4), data, costs=NO_COSTS
        ).summary
        for data in datasets
    ]
    placebo_pnls = np.array([summary["placebo"]["pnl"] for summary in summaries])
    assert abs(placebo_pnls.mean()) < 3 * placebo_pnls.std() / 40**0.5
    assert (
        sum(low < 0 < high for low, high in (summary["intervals"]["pnl"] for summary in summaries))
        >= 35
    )


def test_hit_rate_of_short_bets_matches_implied_rate():
    # Such bets last until settlement mostly when a deadline market closes early on YES.
    data = load(n_markets=8_000, markets="deadline")
    rule = pl.when(age() <= 1).then(1).when(age() > 3).then(0)
    summary = run(rule, data, initial_cash=1e8).summary
    assert summary["hit_rate"] == approx(summary["implied_hit_rate"], abs=0.02)


def test_verdict_rejects_longshot_profit_from_selection_bias():
    options = {"n_markets": 8_000, "markets": "walk", "min_volume": 1e6}
    filtered_result, unfiltered_result = (
        run(strategies.get("buy_longshots"), load(**options, point_in_time=enabled))
        for enabled in (True, False)
    )
    assert unfiltered_result.summary["pnl_p"] < 0.001
    assert unfiltered_result.summary["verdict"].startswith("No edge proven")
    assert not unfiltered_result.edge_found
    assert not filtered_result.edge_found
