"""Tables of trades: event types, sides, volume units, and aggregation into bars."""

import polars as pl

from oddsmith._core.errors import OddsmithError
from oddsmith.data_loaders.cleaning.exclusions import Exclusions
from oddsmith.data_loaders.indexing import iter_market_batches
from oddsmith.data_loaders.schema import BarColumn
from oddsmith.data_loaders.settings import DataSettings
from oddsmith.data_loaders.user_tables.column_mapping import ColumnMapping, normalize_name
from oddsmith.data_loaders.user_tables.column_parser import is_numeric_column, parse_numbers
from oddsmith.data_loaders.user_tables.layout import TableLayout
from oddsmith.data_loaders.user_tables.raw import RawTable, select_column

BUY_VALUES = {"buy", "b", "bought", "kauf"}
SELL_VALUES = {"sell", "s", "sold", "verkauf"}
BID_VALUES = BUY_VALUES | {"bid", "bids"}
ASK_VALUES = SELL_VALUES | {"ask", "asks", "offer"}
# In an event log, one of these columns holds each row's event type.
EVENT_TYPE_COLUMNS = ("type", "eventtype", "action", "kind")
EVENT_TYPES_BY_ROW_TYPE = {
    "trades": {"trade", "last_trade_price", "fill", "match"},
    "book": {"book", "snapshot"},
}
OTHER_EVENT_TYPES = {"redeem", "split", "merge", "reward", "conversion", "price_change"}
_close = pl.col("close")
_shares = pl.col("volume")
_dollars = pl.col("volume_usd")
_is_buy = pl.col("buy")


def filter_event_types(layout: TableLayout) -> None:
    """Remove redemptions, order updates and similar events from `layout`, and count them."""
    table = layout.table
    included_types = EVENT_TYPES_BY_ROW_TYPE.get(layout.row_type)
    if included_types is None:
        return
    known_types = included_types | OTHER_EVENT_TYPES
    for name in layout.mapping.list_unused_columns(table):
        is_type_column = normalize_name(name) in EVENT_TYPE_COLUMNS
        if is_type_column and table.get_distinct_values(name) & known_types:
            event_type = select_column(name).str.to_lowercase()
            is_included = event_type.is_in(included_types).fill_null(False)
            reason = "not a trade" if layout.row_type == "trades" else "not a whole book"
            dropped_count = table.collect(table.scan.select((~is_included).sum())).item()
            layout.dropped_counts[reason] = dropped_count
            layout.table = table.with_scan(table.scan.filter(is_included))
            return


def validate_sides(layout: TableLayout) -> None:
    """Raise if the side column of `layout` has an unrecognized value."""
    mapping = layout.mapping
    is_book = layout.row_type == "book"
    known_values = BID_VALUES | ASK_VALUES if is_book else BUY_VALUES | SELL_VALUES
    if mapping.has_yes_price:
        known_values |= {"yes", "no"}
    name = mapping["side"]
    values = layout.table.get_distinct_values(name)
    unknown_values = sorted(values - known_values)
    if not unknown_values:
        return
    ignore_hint = "pass --set data.columns.side=none"
    if values <= BID_VALUES | ASK_VALUES:
        hint = (
            "if the rows are complete order books, pass --set data.layout=book. If they are "
            f"trades, {ignore_hint}."
        )
    elif "outcome" not in mapping and len(unknown_values) == len(values) <= 2:
        hint = (
            f"if each price is of that outcome, pass --set data.columns.outcome={name}. If all are "
            f"of the first outcome, {ignore_hint}."
        )
    else:
        hint = f"remove the rows that are not trades, or {ignore_hint}."
    examples = ", ".join(map(repr, unknown_values[:3]))
    raise OddsmithError(
        f"{layout.table.location}: column {name!r} must be buy or sell; got {examples}.", hint
    )


