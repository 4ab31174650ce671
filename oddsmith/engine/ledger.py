"""The ledger: an account's fills, orders, settlements and equity, as tables."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl

from oddsmith._core.durations import DAY
from oddsmith.data_loaders import MarketData
from oddsmith.data_loaders.schema import TIME
from oddsmith.engine import state
from oddsmith.engine.engine import Engine
from oddsmith.stats.performance import compute_daily_returns, resample_equity_daily
from oddsmith.venues.pricing import to_outcome_price

_POSITION = pl.col("position")
_HELD_OUTCOME = (_POSITION < 0).cast(pl.UInt8)


@dataclass(frozen=True, eq=False, repr=False)
class Ledger:
    """The transaction history of an account.

    Attributes:
        fills: `market_id`, `decided_at`, `filled_at`, `outcome`, `shares` (negative for a sale),
            `price` (including the spread), `fee` and `spread` (in dollars), and a sale's `reason`.
        settlements: `market_id`, `time`, `outcome`, `shares` and `payout` (per share).
        orders: `market_id`, `decided_at`, the requested `shares` and those `filled` (positive to buy
            the first outcome or sell the second), `limit` and `status`.
        equity: `time`, `cash`, `equity`, and `invested`, the cost of the open positions.
        markets: The `pnl`, `costs` and `open_shares` of each traded market.
    """

    fills: pl.DataFrame
    settlements: pl.DataFrame
    orders: pl.DataFrame
    equity: pl.DataFrame
    markets: pl.DataFrame

    @cached_property
    def daily(self) -> pl.DataFrame:
        """The `equity` and `cash` at each midnight (UTC). The first row is the opening balance."""
        times = self.equity["time"]
        balances = {
            name: resample_equity_daily(times, self.equity[name]) for name in ("equity", "cash")
        }
        days = times.dt.epoch("us")[0] // DAY + np.arange(len(balances["equity"]))
        return pl.DataFrame({"time": pl.Series(days * DAY).cast(TIME), **balances})

    @cached_property
    def days(self) -> pl.DataFrame:
        """The `pnl` and `return` of each `date`."""
        equity = self.daily["equity"].to_numpy()
        dates = self.daily["time"].dt.date().head(-1)
        return pl.DataFrame(
            {"date": dates, "pnl": np.diff(equity), "return": compute_daily_returns(equity)}
        )

    def get_total(self, column: Literal["pnl", "bought", "costs"]) -> float:
        """Return the sum of `column` over all markets, in dollars."""
        return float(self.markets[column].sum())


def build_ledger(engine: Engine, data: MarketData, initial_cash: float) -> Ledger:
    """Build the ledger of an `engine` that has simulated its timeline of `data`."""
    exit_reason = pl.lit(pl.Series(state.EXIT_REASONS)).gather("reason")
    fills = _to_frame(engine.recorded_fills).drop("row", "limit")
    fills = fills.with_columns(reason=pl.when(pl.col("shares") < 0).then(exit_reason))
    final_states = _to_frame(engine.positions[["shares", "close", "is_settled"]])
    positions = data.resolutions.hstack(final_states.rename({"shares": "position"}))

    def with_market_id(table: pl.DataFrame) -> pl.DataFrame:
        return table.select(data.lookup("market_id"), pl.exclude("market"))

    return Ledger(
        fills=with_market_id(fills),
        settlements=with_market_id(_build_settlements(positions)),
        orders=with_market_id(_build_orders(engine)),
        equity=_build_equity(engine, data, initial_cash),
        markets=with_market_id(_summarize_markets(fills, positions, data)),
    )


def compute_signed_shares() -> pl.Expr:
    """Return an expression for a fill's change in position, negated for the second outcome."""
    return pl.when(pl.col("outcome") == 0).then("shares").otherwise(-pl.col("shares"))


def _build_settlements(positions: pl.DataFrame) -> pl.DataFrame:
    settlements = positions.filter(pl.col("is_settled") & (_POSITION != 0)).select(
        "market",
        time="settles_at",
        outcome=_HELD_OUTCOME,
        shares=_POSITION.abs(),
        payout=to_outcome_price(_HELD_OUTCOME, pl.col("payout")),
    )
    return settlements.sort("time", "market")


def _build_orders(engine: Engine) -> pl.DataFrame:
    # The kernel expires an order only at its market's next bar or settlement, which may never occur.
    age = int(engine.timeline.times[-1]) - pl.col("decided_at").dt.epoch("us")
    is_expired = (pl.col("status") == state.OPEN) & (age > engine.accounts["order_life"][0])
    status_code = pl.when(is_expired).then(state.EXPIRED).otherwise("status")
    status = pl.lit(pl.Series(state.ORDER_STATUSES)).gather(status_code)
    orders = _to_frame(engine.recorded_orders).drop("next_leg")
    return orders.with_columns(pl.col("limit").fill_nan(None), status=status)


def _build_equity(engine: Engine, data: MarketData, initial_cash: float) -> pl.DataFrame:
    times = engine.account_timeline.times
    curve = engine.account_curve
    return pl.DataFrame(
        {
            "time": pl.Series(np.append(times[0] - data.bar_length, times)).cast(TIME),
            "cash": np.append(initial_cash, curve["cash"]),
            "equity": np.append(initial_cash, curve["equity"]),
            "invested": np.append(0, curve["invested"]),
        }
    )


def _summarize_markets(
    fills: pl.DataFrame, positions: pl.DataFrame, data: MarketData
) -> pl.DataFrame:
    """Compute the P&L of each traded market from `fills`, independently of the equity curve."""
    shares = pl.col("shares")
    cash_flows = fills.group_by("market").agg(
        n_fills=pl.len(),
        net_outflow=(shares * pl.col("price") + pl.col("fee")).sum(),
        bought=(shares.clip(0) * pl.col("price")).sum(),
        costs=(pl.col("spread") + pl.col("fee")).sum(),
    )
    last_price = pl.when("is_settled").then("payout").otherwise("close")
    traded_markets = cash_flows.join(positions, on="market").sort("market")
    return traded_markets.select(
        "market",
        data.lookup("question"),
        data.lookup("category"),
        "n_fills",
        "bought",
        "costs",
        pnl=_POSITION.abs() * to_outcome_price(_HELD_OUTCOME, last_price) - pl.col("net_outflow"),
        open_shares=pl.when("is_settled").then(0.0).otherwise(_POSITION),
        last_price=last_price,
        resolved="is_settled",
        cluster=pl.lit(pl.Series(data.clusters)).gather("market"),
    )


def _to_frame(records: np.ndarray) -> pl.DataFrame:
    frame = pl.DataFrame({name: records[name].copy() for name in records.dtype.names or ()})
    return frame.with_columns(pl.selectors.ends_with("_at").cast(TIME))
