"""Inference of the layout of a price table in no known format. An ambiguous table raises."""

import re

import polars as pl

from oddsmith._core.errors import OddsmithError, require_columns
from oddsmith.data_loaders.settings import DataSettings
from oddsmith.data_loaders.user_tables import trades
from oddsmith.data_loaders.user_tables.column_mapping import (
    ColumnMapping,
    map_columns,
    normalize_name,
)
from oddsmith.data_loaders.user_tables.column_parser import is_numeric_column
from oddsmith.data_loaders.user_tables.layout import TableLayout, build_wide_layout
from oddsmith.data_loaders.user_tables.raw import RawTable

# Matches the name of a quantity, which cannot be the name of a market in a wide table.
_QUANTITY_PATTERN = r"price|px|prob|bid|ask|vol|size|spread|count|qty|close|open|value|return|^no$"
# A column may identify markets if its name matches the first pattern and not the second.
_MARKET_KEY_PATTERN = r"(?<![bm])id$|ticker|slug|contract|market$|name$|symbol|candidate|strike"
_OTHER_KEY_PATTERN = (
    r"trade|trans|tx|order|user|wallet|maker|taker|buyer|seller|"
    r"block|log|row|token|asset|outcome|file"
)


def infer_layout(table: RawTable, settings: DataSettings) -> TableLayout:
    """Infer the layout of `table`. `settings.columns` and `settings.layout` take precedence."""
    require_columns(table.columns, settings.extra_columns, table.location)
    without_extra_columns = table.with_scan(table.scan.drop(*settings.extra_columns))
    mapping = map_columns(without_extra_columns, settings.columns or {}, strict=True)
    mapping.columns |= {name: name for name in settings.extra_columns}
    if "stamp" not in mapping:
        raise _make_missing_role_error(table, "stamp", "times")
    if settings.layout == "wide" or (settings.layout is None and _is_wide_table(table, mapping)):
        other_columns = [name for name in table.columns if name != mapping["stamp"]]
        if any(is_numeric_column(table, name) for name in other_columns):
            description = "prices with a column for each market"
            return build_wide_layout(table, mapping["stamp"], other_columns, description)
    if "close" not in mapping and not ("bid" in mapping and "ask" in mapping):
        raise _make_missing_role_error(table, "close", "prices")
    _drop_inapplicable_roles(table, mapping)

    if settings.layout == "book":
        if "side" not in mapping:
            raise _make_missing_role_error(table, "side", "bids and asks")
        layout = TableLayout(table, mapping, "book", "levels of an order book")
    elif settings.layout == "trades" or (settings.layout is None and _is_trade_table(mapping)):
        layout = TableLayout(table, mapping, "trades", "trades")
    else:
        mapping.columns.pop("side", None)
        layout = TableLayout(table, mapping, "prices", "bars" if mapping.has_ohlc else "prices")
    trades.filter_event_types(layout)
    if "side" in mapping:
        trades.validate_sides(layout)
    trades.resolve_volume_role(layout, settings)
    return layout


def find_candidate_keys(layout: TableLayout) -> list[str]:
    """Return the columns outside the market key whose names suggest that they identify markets."""
    mapping = layout.mapping
    if layout.is_known_format or "market_id" in mapping.explicit_roles:
        return []
    unused_columns = mapping.list_unused_columns(layout.table)
    candidates = [name for name in unused_columns if _may_identify_markets(layout, name)]
    # A question can recur, such as the winner of a game between the same two teams.
    if "scheduled_end" in mapping and mapping.key == [mapping.columns.get("question")]:
        candidates.append(mapping["scheduled_end"])
    return candidates


def validate_market_key(
    layout: TableLayout, series: pl.DataFrame, candidate_key: pl.Series
) -> None:
    """Raise if `candidate_key` has several values within one market and outcome of `series`."""
    group_columns = [name for name in ("market_id", "token_id", "outcome") if name in series]
    conflicts = (
        series.with_columns(candidate_key.alias("candidate"))
        .drop_nulls("candidate")
        .group_by(group_columns or pl.lit(0))
        .agg(pl.col("candidate").unique().sort())
        .filter(pl.col("candidate").list.len() > 1)
    )
    if conflicts.height:
        first_value, second_value = conflicts["candidate"].list.head(2).sort()[0]
        extended_key = ",".join([*layout.mapping.key, candidate_key.name])
        raise OddsmithError(
            f"{layout.table.location}: one market has both {first_value!r} and {second_value!r} "
            f"in column {candidate_key.name!r}.",
            f"if they are two markets, pass --set data.columns.market_id={extended_key}. If not, "
            f"pass --set data.columns.market_id={','.join(layout.mapping.key) or 'none'}.",
        )


def _make_missing_role_error(table: RawTable, role: str, content: str) -> OddsmithError:
    hint = f"name it with --set data.columns.{role}=NAME."
    if role == "close":
        hint += " If each column is a market, pass --set data.layout=wide."
    return OddsmithError(
        f"{table.location} has no recognized column of {content}. Its columns are "
        f"{', '.join(table.columns)}.",
        hint,
    )


def _is_wide_table(table: RawTable, mapping: ColumnMapping) -> bool:
    unused_columns = mapping.list_unused_columns(table)
    if mapping.key or len(mapping.columns) > 1 or len(unused_columns) < 2:
        return False
    return all(
        is_numeric_column(table, name) and not re.search(_QUANTITY_PATTERN, normalize_name(name))
        for name in unused_columns
    )


def _is_trade_table(mapping: ColumnMapping) -> bool:
    has_trade_size = mapping.has_matching_name("volume", "^(shares|size|quantity)$")
    return not mapping.has_ohlc and ("side" in mapping or "trade_id" in mapping or has_trade_size)


def _drop_inapplicable_roles(table: RawTable, mapping: ColumnMapping) -> None:
    def drop_inferred_role(role: str) -> None:
        if role not in mapping.explicit_roles:
            mapping.columns.pop(role, None)

    if ("bid" in mapping) != ("ask" in mapping):
        mapping.columns.pop("bid" if "bid" in mapping else "ask")
    if mapping.has_yes_price:
        drop_inferred_role("outcome")
        drop_inferred_role("outcome_index")
        drop_inferred_role("token_id")
    if mapping.key and ("outcome" in mapping or "market_id" in mapping.explicit_roles):
        drop_inferred_role("token_id")
    if mapping.has_matching_name("side", "^type$"):
        values = table.get_distinct_values(mapping["side"])
        if values.isdisjoint(trades.BID_VALUES | trades.ASK_VALUES):
            drop_inferred_role("side")


def _may_identify_markets(layout: TableLayout, name: str) -> bool:
    normalized_name = normalize_name(name)
    if layout.table.types[name].is_nested() or re.search(_OTHER_KEY_PATTERN, normalized_name):
        return False
    if normalized_name == "id":  # It may be a row id.
        return not layout.table.head[name].is_unique().all()
    if normalized_name == "name" and layout.row_type == "trades":  # It may be the trader's name.
        return not layout.mapping.key
    return re.search(_MARKET_KEY_PATTERN, normalized_name) is not None
