"""Each challenge on a few markets, where its P&L can be computed by hand."""

import numpy as np
import polars as pl
import pytest
from pytest import approx

from benchmarks.error_rates import fill_prices, null_scenarios, selection_bias
from oddsmith import strategies
from oddsmith.backtest import CallbackStrategy, Costs, run
from oddsmith.data_loaders import from_frames, load
from oddsmith.indicators import age, first_priced, first_time, time_to_end
from oddsmith.models import PriceChange
from tests.helpers import NO_COSTS, build_market_data, make_day, make_market, run_scripted_rule


def get_challenges(result):
    return {challenge.name: challenge for challenge in result.findings.challenges}


def test_challenges_are_empty_for_complete_data():
    data = build_market_data(
        make_market("a", [0.4, 0.5, 0.6], payout=1, volume=1e6), selection="complete"
    )
    assert get_challenges(run_scripted_rule(data, a=[1])) == {}


def test_selection_bias_fails_for_unknown_selection_without_volume():
    data = build_market_data(make_market("a", [0.4, 0.5, 0.6], payout=1))
    challenge = get_challenges(run_scripted_rule(data, a=[1]))["hindsight"]
    assert (data.selection, challenge.passed, challenge.pnl) == ("unknown", False, None)
    assert "no volume" in challenge.reason
    assert "data.selection=complete" in challenge.remedy


def test_repeated_prices_delays_fill_until_price_moves():
    result = run_scripted_rule(
        build_market_data(make_market("a", [0.4, 0.4, 0.4, 0.7], payout=1)), a=[1]
    )
    assert result.pnl == approx(250 * 0.6)
    assert get_challenges(result)["repeated prices"].pnl == approx(250 * 0.3)


def test_near_resolved_prices_voids_fill_and_suggests_finer_bars():
    games = [make_market(name, [0.8, 0.99], payout=1, volume=1e6) for name in "ab"]
    result = run_scripted_rule(build_market_data(*games), a=[1], b=[1])
    assert result.pnl == approx(2 * 125 * 0.01)
    assert get_challenges(result)["decided prices"].pnl == 0
    assert "finer bars" in " ".join(result.summary["notes"])


def test_stale_marks_values_open_position_at_zero():
    data = build_market_data(
        make_market("a", [0.1, 0.2, 0.5], volume=1e6), make_market("b", [0.5] * 30, volume=1e6)
    )
    result = run_scripted_rule(data, a=[1])
    assert result.pnl == approx(625 * 0.3)
    assert get_challenges(result)["unsettled marks"].pnl == approx(-625 * 0.2)


class LimitBuyer(CallbackStrategy):
    def on_bar(self, bar, portfolio):
        if bar.time == make_day(1):
            portfolio.target(bar.market_id, 1, limit=0.4)


@pytest.mark.parametrize(("vwap", "pnl"), [(0.39, 250 * 0.6), (0.5, 250 * 0.4), (None, 250 * 0.4)])
def test_outlier_trades_delays_limit_fill_unconfirmed_by_vwap(vwap, pnl):
    closes = [0.55, 0.45, 0.6]
    bars = {
        "market_id": "a",
        "stamp": [make_day(0), make_day(1), make_day(2)],
        "close": closes,
        "high": 0.6,
    }
    markets = pl.DataFrame({"market_id": ["a"], "payout": 1.0})
    result = run(
        LimitBuyer(),
        from_frames(pl.DataFrame(bars | {"low": 0.35, "vwap": vwap}), markets),
        costs=NO_COSTS,
    )
    assert result.pnl == approx(250 * 0.6)
    assert get_challenges(result)["stray prints"].pnl == approx(pnl)


def test_wider_spread_removes_profit_from_understated_spread():
    data = fill_prices.simulate_persistent_flow(np.random.default_rng(0))
    fade = fill_prices.FADES["fade `order_flow`"]
    low_cost_result = run(fade, data, costs=Costs(half_spread=0.005))
    assert low_cost_result.pnl > 0 > get_challenges(low_cost_result)["wider spread"].pnl
    assert not low_cost_result.edge_found
    assert run(fade, data).pnl < 0


