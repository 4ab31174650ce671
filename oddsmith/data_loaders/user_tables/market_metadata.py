"""Metadata tables, such as a list of winners, and the matching of their rows to price series."""

from dataclasses import dataclass

import polars as pl

from oddsmith._core.errors import OddsmithError
from oddsmith.data_loaders.settings import DataSettings
from oddsmith.data_loaders.user_tables import polymarket
from oddsmith.data_loaders.user_tables.column_mapping import ALIASES, map_columns, normalize_name
from oddsmith.data_loaders.user_tables.column_parser import (
    build_market_ids,
    parse_columns,
    parse_ids,
)
from oddsmith.data_loaders.user_tables.price_series import METADATA_ROLES, clear_open_resolutions
from oddsmith.data_loaders.user_tables.raw import LINE_COLUMN, RawTable

_ID_NAMES = [normalize_name(name) for name in ("market_id", "id", *ALIASES["market_id"].split())]


@dataclass
class MetadataTable:
    """A parsed table that describes markets or their tokens.

    Attributes:
        location: The path or description that error messages show.
        rows: The columns, named by role. `market_id` is the first of `id_columns`.
        id_columns: Every column that identifies markets. The price tables may use any of them.
        winner_column: The original name of the winner column, or "" if there is none.
        unused_columns: The names of the non-empty columns that have no role.
    """

    location: str
    rows: pl.DataFrame
    id_columns: list[pl.Series]
    winner_column: str
    unused_columns: list[str]


def parse_metadata(table: RawTable, settings: DataSettings) -> MetadataTable:
    """Map and parse the columns of the metadata table `table`."""
    overrides = settings.columns or {}
    if polymarket.is_gamma(table):
        table = polymarket.expand_gamma_records(table)
        overrides = {}
    mapping = map_columns(table, overrides, strict=False)
    # Without a winner, payout or token column, "outcome" means how the market resolved.
    if "outcome" in mapping and not any(
        role in mapping for role in ("winner", "payout", "token_id")
    ):
        mapping.columns["winner"] = mapping.columns.pop("outcome")
    columns = parse_columns(table, mapping, METADATA_ROLES, settings)
    if not columns:
        raise OddsmithError(
            f"{table.location} has no recognized column of market metadata.",
            "add a column named winner.",
        )
    rows = pl.DataFrame([table[LINE_COLUMN], *columns])
    filled_columns = [name for name in table.columns if table.has_values(name)]
    by_normalized_name = {normalize_name(name): name for name in filled_columns}
    id_names = [by_normalized_name[name] for name in _ID_NAMES if name in by_normalized_name]
    id_columns = [parse_ids(table, name) for name in id_names]
    if "market_id" in mapping.explicit_roles and mapping.key:
        keyed_rows = rows.with_columns(market_id=build_market_ids(table, mapping.key))
        id_columns.insert(0, keyed_rows["market_id"])
    if id_columns:
        rows = rows.with_columns(market_id=id_columns[0])
    metadata_columns = [mapping[role] for role in METADATA_ROLES if role in mapping]
    used_columns = {*id_names, *mapping.key, *metadata_columns}
    return MetadataTable(
        table.location,
        clear_open_resolutions(rows.drop(LINE_COLUMN)),
        id_columns,
        mapping.columns.get("winner", ""),
        [name for name in filled_columns if name not in used_columns],
    )


def assign_markets(series: pl.DataFrame, metadata_tables: list[MetadataTable]) -> pl.DataFrame:
    """Fill in the `market_id` and `outcome` of each row of `series`.

    The market comes from the row itself, else from its token's entry in `metadata_tables`, else
    from its file name or token id.
    """
    market_id = pl.col("market_id")
    token_id = pl.col("token_id")
    outcome = pl.col("outcome")
    token_tables = [metadata.rows for metadata in metadata_tables if "token_id" in metadata.rows]
    if token_tables:
        empty = series.select("token_id", "market_id", "outcome").clear()
        tokens = (
            pl.concat([empty, *token_tables], how="diagonal")
            .select(empty.columns)
            .drop_nulls("token_id")
            .group_by("token_id")
            .agg(pl.all().drop_nulls().first())
        )
        # A price history file is named after its token.
        token_or_file = pl.coalesce(token_id, pl.when(market_id.is_null()).then("file"))
        joined = series.with_columns(token_id=token_or_file).join(
            tokens, on="token_id", how="left", suffix="_metadata", maintain_order="left"
        )
        merged_outcome = pl.coalesce("outcome_metadata", outcome)
        has_market_ids = any("market_id" in rows for rows in token_tables)
        if has_market_ids and joined["market_id_metadata"].count():
            return joined.with_columns(
                market_id=pl.coalesce(market_id, "market_id_metadata"), outcome=merged_outcome
            )
        series = series.with_columns(joined.select(outcome=merged_outcome).to_series())
    is_token_pair = (outcome.is_not_null() & (token_id.n_unique() <= 2)).over("file")
    default_id = pl.when(token_id.is_null() | is_token_pair).then("file").otherwise(token_id)
    return series.with_columns(
        market_id=pl.when("has_market_key").then(market_id).otherwise(default_id)
    )


def match_markets(metadata: MetadataTable, series: pl.DataFrame) -> pl.DataFrame:
    """Return `metadata.rows` with the `market_id` that `series` uses, or null if none matches."""
    rows = metadata.rows
    markets = series.drop_nulls("market_id").unique("market_id")
    market_ids = markets["market_id"]
    # A chart export's market also matches by its header alone, if no other chart has that header.
    titled = markets.filter(pl.col("question").is_unique()).drop_nulls("question")
    tokens = series.drop_nulls(["token_id", "market_id"]).unique("token_id")
    # Each lookup is (the metadata's keys, the series' keys, the series' market ids).
    lookups = [(ids, market_ids, market_ids) for ids in metadata.id_columns]
    lookups += [(ids, titled["question"], titled["market_id"]) for ids in metadata.id_columns]
    if "event_id" in rows:
        lookups += [
            (rows["event_id"] + "/" + ids, market_ids, market_ids) for ids in metadata.id_columns
        ]
    if "token_id" in rows:
        lookups.append((rows["token_id"], tokens["token_id"], tokens["market_id"]))
        lookups.append((rows["token_id"], market_ids, market_ids))
    if not lookups:
        if len(market_ids) > 1:
            raise OddsmithError(
                f"{metadata.location} has no column that identifies markets.",
                "add a column market_id.",
            )
        return rows.with_columns(market_id=pl.lit(market_ids[0]))
    original_ids = lookups[0][0]
    # The lookup with the most matches takes precedence.
    lookups.sort(key=lambda lookup: -lookup[0].is_in(lookup[1].implode()).sum())
    matched_ids = pl.coalesce(
        pl.lit(keys.replace_strict(series_keys, ids, default=None, return_dtype=pl.String))
        for keys, series_keys, ids in lookups
    )
    rows = rows.with_columns(original_id=original_ids, market_id=matched_ids)
    if not rows["market_id"].count():
        raise OddsmithError(
            f"No market id in {metadata.location}, such as {original_ids[0]!r}, is in the prices.",
            f"use the same ids as the prices, such as {market_ids.min()!r}.",
        )
    return rows
