"""Null simulations in which the source selected markets with hindsight."""

from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks.error_rates.null_scenarios import (
    START,
    SimulatedMarkets,
    simulate_deadlines,
    simulate_walks,
)
from benchmarks.error_rates.scenario import LONGSHOTS, Scenario, get_built_in
from oddsmith.data_loaders import MarketData, load
from oddsmith.indicators import age, first_time, price, time_to_end


def simulate_news_driven_volume(rng: np.random.Generator) -> SimulatedMarkets:
    """Simulate volume that rises with news and near 0.5, so a recovering longshot becomes liquid."""
    simulated = simulate_walks(rng, 4_000)
    true = pl.col("true")
    news = true.diff().over("market_id").abs().fill_null(0)
    interest = 0.05 + 4 * true * (1 - true) + 10 * news
    popularity = rng.lognormal(0, 0.5, simulated.markets.height)
    market_popularity = pl.lit(pl.Series(popularity)).gather(pl.col("market_id").rle_id())
    return simulated.with_bars(volume_usd=pl.col("volume_usd") * interest * market_popularity)


def select_top_quarter(
    simulated: SimulatedMarkets, score: np.ndarray | None = None
) -> SimulatedMarkets:
    score = compute_lifetime_volume(simulated) if score is None else score
    return simulated.filter_markets(score >= np.quantile(score, 0.75))


def compute_lifetime_volume(simulated: SimulatedMarkets) -> np.ndarray:
    totals = simulated.bars.group_by("market_id", maintain_order=True).agg(
        pl.col("volume_usd").sum()
    )
    return totals["volume_usd"].to_numpy()


def load_as_frames(rng: np.random.Generator) -> MarketData:
    return select_top_quarter(simulate_news_driven_volume(rng)).to_market_data()


def load_as_csv(rng: np.random.Generator) -> MarketData:
    simulated = select_top_quarter(simulate_news_driven_volume(rng))
    with TemporaryDirectory() as directory:
        file = Path(directory) / "prices.csv"
        simulated.bars.drop("true").join(simulated.markets, on="market_id").write_csv(file)
        return load(file)


def select_by_noisy_volume(rng: np.random.Generator) -> MarketData:
    simulated = simulate_news_driven_volume(rng)
    noise = rng.lognormal(0, 0.6, simulated.markets.height)
    return load_as_quant_bench(
        select_top_quarter(simulated, compute_lifetime_volume(simulated) * noise)
    )


def select_by_daily_volume(rng: np.random.Generator) -> MarketData:
    simulated = simulate_news_driven_volume(rng)
    days = simulated.bars["market_id"].rle().struct.field("len").to_numpy()
    return load_as_quant_bench(
        select_top_quarter(simulated, compute_lifetime_volume(simulated) / days)
    )


def simulate_incomplete_bars(rng: np.random.Generator) -> MarketData:
    simulated = select_top_quarter(simulate_news_driven_volume(rng))
    incomplete_ids = simulated.markets["market_id"].filter(
        rng.random(simulated.markets.height) < 0.08
    )
    is_missing = simulated.bars["market_id"].is_in(incomplete_ids.implode()) & pl.Series(
        rng.random(simulated.bars.height) < 0.9
    )
    return load_as_quant_bench(replace(simulated, bars=simulated.bars.filter(~is_missing)))


def load_as_quant_bench(simulated: SimulatedMarkets) -> MarketData:
    market = pl.col("market_id")
    payout = pl.col("payout")
    markets = simulated.markets.select(
        "created_at",
        "resolved_at",
        id=market,
        end_date="scheduled_end",
        closed=True,
        outcome_prices=pl.format('["{}", "{}"]', payout, 1 - payout),
        clob_token_ids=pl.format('["{}-yes", "{}-no"]', market, market),
    )
    bars = simulated.bars.select(
        "close",
        "volume_usd",
        token_id=market + "-yes",
        period_start=pl.col("stamp").dt.truncate("1d"),
    )
    with TemporaryDirectory() as directory:
        for name, table in {"markets": markets, "bars_daily": bars}.items():
            table.write_parquet(Path(directory) / name / "all.parquet", mkdir=True)
        return load(directory)


