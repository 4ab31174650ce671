"""Null simulations whose recorded prices were not tradable."""

from dataclasses import replace

import numpy as np
import polars as pl

from benchmarks.error_rates.null_scenarios import (
    SimulatedMarkets,
    aggregate_daily_bars,
    simulate_trades,
    simulate_walks,
)
from benchmarks.error_rates.scenario import FAVOURITES, LONGSHOTS, Scenario, get_built_in
from oddsmith.data_loaders import MarketData
from oddsmith.indicators import event_price_sum, momentum, order_flow, price


def simulate_persistent_flow(rng: np.random.Generator) -> MarketData:
    trades = simulate_trades(
        simulate_walks(rng, 600, (30, 120), per_day=20), rng, spread=0.04, flow_persistence=0.4
    )
    return aggregate_daily_bars(trades).to_market_data(selection="complete")


def simulate_outlier_trades(rng: np.random.Generator) -> MarketData:
    """Simulate slow markets, in which often only an outlier trade reaches a limit price."""
    trades = simulate_trades(simulate_walks(rng, 60, (200, 400), per_day=40), rng, spread=0.01)
    row_count = trades.bars.height
    is_outlier = pl.Series(rng.random(row_count) < 0.01)
    offset = pl.Series(rng.uniform(0.05, 0.15, row_count) * rng.choice((-1, 1), row_count))
    trades = trades.with_bars(
        close=(pl.col("close") + offset * is_outlier).clip(0, 1),
        volume=pl.when(is_outlier).then(2).otherwise("volume"),
    )
    return aggregate_daily_bars(trades).to_market_data(selection="complete")


def simulate_outlier_closes(rng: np.random.Generator) -> MarketData:
    """Simulate bars without a VWAP, in which one close in twenty is an outlier."""
    simulated = simulate_walks(rng, 60, (200, 400))
    row_count = simulated.bars.height
    offset = pl.Series(0.2 * (rng.random(row_count) < 0.05) * rng.choice((-1, 1), row_count))
    simulated = simulated.with_bars(open="true", close=(pl.col("true") + offset).clip(0.001, 0.999))
    return simulated.to_market_data(selection="complete")


def simulate_stale_quotes(rng: np.random.Generator) -> MarketData:
    simulated = simulate_walks(rng, 400)
    is_updated = (
        pl.Series(rng.random(simulated.bars.height) < 0.3) | pl.col("market_id").is_first_distinct()
    )
    midpoint = pl.when(is_updated).then("true").forward_fill()
    simulated = simulated.with_bars(
        bid=(midpoint - 0.005).clip(0), ask=(midpoint + 0.005).clip(0, 1)
    )
    return simulated.to_market_data(selection="complete")


def simulate_games(rng: np.random.Generator) -> MarketData:
    simulated = simulate_walks(rng, 8_000, (2, 2))
    last_print = pl.col("close").clip(0.01, 0.99)
    is_over = pl.col("true").is_in([0.0, 1.0])
    # The finished game trades for one more day before it is resolved.
    post_result_bars = simulated.bars.filter(is_over).with_columns(
        pl.col("stamp") + pl.duration(days=1)
    )
    bars = pl.concat([simulated.bars, post_result_bars]).unique(
        ["market_id", "stamp"], keep="first"
    )
    simulated = replace(simulated, bars=bars.sort("market_id", "stamp"))
    simulated = simulated.with_markets(resolved_at=pl.col("resolved_at") + pl.duration(days=1))
    simulated = simulated.with_bars(close=pl.when(is_over).then(last_print).otherwise("close"))
    return simulated.to_market_data(selection="complete")


def simulate_stale_pairs(rng: np.random.Generator) -> MarketData:
    """Simulate events of a market and its opposite, whose price is updated on 40% of days."""
    simulated = simulate_walks(rng, 300).with_markets(event_id="market_id")
    is_updated = (
        pl.Series(rng.random(simulated.bars.height) < 0.4) | pl.col("market_id").is_first_distinct()
    )
    opposite_id = pl.col("market_id") + "-opposite"
    markets = simulated.markets.with_columns(opposite_id, payout=1 - pl.col("payout"))
    bars = simulated.bars.with_columns(
        opposite_id, close=pl.when(is_updated).then(1 - pl.col("true")).forward_fill()
    )
    pairs = SimulatedMarkets(
        pl.concat([simulated.markets, markets]), pl.concat([simulated.bars, bars])
    )
    return replace(pairs, bars=pairs.bars.drop("volume_usd")).to_market_data(selection="complete")


def simulate_news_only_trading(rng: np.random.Generator) -> MarketData:
    """Simulate trades only on moves over 0.05, so that a gradual loss is never observed."""
    simulated = simulate_walks(rng)
    has_news = (pl.col("true").diff().over("market_id").abs() > 0.05).fill_null(True)
    markets = simulated.markets.drop("payout", "resolved_at")
    return SimulatedMarkets(markets, simulated.bars.filter(has_news)).to_market_data(
        selection="complete"
    )


def _make_contrarian_rule(signal: pl.Expr, threshold: float) -> pl.Expr:
    is_uncertain = price().is_between(0.05, 0.95)
    return pl.when((signal.abs() > threshold) & is_uncertain).then(-signal.sign()).otherwise(0)


FADES = {
    "fade `order_flow`": _make_contrarian_rule(order_flow("1d"), 0.15),
    "fade `order_flow` of 3 days": _make_contrarian_rule(order_flow("3d"), 0.4),
    "fade `momentum`": _make_contrarian_rule(momentum("1d"), 0.02),
}
PRICE_SUM_RULES = {
    f"fade `event_price_sum` past {gap:g}": _make_contrarian_rule(event_price_sum() - 1, gap)
    for gap in (0.03, 0.1)
}
LIMIT_ORDER_STRATEGIES = get_built_in("liquidity_provision") | get_built_in(
    "liquidity_provision", margin=0.06
)
SCENARIOS = [
    Scenario("Buyers and sellers in runs, spread 0.04", simulate_persistent_flow, FADES),
    Scenario("1% of trades are outliers", simulate_outlier_trades, LIMIT_ORDER_STRATEGIES),
    Scenario(
        "5% of closes are outliers",
        simulate_outlier_closes,
        get_built_in("liquidity_provision", margin=0.12),
    ),
    Scenario("Quotes updated on 30% of days", simulate_stale_quotes, get_built_in("momentum")),
    Scenario("Finished games trade at 0.99", simulate_games, FAVOURITES),
    Scenario("One of a pair repeats its price", simulate_stale_pairs, PRICE_SUM_RULES),
    Scenario("Trades on news only, no winners", simulate_news_only_trading, LONGSHOTS),
]
