"""Export a ledger as a vectorbt portfolio."""

from heapq import heappop, heappush
from typing import Any

import polars as pl

from oddsmith._core.errors import OddsmithError
from oddsmith.data_loaders import MarketData
from oddsmith.engine.ledger import Ledger
from oddsmith.engine.vectorbt_adapter import build_portfolio
from oddsmith.venues.pricing import to_outcome_price

# vectorbt allocates many matrices of days × columns. Above the first limit, the export of an entire
# run reuses columns: each such column, a "lane", holds consecutive positions.
MAX_CELLS_BY_MARKET = 5_000_000
MAX_CELLS = 20_000_000
POSITION_KEYS = ["market_id", "outcome"]


def export_to_vectorbt(ledger: Ledger, data: MarketData, market_ids: list[str] | None) -> Any:
    """Return a `vectorbt.Portfolio` of `market_ids`, or of all traded markets if that is None.

    It has a row for each midnight. oddsmith computes its ratios from the same days, so they agree.
    """
    selected_ids = ledger.markets["market_id"].to_list() if market_ids is None else market_ids
    _validate_market_ids(selected_ids, ledger)
    midnights = ledger.daily["time"][1:]
    day_count = len(midnights)
    day = pl.lit(midnights).search_sorted(pl.col("time")).alias("day")

    fills = ledger.fills.select(*POSITION_KEYS, "shares", "price", "fee", time="filled_at")
    # A settlement is a sale at the payout, after the fills of its bar.
    settlements = ledger.settlements.select(
        *POSITION_KEYS, -pl.col("shares"), price="payout", fee=0.0, time="time"
    )
    trades = pl.concat([fills, settlements]).filter(pl.col("market_id").is_in(selected_ids))
    trades = trades.sort("time", maintain_order=True).with_columns(day)

    if market_ids is None and 2 * len(selected_ids) * day_count > MAX_CELLS_BY_MARKET:
        columns = _allocate_columns(trades, day_count)
        labels = columns.select(lane=pl.col("column").unique().sort())
    else:
        outcomes = pl.DataFrame({"outcome": pl.Series([0, 1], dtype=pl.UInt8)})
        labels = trades.select("market_id").unique().join(outcomes, how="cross").sort(POSITION_KEYS)
        columns = labels.with_row_index("column").with_columns(first_day=0, last_day=day_count)
    cell_count = labels.height * day_count
    if cell_count > MAX_CELLS:
        raise OddsmithError(
            f"vectorbt would need matrices of {cell_count:,} cells; the limit is {MAX_CELLS:,}.",
            f"select at most {MAX_CELLS // (2 * day_count):,} markets: result.to_vectorbt([...]).",
        )

    prices = data.universe("market", "time", "close").with_columns(day)
    prices = prices.filter(pl.struct("market", "day").is_last_distinct())
    closes = prices.with_columns(data.lookup("market_id")).join(columns, on="market_id")
    closes = closes.filter(pl.col("day").is_between("first_day", "last_day")).select(
        "day", "column", close=to_outcome_price(pl.col("outcome"), pl.col("close"))
    )
    trades = trades.join(columns, on=POSITION_KEYS, maintain_order="left")
    return build_portfolio(midnights, labels, closes, trades, ledger.equity["cash"][0])


def _allocate_columns(trades: pl.DataFrame, day_count: int) -> pl.DataFrame:
    """Assign each position in `trades` a `column` that it occupies from `first_day` to `last_day`."""
    is_closed = pl.col("shares").sum().abs() < 1e-6
    intervals = trades.group_by(POSITION_KEYS).agg(
        first_day=pl.col("day").min(),
        last_day=pl.when(is_closed).then(pl.col("day").max()).otherwise(day_count),
    )
    intervals = intervals.sort("first_day", *POSITION_KEYS)
    heap: list[tuple[int, int]] = []  # The last occupied day and the index of each column.
    columns = []
    for first_day, last_day in intervals.select("first_day", "last_day").rows():
        column = heappop(heap)[1] if heap and heap[0][0] < first_day else len(heap)
        heappush(heap, (last_day, column))
        columns.append(column)
    return intervals.with_columns(column=pl.Series(columns, dtype=pl.UInt32))


def _validate_market_ids(market_ids: list[str], ledger: Ledger) -> None:
    untraded_ids = sorted(set(market_ids) - set(ledger.markets["market_id"]))
    hint = "select market_ids from result.markets['market_id']."
    if untraded_ids:
        raise OddsmithError(f"Market {untraded_ids[0]!r} was not traded.", hint)
    if not market_ids:
        raise OddsmithError("There is no traded market to export.", hint)
