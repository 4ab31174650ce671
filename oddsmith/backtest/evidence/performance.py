"""Risk metrics, confidence intervals and the cost attribution."""

import numpy as np
import polars as pl

from oddsmith._core.durations import DAY
from oddsmith.data_loaders import MarketData
from oddsmith.engine.ledger import Ledger
from oddsmith.results.findings import CostMetrics, Intervals, Performance
from oddsmith.stats.bootstrap import (
    bootstrap_cluster_sums,
    bootstrap_day_indices,
    compute_percentile_interval,
)
from oddsmith.stats.performance import (
    DAYS_PER_YEAR,
    compute_annual_return,
    divide_or_none,
    sortino_ratio,
)
from oddsmith.stats.significance import MIN_CLUSTERS
from oddsmith.venues.polymarket import POLYMARKET
from oddsmith.venues.pricing import compute_taker_fee

_shares = pl.col("shares")
_price = pl.col("price")


def compute_performance(ledger: Ledger, bets: pl.DataFrame) -> Performance:
    """Return the risk and return metrics of `ledger` and its `bets`."""
    curve = ledger.equity
    pnl = ledger.get_total("pnl")
    equity, cash = ledger.daily[1:].select("equity", "cash")
    traded_value = ledger.fills.select((_shares.abs() * _price).sum()).item()
    settled = bets.drop_nulls("payout")
    capital = curve["invested"].to_numpy().max()
    holding_period = pl.col("left_at").fill_null(curve["time"][-1]) - pl.col("entered_at")
    dollar_days = bets.select(
        (pl.col("bought") * holding_period.dt.total_microseconds() / DAY).sum()
    ).item()
    return Performance(
        capital_used=float(capital),
        return_on_capital=divide_or_none(pnl, capital),
        annual_return=compute_annual_return(ledger.daily["equity"].to_numpy()),
        return_per_dollar=divide_or_none(pnl, bets["bought"].sum()),
        n_bets=bets.height,
        win_rate=divide_or_none((bets["pnl"] > 0).sum(), bets.height),
        hit_rate=divide_or_none(settled["payout"].sum(), settled.height),
        implied_hit_rate=divide_or_none(settled["entry_price"].sum(), settled.height),
        sortino=sortino_ratio(ledger.days["return"]),
        turnover=divide_or_none(traded_value * DAYS_PER_YEAR, equity.sum()),
        exposure=divide_or_none((equity - cash).sum(), equity.sum()),
        days_locked=divide_or_none(dollar_days, bets["bought"].sum()),
        top_five_share=divide_or_none(ledger.markets["pnl"].top_k(5).clip(0).sum(), max(pnl, 0)),
    )


def compute_intervals(ledger: Ledger, bets: pl.DataFrame, seed: int) -> Intervals:
    """Return 95% intervals. The P&L's covers resamples of both clusters and blocks of days."""
    surprise = pl.col("payout") - pl.col("entry_price")
    clusters = bets.group_by("cluster").agg(
        pl.col("pnl", "bought").sum(), surprise=surprise.sum(), settled=surprise.count()
    )
    if clusters.height < MIN_CLUSTERS:
        return Intervals()
    pnl, bought, surprises, settled = bootstrap_cluster_sums(
        clusters.drop("cluster").to_numpy(), seed=seed
    ).T
    days = bootstrap_day_indices(ledger.days.height, seed=seed)
    returns = ledger.days["return"].to_numpy()[days]
    with np.errstate(divide="ignore", invalid="ignore"):
        return Intervals(
            pnl=compute_percentile_interval(pnl, ledger.days["pnl"].to_numpy()[days].sum(axis=1)),
            return_per_dollar=compute_percentile_interval(pnl / bought),
            hit_rate_less_implied=compute_percentile_interval(surprises / settled),
            sharpe=compute_percentile_interval(
                returns.mean(axis=1) / returns.std(axis=1) * DAYS_PER_YEAR**0.5
            ),
        )


def compute_cost_metrics(ledger: Ledger, data: MarketData) -> CostMetrics:
    """Return the P&L after each cost in turn, and the unfilled shares."""
    rates = data.markets.select("market_id", rate=POLYMARKET.get_current_fee_rates(data.markets))
    taken_shares = pl.when(~pl.col("maker")).then(_shares.abs())
    sums = ledger.fills.join(rates, on="market_id").select(
        pl.col("fee", "spread").sum(),
        delay=(_shares * (_price - pl.col("decided_price")) - pl.col("spread")).sum(),
        today=(taken_shares * compute_taker_fee(pl.col("rate"), _price)).sum(),
        taken=taken_shares.sum(),
    )
    fee, spread, slippage, current_fees, taker_shares = sums.row(0)
    pnl = ledger.get_total("pnl")
    orders = ledger.orders
    unfilled = (orders["shares"] - orders["filled"]).abs().sum()
    return CostMetrics(
        cost_ladder={
            "at the decision's close": pnl + fee + spread + slippage,
            "at the price obtainable": pnl + fee + spread,
            "after the spread": pnl + fee,
            "after fees": pnl,
            "at today's fees": pnl + fee - current_fees,
        },
        break_even_half_spread=divide_or_none(pnl + spread, taker_shares)
        if pnl + spread > 0
        else None,
        unfilled_shares=float(unfilled),
        unfilled_share=divide_or_none(unfilled, orders["shares"].abs().sum()),
    )