def select_within_categories(rng: np.random.Generator) -> MarketData:
    """Select the top quarter of each of two categories, whose volumes differ a hundredfold."""
    simulated = simulate_news_driven_volume(rng)
    volume = compute_lifetime_volume(simulated)
    is_large = pl.col("market_id").str.tail(1) < "5"
    simulated = simulated.with_bars(volume_usd=pl.col("volume_usd") * (1 + 99 * is_large))
    return select_top_quarter(
        simulated.with_markets(category=is_large.cast(pl.String)), volume
    ).to_market_data()


def select_resolved(rng: np.random.Generator, missing: float) -> MarketData:
    """Select the deadline markets that had resolved by a date, which favours an early Yes."""
    simulated = simulate_deadlines(rng, 2_000).filter_markets(
        pl.col("resolved_at") <= START + timedelta(days=400)
    )
    has_end = pl.Series(rng.random(simulated.markets.height) >= missing)
    return simulated.with_markets(
        scheduled_end=pl.when(has_end).then("scheduled_end")
    ).to_market_data()


def simulate_leaked_end_dates(rng: np.random.Generator) -> MarketData:
    return (
        simulate_deadlines(rng)
        .with_markets(scheduled_end="resolved_at")
        .to_market_data(selection="complete")
    )


def simulate_late_leaked_end_dates(rng: np.random.Generator) -> MarketData:
    simulated = simulate_deadlines(rng)
    last_bars = simulated.bars.unique("market_id", keep="last")
    post_result_bars = [
        last_bars.with_columns(pl.col("stamp") + timedelta(days=days)) for days in (1, 2, 3)
    ]
    simulated = replace(simulated, bars=pl.concat([simulated.bars, *post_result_bars]))
    closing_time = pl.col("resolved_at") + timedelta(days=3)
    return simulated.with_markets(
        scheduled_end=closing_time, resolved_at=closing_time
    ).to_market_data(selection="complete")


def _buy_once(condition: pl.Expr) -> pl.Expr:
    return pl.when(first_time(condition)).then(1)


YES = {
    "buy Yes": _buy_once(price().is_between(0.03, 0.97)),
    "buy Yes under 0.4, after ten days": _buy_once(price().is_between(0.03, 0.4) & (age() >= 10)),
}
LATE_YES = {
    "buy Yes 3 days before the end": _buy_once((time_to_end() <= 3) & (price() >= 0.03)),
    "buy Yes over 0.2, 20 days before": _buy_once((time_to_end() <= 20) & (price() >= 0.2)),
}
SCENARIOS = [
    Scenario("Top quarter by volume, as frames", load_as_frames, LONGSHOTS),
    Scenario("Top quarter by volume, as a CSV", load_as_csv, LONGSHOTS),
    Scenario("Quant Bench layout, selected on noisy volume", select_by_noisy_volume, LONGSHOTS),
    Scenario("Quant Bench layout, selected on volume a day", select_by_daily_volume, LONGSHOTS),
    Scenario("Quant Bench layout, 8% of markets incomplete", simulate_incomplete_bars, LONGSHOTS),
    Scenario(
        "Only resolved deadlines, 20% of ends missing", partial(select_resolved, missing=0.2), YES
    ),
    Scenario(
        "Only resolved deadlines, 90% of ends missing", partial(select_resolved, missing=0.9), YES
    ),
    Scenario("Ends that are closing times", simulate_leaked_end_dates, LATE_YES),
    Scenario(
        "Ends that are closing times, 3 days after the result",
        simulate_late_leaked_end_dates,
        {"buy No while the end is far": -_buy_once((age() <= 2) & (time_to_end() > 120))},
    ),
    Scenario(
        "Top quarter by volume within each category",
        select_within_categories,
        get_built_in("buy_longshots"),
    ),
]
