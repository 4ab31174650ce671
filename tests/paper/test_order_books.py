"""Order matching against the price levels of order books."""

import numpy as np
import polars as pl
import pytest

from oddsmith import Project, strategies
from oddsmith.backtest import CallbackStrategy, RuleStrategy
from oddsmith.backtest.execution import Backtest
from oddsmith.data_loaders import load
from oddsmith.engine.order_book_engine import OrderBook
from oddsmith.paper.replay import _build_order_books
from tests.helpers import build_market_data, make_day, make_liquid_market

HOUR = 3_600_000_000


def to_microseconds(day):
    return round(make_day(day).timestamp() * 1e6)


def make_order_book(bids=(), asks=(), fee_rate=0.0, minimum_shares=5):
    sides = (np.array(side, dtype=float).reshape(-1, 2) for side in (bids, asks))
    return OrderBook(*sides, fee_rate, 1, minimum_shares)


def execute_against_books(strategy, data, books, **options):
    """Return the ledger. `books` maps each active day to the order books by market key."""
    backtest = Backtest.prepare(strategy, data, None, options, Project(None))
    snapshots = {to_microseconds(day) + HOUR: order_books for day, order_books in books.items()}
    return backtest.execute_at_times(
        [time - HOUR for time in snapshots], list(snapshots), lambda time, _: snapshots[time]
    ).ledger


def make_share_rule(*shares):
    """Return a rule whose target on day i + 1 is `shares[i]`."""
    target_shares = pl.col("time").replace_strict(
        {make_day(day): size for day, size in enumerate(shares, 1)}, default=None
    )
    return RuleStrategy(target_shares, unit="shares")


DATA = build_market_data(make_liquid_market("a", [0.4] * 6))


def test_buy_order_fills_by_level_and_remainder_expires():
    order_book = make_order_book([(0.38, 900)], [(0.42, 30), (0.45, 50)], fee_rate=0.05)
    ledger = execute_against_books(make_share_rule(100), DATA, {1: {0: order_book}})
    assert ledger.fills.select("outcome", "shares", "price").rows() == [
        (0, 30, 0.42),
        (0, 50, 0.45),
    ]
    assert ledger.fills["fee"].to_list() == pytest.approx(
        [30 * 0.05 * 0.42 * 0.58, 50 * 0.05 * 0.45 * 0.55]
    )
    assert ledger.fills["spread"].to_list() == pytest.approx([30 * 0.02, 50 * 0.05])
    assert ledger.orders["status"].to_list() == ["expired"]
    assert ledger.equity["equity"][-1] - 100_000 == pytest.approx(ledger.get_total("pnl"))


def test_reversal_shares_bid_liquidity_between_outcomes():
    order_books = {0: make_order_book([(0.39, 50), (0.37, 500)], [(0.41, 500)])}
    fills = execute_against_books(
        make_share_rule(30, -40), DATA, {1: order_books, 2: order_books}
    ).fills
    expected = [(0, 30, 0.41), (0, -30, 0.39), (1, 20, 0.61), (1, 20, 0.63)]
    assert fills.select("outcome", "shares", "price").rows() == expected


@pytest.mark.parametrize(
    "order_books",
    [
        {},
        {0: make_order_book([(0.39, 500)])},
        {0: make_order_book([], [(0.41, 500)], minimum_shares=50)},
    ],
)
def test_order_is_unfilled_without_executable_level(order_books):
    assert execute_against_books(make_share_rule(30), DATA, {1: order_books}).fills.is_empty()


def test_unfilled_exit_is_retried():
    two_sided = {0: make_order_book([(0.39, 500)], [(0.41, 500)])}
    fills = execute_against_books(
        make_share_rule(30, 0), DATA, {1: two_sided, 2: {}, 5: two_sided}
    ).fills
    assert fills.select("shares", pl.col("filled_at").dt.truncate("1d")).rows() == [
        (30, make_day(1)),
        (-30, make_day(5)),
    ]


def test_order_size_is_capped_by_max_overspend():
    fills = execute_against_books(
        make_share_rule(100), DATA, {1: {0: make_order_book([], [(0.8, 500)])}}
    ).fills
    assert fills["shares"].to_list() == [62.5]  # It costs 1.25 times the intended $40.