def test_end_date_leakage_applies_only_to_suspect_end_dates():
    rng = np.random.default_rng(0)
    rule_near_end = pl.when(time_to_end() <= 60).then(first_priced(0.7, 0.97))
    result = run(
        rule_near_end,
        null_scenarios.simulate_walks(rng, 2_000)
        .with_slope(1.4)
        .to_market_data(selection="complete"),
    )
    assert result.edge_found
    assert "scheduled ends" not in get_challenges(result)
    leaky_markets = null_scenarios.simulate_deadlines(rng).with_markets(scheduled_end="resolved_at")
    rule = selection_bias.LATE_YES["buy Yes 3 days before the end"]
    assert "scheduled ends" in get_challenges(run(rule, leaky_markets.to_market_data()))
    assert "scheduled ends" not in get_challenges(
        run(rule, leaky_markets.to_market_data(true_ends=True))
    )


def test_pnl_t_is_unchanged_by_duplicated_markets():
    original = (
        null_scenarios.simulate_walks(np.random.default_rng(0), 60)
        .with_slope(1.5)
        .with_markets(event_id="market_id")
    )
    copy_ids = [pl.col("market_id") + copy for copy in "abcdef"]
    tables = (
        pl.concat(table.with_columns(name) for name in copy_ids)
        for table in vars(original).values()
    )
    single_result, copied_result = (
        run(
            strategies.get("buy_favourites"),
            copies.to_market_data(selection="complete"),
            costs=NO_COSTS,
        )
        for copies in (original, null_scenarios.SimulatedMarkets(*tables))
    )
    assert copied_result.pnl == approx(6 * single_result.pnl)
    assert copied_result.summary["pnl_t"] == approx(single_result.summary["pnl_t"], rel=0.1)


def test_holdout_keeps_correlated_markets_together():
    related = null_scenarios.simulate_walks(
        np.random.default_rng(0), 300, (30, 60), group_size=10, correlation=0.9
    )
    markets = related.markets.drop("scheduled_end", "created_at")
    # Each market starts on a different day, so that only its returns identify its group.
    start_offset = pl.col("market_id").str.slice(-1).cast(int)
    bars = related.bars.filter(pl.int_range(pl.len()).over("market_id") >= start_offset)
    development_ids = from_frames(bars, markets, holdout_share=0.5).markets["market_id"]
    group_sizes = development_ids.str.head(-1).value_counts()["count"]
    assert 5 < len(group_sizes) < 28
    assert group_sizes.filter(group_sizes == 10).sum() >= 0.75 * len(development_ids)


def test_baselines_trade_only_eligible_bars():
    data = load(n_markets=500, seed=2)
    strategy = strategies.get("ridge").with_params(target=PriceChange("2d"))
    unrestricted, restricted = (
        run(strategy.with_params(where=where), data) for where in (None, age() >= 60)
    )
    buy_no = pl.when(first_time((age() >= 60) & pl.col("close").is_between(0.03, 0.97))).then(-1)
    bought = [
        result.findings.baselines["always betting No"].bought
        for result in (restricted, unrestricted)
    ]
    assert bought[0] == approx(run(buy_no, data).markets["bought"].sum(), rel=0.05)
    assert bought[0] < bought[1] / 3


class Favourites(CallbackStrategy):
    def on_bar(self, bar, portfolio):
        if 0.8 <= max(bar.close, 1 - bar.close) <= 0.97 and bar.market_id not in portfolio.memory:
            portfolio.memory[bar.market_id] = True
            portfolio.target(bar.market_id, 1 if bar.close > 0.5 else -1)


def test_implausible_performance_fails_only_callback_with_market_lookup():
    simulation = null_scenarios.simulate_walks(np.random.default_rng(0), 2_000).with_slope(1.5)
    data = simulation.to_market_data(selection="complete")
    valid_result = run(Favourites(), data)
    assert valid_result.edge_found
    assert valid_result.summary["sharpe"] > 4
    mean_closes = dict(simulation.bars.group_by("market_id").agg(pl.col("close").mean()).rows())

    class LeakedMeans(CallbackStrategy):
        def on_bar(self, bar, portfolio):
            if abs(gap := mean_closes.get(bar.market_id, bar.close) - bar.close) > 0.1:
                portfolio.target(bar.market_id, np.sign(gap))

    assert not get_challenges(run(LeakedMeans(), data))["too good to be true"].passed