def parse_sides(table: RawTable, name: str) -> pl.Series:
    """Parse column `name` as true for a buy or bid, and false for a sell or ask."""
    distinct, row_indices = table.deduplicate([name])
    sides = distinct[name].cast(pl.String).str.strip_chars().str.to_lowercase()
    is_buy = dict.fromkeys([*BID_VALUES, "yes"], True) | dict.fromkeys([*ASK_VALUES, "no"], False)
    return sides.replace_strict(is_buy, default=None).gather(row_indices)


def reject_order_book(trades: pl.DataFrame, location: str) -> None:
    """Raise if `trades` look like order book levels.

    Takers buy at the ask and sell at the bid, whereas in a book all buys are below all sells.
    """
    is_book = _close.filter(_is_buy).max() < _close.filter(~_is_buy).min()
    book_row_count = is_book.over("series", "stamp").sum()
    sample = trades.head(10_000)
    if sample.height >= 4 and sample.select(book_row_count).item() > 0.8 * sample.height:
        raise OddsmithError(
            f"{location}: at each timestamp, all buys are below all sells, as in an order book.",
            "pass --set data.layout=book, or data.layout=trades if they are trades.",
        )


def resolve_volume_role(layout: TableLayout, settings: DataSettings) -> None:
    """Map the volume to shares or dollars, and raise if another column contradicts that unit."""
    table = layout.table
    mapping = layout.mapping
    if "volume" not in mapping.explicit_roles:
        unused_columns = mapping.list_unused_columns(table)
        count_columns = [name for name in unused_columns if normalize_name(name) == "count"]
        if (
            "volume" in mapping
            and "volume_usd" not in mapping
            and _has_dollar_signs(table, mapping["volume"])
        ):
            mapping.columns["volume_usd"] = mapping.columns.pop("volume")
        elif "volume" not in mapping and count_columns and layout.row_type == "trades":
            mapping.columns["volume"] = count_columns[0]
    for role in ("volume", "volume_usd"):
        if role in mapping and role not in mapping.explicit_roles and "close" in mapping:
            _validate_volume_unit(table.with_scan(table.head.lazy()), mapping, role, settings)


def repair_zero_prices(rows: pl.DataFrame) -> pl.DataFrame:
    """Recompute as dollars / shares each trade price in `rows` that an export rounded to 0."""
    if not {"volume", "volume_usd"} <= set(rows.columns):
        return rows
    is_rounded = pl.col("is_trade") & (_close == 0) & (_dollars < _shares)
    return rows.with_columns(
        close=pl.when(is_rounded).then((_dollars / _shares).round(10)).otherwise(_close)
    )


def aggregate_trades(
    rows: pl.DataFrame, extra_columns: dict[str, BarColumn], exclusions: Exclusions
) -> pl.DataFrame:
    """Aggregate trades into one bar for each market, outcome and timestamp.

    Simultaneous trades have no order, so the bar's close is their volume-weighted mean price.

    Args:
        rows: The parsed rows. Those whose `is_trade` is false pass through unchanged.
        extra_columns: The aggregation rule of each additional column.
        exclusions: Receives the counts of duplicate and merged trades.
    """
    frames = []
    for batch in iter_market_batches(rows):
        trades = batch.filter("is_trade")
        if "row_hash" in trades:
            is_first = (
                pl.col("row_hash").is_null() | pl.struct("market", "row_hash").is_first_distinct()
            )
            trades = exclusions.filter_rows(trades, is_first, "bars", "the same trade again")
        bars = _merge_simultaneous_trades(trades, extra_columns)
        merged_count = trades.height - bars.height
        exclusions.add("bars", "trade merged with another at its moment", merged_count)
        other_rows = batch.filter(~pl.col("is_trade"))
        frames += [bars, other_rows] if other_rows.height else [bars]
    return pl.concat(frames, how="diagonal_relaxed")