class LimitBuyer(CallbackStrategy):
    def on_bar(self, bar, portfolio):
        if bar.time == make_day(1):
            portfolio.target(bar.market_id, shares=50, limit=0.35)


def test_limit_order_rests_until_next_full_bar():
    data = build_market_data(make_liquid_market("a", [0.4, 0.3, 0.3, 0.3]))
    fills = execute_against_books(
        LimitBuyer(), data, {1: {0: make_order_book([], [(0.34, 20), (0.36, 99)])}}
    ).fills
    assert fills.select("shares", "price", "maker").rows() == [(20, 0.34, False), (30, 0.35, True)]
    assert fills["filled_at"][-1] == make_day(3)


class BasketBuyer(CallbackStrategy):
    def on_bars(self, bars, portfolio):
        portfolio.target_together(shares={bar.market_id: 50 for bar in bars})


def test_basket_fills_all_or_none():
    data = build_market_data(make_liquid_market("a", [0.4] * 3), make_liquid_market("b", [0.4] * 3))
    deep = make_order_book([], [(0.41, 99)])
    thin = make_order_book([], [(0.41, 20)])
    ledger = execute_against_books(
        BasketBuyer(), data, {1: {0: deep, 1: thin}, 2: {0: deep, 1: deep}}
    )
    assert ledger.fills["shares"].to_list() == [50, 50]
    assert (ledger.fills["filled_at"] > make_day(2)).all()
    assert ledger.equity["cash"][-1] == pytest.approx(100_000 - 41)


@pytest.mark.slow
def test_momentum_has_no_edge_under_null_with_zero_spread():
    def compute_pnl(seed):
        data = load("simulated", n_markets=150, days=90, bounce=0, seed=seed)
        times = data.bars["time"].dt.epoch("us").unique().sort().to_list()
        active_times = [time for index, time in enumerate(times) if index % 7 < 3]

        def fetch_books_at_close(time, markets):
            current_bars = data.bars.filter(pl.col("time").dt.epoch("us") == time - HOUR)
            return {
                key: make_order_book([(close, 1e6)], [(close, 1e6)])
                for key, close in current_bars.select("market", "close").rows()
            }

        backtest = Backtest.prepare(strategies.get("momentum"), data, None, {}, Project(None))
        return backtest.execute_at_times(
            active_times, [time + HOUR for time in active_times], fetch_books_at_close
        ).ledger.get_total("pnl")

    pnls = np.array([compute_pnl(seed) for seed in range(24)])
    assert pnls.std() > 0
    assert abs(pnls.mean()) < 3 * pnls.std() / np.sqrt(len(pnls))


def test_fills_on_real_order_books_match_reference_loop(shared):
    snapshots = pl.read_parquet(shared / "polymarket-books" / "books.parquet").sample(150, seed=0)
    compared_count = 0
    for row in snapshots.to_dicts():
        sides = [
            (side == "ask", *level)
            for side in ("bid", "ask")
            for level in zip(row[f"{side}_px"], row[f"{side}_sz"], strict=True)
        ]
        levels = pl.DataFrame(
            sides[::-1], {"is_ask": bool, "price": float, "shares": float}, orient="row"
        )
        order_books = _build_order_books(
            levels.with_columns(
                market_id=pl.lit("a"), fee_rate=0.0, fee_power=1, minimum_shares=5.0
            )
        )
        if "a" not in order_books:
            assert not sides or max(row["bid_px"]) >= min(row["ask_px"])
            continue
        remaining_shares = 2_000
        cost = 0.0
        for price, shares in sorted(zip(row["ask_px"], row["ask_sz"], strict=True)):
            filled_shares = min(remaining_shares, np.floor(shares * 100 + 1e-6) / 100)
            remaining_shares -= filled_shares
            cost += filled_shares * price
        fills = execute_against_books(
            make_share_rule(2_000), DATA, {1: {0: order_books["a"]}}, max_overspend=10
        ).fills
        assert (fills["shares"] * fills["price"]).sum() == pytest.approx(cost)
        compared_count += cost > 0
    assert compared_count > 100
