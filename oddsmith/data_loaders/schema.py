"""The columns of markets and bars, and the rules that merge and mirror each bar column."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

import polars as pl

from oddsmith._core.errors import OddsmithError, make_unknown_name_error
from oddsmith._core.settings import Settings
from oddsmith.venues.pricing import PRICE_DECIMALS

# Strings that denote a missing value in a text file.
NULL_VALUES = [
    "",
    "-",
    ".",
    "n.a.",
    "NA",
    "N/A",
    "n/a",
    "#N/A",
    "NaN",
    "nan",
    "NaT",
    "<NA>",
    "null",
    "NULL",
    "None",
]

TIME = pl.Datetime("us", "UTC")
PRICES = ("open", "high", "low", "close")
QUOTES = ("bid", "ask")
COUNTS = ("n_trades", "n_buys", "n_sells")
VOLUMES = ("volume", "volume_usd", *COUNTS)
# Known only after resolution, so no indicator may read them and no bar may contain them.
LOOK_AHEAD_COLUMNS = (
    "payout",
    "settles_at",
    "resolved_at",
    "lifetime_volume",
    "outcome_prices",
    "winner",
)

MARKET_COLUMNS: dict[str, pl.DataType] = {
    "market_id": pl.String(),
    "question": pl.String(),
    "category": pl.String(),
    "event_id": pl.String(),
    "first_outcome": pl.String(),
    "second_outcome": pl.String(),
    "created_at": TIME,
    "scheduled_end": TIME,
    "payout": pl.Float64(),
    "resolved_at": TIME,
}

# Each market's trading terms in a live source: taker fee, tick size, minimum order size and URL.
TERMS = pl.Schema(
    {
        **dict.fromkeys(("market_id", "first_token", "link"), pl.String()),
        **dict.fromkeys(("fee_rate", "tick", "minimum_shares"), pl.Float64()),
        "fee_power": pl.UInt8(),
    }
)


class BarColumn(Settings):
    """The aggregation rules for one numeric column of the bars.

    Attributes:
        merge: How several rows in one bar are aggregated. A "sum" is a flow, so it is 0 in a bucket
            without trades. Any other column is forward-filled there.
        mirror: How a value x of the second outcome converts to the first outcome: "same" (x),
            "complement" (1 − x, as for a price) or "negative" (−x, as for a price change).
        opposite: The column that it is swapped with when mirrored, as a high is with a low.

    Examples:
        >>> BarColumn(merge="last", mirror="complement", opposite="ask").merge
        'last'
    """

    positional = "merge"

    merge: Literal["last", "first", "max", "min", "sum", "volume_weighted"] = "last"
    mirror: Literal["same", "complement", "negative"] = "same"
    opposite: str | None = None

    def aggregate_rows(self, name: str) -> pl.Expr:
        """Aggregate the column `name` over one token's rows in a bar, which are sorted by time."""
        values = pl.col(name)
        volume = pl.col("volume")
        weighted = (values * volume).sum() / volume.filter(values.is_not_null()).sum()
        return {
            "last": values.last(ignore_nulls=True),
            "first": values.first(ignore_nulls=True),
            "max": values.max(),
            "min": values.min(),
            "sum": pl.when(values.count() > 0).then(values.sum()),
            "volume_weighted": weighted.fill_nan(None),
        }[self.merge]

    def mirror_values(self, name: str) -> pl.Expr:
        """Convert the column `name` from the second outcome's values to the first outcome's."""
        values = pl.col(self.opposite or name)
        return {"same": values, "complement": 1 - values, "negative": -values}[self.mirror]

    def merge_tokens(self, name: str) -> pl.Expr:
        """Merge the two tokens' mirrored values, which are in the columns `name` and `name (other)`.

        Where only one token traded, both columns hold its value, and `both` is false.
        """
        values = pl.col(name)
        other_values = pl.col(f"{name} (other)")
        volume = pl.col("volume")
        other_volume = pl.col("volume (other)")
        weighted = (values * volume + other_values * other_volume) / (volume + other_volume)
        merged = {
            "last": pl.mean_horizontal(values, other_values),
            "first": pl.mean_horizontal(values, other_values),
            "max": pl.max_horizontal(values, other_values),
            "min": pl.min_horizontal(values, other_values),
            "sum": pl.coalesce(pl.when("both").then(values + other_values), values, other_values),
            "volume_weighted": pl.coalesce(weighted, values, other_values),
        }[self.merge]
        return merged.round(PRICE_DECIMALS) if self.mirror == "complement" else merged