def _merge_simultaneous_trades(
    trades: pl.DataFrame, extra_columns: dict[str, BarColumn]
) -> pl.DataFrame:
    optional_dtypes = {"volume": pl.Float64, "volume_usd": pl.Float64, "buy": pl.Boolean}
    trades = trades.with_columns(
        pl.lit(None, dtype).alias(name)
        for name, dtype in optional_dtypes.items()
        if name not in trades
    )
    trades = trades.with_columns(
        volume=pl.coalesce(_shares, pl.when(_close > 0).then(_dollars / _close)),
        volume_usd=pl.coalesce(_dollars, _shares * _close),
    )
    if extra_columns:  # Their first and last values must not depend on the file's row order.
        trades = trades.sort(list(extra_columns))
    weight = pl.when(_close.is_not_null()).then(_shares)
    mean_price = ((_close * _shares).sum() / weight.sum()).fill_nan(_close.mean()).round(10)
    bars = trades.group_by("market", "outcome", "stamp").agg(
        pl.col("volume", "volume_usd").sum(),
        *(rule.aggregate_rows(name).alias(name) for name, rule in extra_columns.items()),
        close=mean_price,
        high=_close.max().round(10),
        low=_close.min().round(10),
        n_trades=pl.len().cast(pl.Int32),
        n_buys=pl.when(_is_buy.count() > 0).then(_is_buy.sum()).cast(pl.Int32),
        n_sells=pl.when(_is_buy.count() > 0).then((~_is_buy).sum()).cast(pl.Int32),
    )
    bars = bars.sort("market")  # Cleaning can then slice by market without copying.
    # If no trades were merged, all price columns can share the close's memory.
    shared_columns = {"high": _close, "low": _close} if bars.height == trades.height else {}
    return bars.with_columns(vwap=_close, **shared_columns)


def _has_dollar_signs(table: RawTable, name: str) -> bool:
    return "$" in name or table.head[name].cast(pl.String).str.contains("$", literal=True).any()


def _validate_volume_unit(
    sample: RawTable, mapping: ColumnMapping, role: str, settings: DataSettings
) -> None:
    """Raise if another column of `sample` shows that the column for `role` is in the other unit."""
    other_role = "volume" if role == "volume_usd" else "volume_usd"
    other_columns = mapping.list_unused_columns(sample)
    if other_role in mapping:
        other_columns.append(mapping[other_role])
    if not other_columns:
        return
    prices = _try_parse_numbers(sample, mapping["close"], settings)
    volumes = _try_parse_numbers(sample, mapping[role], settings)
    if prices is None or volumes is None:
        return
    for name in other_columns:
        other_values = _try_parse_numbers(sample, name, settings)
        if other_values is None:
            continue
        # Test the opposite of the mapped unit.
        shares = volumes if role == "volume_usd" else other_values
        dollars = other_values if role == "volume_usd" else volumes
        if _is_notional(dollars, shares, prices / 100 if settings.cents else prices):
            raise OddsmithError(
                f"{sample.location}: {dollars.name!r} is {shares.name!r} times the price, which "
                f"contradicts the unit that the name {volumes.name!r} implies.",
                f"pass --set data.columns.volume={shares.name} --set "
                f"data.columns.volume_usd={dollars.name}.",
            )


def _try_parse_numbers(sample: RawTable, name: str, settings: DataSettings) -> pl.Series | None:
    if not is_numeric_column(sample, name):
        return None
    try:
        return parse_numbers(sample, [name], settings.decimal)[name]
    except OddsmithError:  # An unused column may hold invalid values.
        return None


def _is_notional(dollars: pl.Series, shares: pl.Series, prices: pl.Series) -> bool:
    """Return whether `dollars` is within 3% of `shares` × `prices` in at least 80% of rows."""
    is_informative = (shares > 0) & (prices < 0.95)  # Near a price of 1, both units agree.
    errors = (dollars / (shares * prices) - 1).filter(is_informative).abs().drop_nulls()
    return len(errors) > 0 and (errors < 0.03).sum() >= 0.8 * len(errors)
