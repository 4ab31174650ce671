"""The tables that every source returns, before cleaning."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Self, get_args

import polars as pl

from oddsmith._core.errors import OddsmithError, make_unknown_name_error, require_columns
from oddsmith.data_loaders.cleaning.exclusions import Exclusions
from oddsmith.data_loaders.conversion import cast_columns, collect_query
from oddsmith.data_loaders.events import extract_legs
from oddsmith.data_loaders.schema import (
    MARKET_COLUMNS,
    TERMS,
    TIME,
    BarColumn,
    get_bar_dtypes,
    parse_extra_columns,
    with_quotes,
)
from oddsmith.data_loaders.selection_bias import Selection


@dataclass
class SourceTables:
    """A source's tables, with the right dtypes but not yet cleaned. Build them with `from_frames`.

    Attributes:
        name: The source's name in reports.
        markets: One row per market, with `MARKET_COLUMNS`.
        bars: `market` (a row index in `markets`, or null), `outcome` (0 or 1), `stamp` (a timestamp
            inside the bar), and the standard and extra columns, in the prices of that outcome.
        extra_columns: The `BarColumn` of each non-standard column of `bars`.
        simulated: Whether the prices are simulated.
        selection: How the source selected its markets: "complete", "by_volume" or "unknown".
        snapshot: When the source was collected, if known.
        gate: The volume filter that an exported table stores: each `market_id`'s `joins_at` and
            `trusted_from`.
        legs: All markets of the events, from `extract_legs`. By default, those in `markets`.
        terms: For a live source, each market's trading terms, with the schema `TERMS`.
        span: The start and end for which a growing source was read. A rerun requests the same.
        is_filtered: Whether the source has already applied the user's market filters.
        exclusions: The rows that the source itself excluded, by reason.
        reading: The load log: a few lines on how the source was read, and what was ignored.
        can_be_mended: Whether the user can edit the source. If so, an out-of-range value is an
            error. If not, a few such rows are dropped and counted.

    Examples:
        >>> import polars as pl
        >>> bars = pl.DataFrame({"market_id": ["a", "b"], "stamp": "2024-01-01", "close": 0.4})
        >>> SourceTables.from_frames(bars, name="example").markets["market_id"].to_list()
        ['a', 'b']
    """

    name: str
    markets: pl.DataFrame
    bars: pl.DataFrame
    extra_columns: dict[str, BarColumn] = field(default_factory=dict)
    simulated: bool = False
    selection: Selection = "unknown"
    snapshot: datetime | None = None
    gate: pl.DataFrame | None = None
    legs: pl.DataFrame | None = None
    terms: pl.DataFrame = field(default_factory=TERMS.to_frame)
    span: tuple[datetime | None, datetime] | None = None
    is_filtered: bool = False
    exclusions: Exclusions = field(default_factory=Exclusions)
    reading: list[str] = field(default_factory=list)
    can_be_mended: bool = True

    def __post_init__(self) -> None:
        if self.selection not in get_args(Selection):
            raise make_unknown_name_error("selection", str(self.selection), get_args(Selection))

    @classmethod
    def from_frames(
        cls,
        bars: pl.DataFrame,
        markets: pl.DataFrame | None = None,
        *,
        name: str,
        extra_columns: Mapping[str, BarColumn | str] | None = None,
        **facts: Any,
    ) -> Self:
        """Build the tables from two polars frames.

        Args:
            bars: The columns that `oddsmith.data_loaders.from_frames` describes.
            markets: Likewise. By default, one row for each `market_id` in `bars`.
            name: The source's name in reports.
            extra_columns: More columns of `bars` to load, as in the option of `load`.
            facts: Any other attribute, such as `simulated=True`.

        Returns:
            The tables, for `Source.read` to return.

        Examples:
            >>> import polars as pl
            >>> bars = pl.DataFrame({"market_id": ["a"], "stamp": "2024-01-01", "close": 0.4})
            >>> SourceTables.from_frames(bars, name="example", selection="complete").selection
            'complete'
        """
        if not isinstance(bars, pl.DataFrame) or not isinstance(markets, pl.DataFrame | None):
            raise OddsmithError(
                f"bars and markets must be polars frames; got {type(bars)} and {type(markets)}.",
                "convert a pandas frame with pl.from_pandas(frame).",
            )
        column_rules = with_quotes(parse_extra_columns(extra_columns), bars.columns)
        required_columns = ("market_id", "stamp", "close", *column_rules)
        require_columns(bars.columns, required_columns, "The frame of bars")
        if markets is None:
            markets = bars.select("market_id").unique().drop_nulls()
        facts.setdefault("legs", extract_legs(markets))
        markets = cast_markets(markets)
        return cls(name, markets, _cast_bars(bars, markets, column_rules), column_rules, **facts)


def cast_markets(markets: pl.DataFrame) -> pl.DataFrame:
    """Cast `markets` to MARKET_COLUMNS, validate its ids and payouts, and sort it by id."""
    require_columns(markets.columns, ["market_id"], "The frame of markets")
    columns = cast_columns(markets.schema, MARKET_COLUMNS)
    markets = collect_query(markets.lazy().select(columns), "the markets")
    invalid_rows = markets.filter(
        pl.col("market_id").is_duplicated() | ~pl.col("payout").is_between(0, 1)
    )
    if invalid_rows.height:
        raise OddsmithError(
            f"Market {invalid_rows['market_id'][0]} is listed twice, or its payout is outside 0–1.",
            "give each market one row, with the first outcome's payout per share, or null.",
        )
    return markets.sort("market_id")


def _cast_bars(
    bars: pl.DataFrame, markets: pl.DataFrame, extra_columns: Iterable[str]
) -> pl.DataFrame:
    dtypes = {
        "market_id": pl.String(),
        "outcome": pl.UInt8(),
        "stamp": TIME,
        **get_bar_dtypes(extra_columns),
    }
    market_keys = markets.lazy().select("market_id").with_row_index("market")
    query = bars.lazy().select(cast_columns(bars.schema, dtypes))
    query = query.join(market_keys, on="market_id", how="left", maintain_order="left")
    rows = collect_query(query.with_columns(pl.col("outcome").fill_null(0)), "the bars")
    invalid_outcomes = rows["outcome"].filter(rows["outcome"] > 1)
    if len(invalid_outcomes):
        raise OddsmithError(
            f"A bar's outcome must be 0 or 1; got {invalid_outcomes[0]}.",
            "use 0 for the first outcome, and 1 for the second.",
        )
    return rows.drop("market_id")