# Every `MarketData` has these columns, although some may be null.
STANDARD_COLUMNS = {
    "open": BarColumn(merge="first", mirror="complement"),
    "high": BarColumn(merge="max", mirror="complement", opposite="low"),
    "low": BarColumn(merge="min", mirror="complement", opposite="high"),
    "close": BarColumn(merge="last", mirror="complement"),
    "vwap": BarColumn(merge="volume_weighted", mirror="complement"),
    "volume": BarColumn(merge="sum"),
    "volume_usd": BarColumn(merge="sum"),
    "n_trades": BarColumn(merge="sum"),
    "n_buys": BarColumn(merge="sum", opposite="n_sells"),
    "n_sells": BarColumn(merge="sum", opposite="n_buys"),
}
# The best bid and ask at the end of the bar. They are loaded if a source has both.
QUOTE_COLUMNS = {
    "bid": BarColumn(merge="last", mirror="complement", opposite="ask"),
    "ask": BarColumn(merge="last", mirror="complement", opposite="bid"),
}
_RESERVED_NAMES = {
    *STANDARD_COLUMNS,
    *QUOTE_COLUMNS,
    *MARKET_COLUMNS,
    *("market", "outcome", "stamp", "time", "opened_at", "token_gap", "traded", "in_universe"),
    "allowed",
    *("selection", "simulated", "joins_at", "trusted_from", "token_id", "side", "label", "kind"),
    *("key", "both", "cut", "buy", "is_trade"),  # Temporary columns.
}


def get_bar_dtypes(extra_columns: Iterable[str] = ()) -> dict[str, pl.DataType]:
    """Return the dtypes of the standard bar columns and of `extra_columns`."""
    names = [*STANDARD_COLUMNS, *extra_columns]
    return {name: pl.Int32() if name in COUNTS else pl.Float64() for name in names}


def with_quotes(
    extra_columns: Mapping[str, BarColumn], table_columns: Iterable[str]
) -> dict[str, BarColumn]:
    """Return `extra_columns`, preceded by bid and ask if `table_columns` includes both."""
    quotes = QUOTE_COLUMNS if set(QUOTES) <= set(table_columns) else {}
    return {**quotes, **extra_columns}


def parse_extra_columns(declaration: Any) -> dict[str, BarColumn]:
    """Parse and validate user-defined bar columns.

    `declaration` is a list of names, or maps each name to a `BarColumn` or to its `merge` rule.
    """
    if isinstance(declaration, str):
        declaration = [name.strip() for name in declaration.split(",")]
    if not isinstance(declaration, Mapping):
        declaration = dict.fromkeys(declaration or (), "last")
    columns = {name: _to_bar_column(rule) for name, rule in declaration.items()}
    for name, column in columns.items():
        if name in LOOK_AHEAD_COLUMNS:
            raise OddsmithError(
                f"{name!r} is known only after resolution, so it cannot be a bar column.",
                "remove it from extra_columns.",
            )
        if name in _RESERVED_NAMES:
            raise OddsmithError(
                f"{name!r} is a reserved column name.",
                "rename the column, or remove it from extra_columns.",
            )
        if column.opposite is not None and column.opposite not in columns:
            raise make_unknown_name_error(f"opposite of {name}:", column.opposite, columns)
        if column.opposite is not None and columns[column.opposite].opposite != name:
            raise OddsmithError(
                f"opposite must be symmetric; {name!r} has opposite={column.opposite!r}, which "
                f"has opposite={columns[column.opposite].opposite!r}.",
                f"give {column.opposite!r} opposite={name!r}.",
            )
        if column.merge in ("max", "min") and column.mirror != "same" and column.opposite is None:
            raise OddsmithError(
                f"{name!r} needs an opposite, because mirror={column.mirror!r} swaps maximum and "
                "minimum.",
                'declare both a "max" and a "min" column, each as the other\'s opposite.',
            )
    return columns


def has_price_ranges(bars: pl.DataFrame) -> bool:
    """Return whether highs and lows in `bars` add information to the closes; True under 50 bars."""
    gap = pl.col("token_gap").abs().fill_null(0)
    has_range = pl.col("high") - pl.col("low") > gap + 1e-9
    has_several_trades = pl.col("n_trades").fill_null(3) > 2
    range_count, bar_count = bars.select(
        (has_range & has_several_trades).sum(), has_several_trades.sum()
    ).row(0)
    return bool(bar_count < 50 or range_count >= 0.05 * bar_count)


def _to_bar_column(rule: Any) -> BarColumn:
    if isinstance(rule, BarColumn):
        return rule
    return BarColumn(**rule) if isinstance(rule, Mapping) else BarColumn(merge=rule)
