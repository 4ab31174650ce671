"""Run a frozen strategy over its account's data, and verify that the past is unchanged."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

import numpy as np
import polars as pl

from oddsmith._core.errors import OddsmithError
from oddsmith.backtest.execution import Backtest, Execution
from oddsmith.data_loaders import MarketData
from oddsmith.data_loaders.schema import TIME
from oddsmith.data_loaders.sources.live.order_books import fetch_order_books
from oddsmith.engine.order_book_engine import OrderBook
from oddsmith.paper.journal import FillMode, Step
from oddsmith.venues.polymarket import POLYMARKET

# The order book levels at a step, with each market's terms at the time.
BOOK_SCHEMA = pl.Schema(
    {
        "market_id": pl.String(),
        "is_ask": pl.Boolean(),
        **dict.fromkeys(("price", "shares", "fee_rate", "minimum_shares"), pl.Float64()),
        "fee_power": pl.UInt8(),
        "time": TIME,
    }
)
# For each ledger table, its time column and the columns that never change.
LEDGER_TABLES = {
    "orders": ("decided_at", ["market_id", "decided_at", "shares", "limit"]),
    "fills": ("filled_at", ["market_id", "filled_at", "outcome", "shares", "price", "fee"]),
    "settlements": ("time", ["market_id", "time", "outcome", "shares", "payout"]),
}


@dataclass
class Replay:
    """One pass over an account's steps.

    Attributes:
        books: Those that earlier steps recorded. With `fetch`, the last step adds its own.
        fetch: Returns the books of some market ids, in `BOOK_SCHEMA` without the time.
    """

    backtest: Backtest
    steps: list[Step]
    fills: FillMode
    books: pl.DataFrame
    fetch: Callable[[pl.Series], pl.DataFrame] | None = None
    new_books: pl.DataFrame = field(default_factory=BOOK_SCHEMA.to_frame)

    @cached_property
    def execution(self) -> Execution:
        active_times = [to_microseconds(step.end) for step in self.steps]
        if self.fills == "bars":
            return self.backtest.execute_at_times(active_times)
        return self.backtest.execute_at_times(
            active_times, list(map(self._get_snapshot_time, self.steps)), self._get_order_books
        )

    def _get_snapshot_time(self, step: Step) -> int:
        """Return when `step` read the order books, clipped to before the next bar's end."""
        end = to_microseconds(step.end)
        return min(
            max(to_microseconds(step.ran_at), end + 1), end + self.backtest.data.bar_length - 1
        )

    def _get_order_books(self, time: int, markets: list[int]) -> dict[int, OrderBook]:
        ids = self.backtest.data.markets["market_id"].gather(markets)
        timestamp = pl.lit(time).cast(TIME)
        if self.fetch is not None and markets and time == self._get_snapshot_time(self.steps[-1]):
            levels = self.new_books = (
                self.fetch(ids).with_columns(time=timestamp).select(*BOOK_SCHEMA)
            )
        else:
            levels = self.books.filter(pl.col("time") == timestamp)
        keys = dict(zip(ids, markets, strict=True))
        return {
            keys[name]: book for name, book in _build_order_books(levels).items() if name in keys
        }


def fetch_live_books(data: MarketData, ids: pl.Series) -> pl.DataFrame:
    """Fetch the current books of `ids`, with each market's fee rate or else its category's."""
    terms = data.terms.with_columns(
        pl.col("fee_rate").fill_null(POLYMARKET.get_current_fee_rates(data.markets)),
        pl.col("minimum_shares").fill_null(POLYMARKET.minimum_shares),
    ).filter(pl.col("market_id").is_in(ids.implode()))
    return (
        fetch_order_books(terms)
        .join(terms, "market_id")
        .sort("market_id", "is_ask", "price", "shares")
    )


def _build_order_books(levels: pl.DataFrame) -> dict[str, OrderBook]:
    """Return each market's book, except crossed ones, which are data errors."""
    price = pl.col("price")
    is_ask = pl.col("is_ask")
    levels = levels.filter(price.is_between(0, 1, closed="none"), pl.col("shares") > 0)
    best_first = levels.sort("market_id", pl.when(is_ask).then(price).otherwise(-price), "shares")
    books = {}
    for (name,), rows in best_first.partition_by("market_id", as_dict=True).items():
        price_levels = np.column_stack([rows["price"], rows["shares"]])
        is_ask_level = rows["is_ask"].to_numpy()
        bids = price_levels[~is_ask_level]
        asks = price_levels[is_ask_level]
        if not (len(bids) and len(asks) and bids[0, 0] >= asks[0, 0]):
            terms = (rows[column][0] for column in ("fee_rate", "fee_power", "minimum_shares"))
            books[name] = OrderBook(bids, asks, *terms)
    return books


def get_ledger_tables(execution: Execution) -> dict[str, pl.DataFrame]:
    """Return the orders, fills and settlements of `execution`, as the journal stores them."""
    return {
        name: getattr(execution.ledger, name).select(columns)
        for name, (_, columns) in LEDGER_TABLES.items()
    }


def extract_new_rows(
    name: str, replayed_table: pl.DataFrame, recorded: pl.DataFrame, last_step: Step
) -> pl.DataFrame:
    """Return the rows after the `recorded` ones, or raise if the replay did not repeat those."""
    past = replayed_table.head(recorded.height)
    new_rows = replayed_table.slice(recorded.height)
    time = LEDGER_TABLES[name][0]
    if (
        not _round_floats(past).equals(_round_floats(recorded))
        or (new_rows[time] <= last_step.end).any()
    ):
        differing = pl.concat([_round_floats(recorded), _round_floats(replayed_table)]).unique(
            keep="none"
        )
        first: datetime = differing[time].min() or last_step.end  # type: ignore[assignment]
        raise OddsmithError(
            f"Replayed, the strategy no longer gives the {name} that it made at {first:%Y-%m-%d %H:%M}. "
            "Nothing was added to the journal.",
            "it may draw random numbers without a seed, look ahead, or read an outside table whose old "
            "rows have changed. Restore that table and the versions of the libraries, or start a "
            "new account.",
        )
    return new_rows


def _round_floats(table: pl.DataFrame) -> pl.DataFrame:
    return table.with_columns(pl.selectors.float().round(8))


def to_microseconds(timestamp: datetime) -> int:
    return round(timestamp.timestamp() * 10**6)
