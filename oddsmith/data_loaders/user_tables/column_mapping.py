"""Mapping of a table's columns to roles, such as `close` or `volume`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from oddsmith._core.errors import make_unknown_name_error
from oddsmith.data_loaders.settings import ColumnChoice
from oddsmith.data_loaders.user_tables.raw import RawTable

# For each role, the other column names that are recognized, in order of priority.
ALIASES = {
    "market_id": "market condition_id market_slug slug ticker market_ticker "
    "contract_id symbol question title",
    "token_id": "token clob_token_id asset_id asset prediction_id",
    "outcome": "outcome_name outcome_label outcome_idx outcome_index",
    "outcome_index": "outcome_idx",
    "stamp": "timestamp period_start datetime date_time date time t ts block_time block_timestamp "
    "created_time trade_time trade_dttm period_end end_period_ts datum zeit",
    "close": "price p last yes_price price_yes yes_price_dollars probability close_price "
    "close_share_price close_dollars market_close last_price price_close mid mid_price yes preis kurs",
    "open": "open_price open_share_price open_dollars price_open",
    "high": "high_price high_share_price high_dollars price_high",
    "low": "low_price low_share_price low_dollars price_low",
    "vwap": "",
    "bid": "best_bid yes_bid yes_bid_close",
    "ask": "best_ask yes_ask yes_ask_close",
    "volume": "shares size quantity volume_shares trade_volume contracts token_amount",
    "volume_usd": "amount usd usdc_size usd_amount notional",
    "n_trades": "trade_count trades",
    "n_buys": "buys",
    "n_sells": "sells",
    "side": "taker_side taker_direction type",
    "trade_id": "transaction_hash tx_hash",
    "winner": "winning_outcome result resolution won",
    "closed": "is_closed is_resolved",
    "payout": "",
    "resolved_at": "close_time closed_time resolution_time",
    "scheduled_end": "end_date expiration_time end",
    "created_at": "opened_at market_start_time",
    "question": "title",
    "category": "",
    "event_id": "event event_slug event_ticker",
    "first_outcome": "",
    "second_outcome": "",
    "simulated": "",
    "selection": "",
    "joins_at": "",
    "trusted_from": "",
}
# In `data.columns.market_id`, this name selects the file name.
FILE_KEY = "file"


@dataclass
class ColumnMapping:
    """The roles of one table's columns.

    Attributes:
        columns: The column name for each role except `market_id`.
        key: The columns that together identify a market.
        explicit_roles: The roles set by the user or by a known format. Plausibility checks
            skip them.
    """

    columns: dict[str, str]
    key: list[str] = field(default_factory=list)
    explicit_roles: set[str] = field(default_factory=set)

    def __contains__(self, role: str) -> bool:
        return role in self.columns

    def __getitem__(self, role: str) -> str:
        return self.columns[role]

    @property
    def has_ohlc(self) -> bool:
        """Whether the table has an open, a high or a low."""
        return any(role in self for role in ("open", "high", "low"))

    @property
    def has_yes_price(self) -> bool:
        """Whether the price is the first outcome's, regardless of a row's outcome."""
        return self.has_matching_name("close", "yes")

    def has_matching_name(self, role: str, pattern: str) -> bool:
        """Return whether the normalized name of the column for `role` matches `pattern`."""
        return role in self and re.search(pattern, normalize_name(self[role])) is not None

    def list_unused_columns(self, table: RawTable) -> list[str]:
        used_columns = {*self.columns.values(), *self.key}
        return [name for name in table.columns if name not in used_columns]


def map_columns(
    table: RawTable, overrides: Mapping[str, ColumnChoice], *, strict: bool
) -> ColumnMapping:
    """Assign roles to the columns of `table`, first from `overrides` and then from `ALIASES`.

    Args:
        table: The table whose columns to map.
        overrides: The value of `data.columns`.
        strict: Raise if `overrides` names a column that `table` lacks. Otherwise skip that entry.
    """
    by_normalized_name = {normalize_name(name): name for name in reversed(table.columns)}
    explicit_columns = {}
    for role, choice in overrides.items():
        if role not in ALIASES:
            raise make_unknown_name_error("role in data.columns", role, ALIASES)
        requested = _parse_column_choice(choice, by_normalized_name)
        missing = [name for name in requested if normalize_name(name) not in by_normalized_name]
        if role == "market_id":
            missing = [name for name in missing if name != FILE_KEY]
        elif len(requested) > 1:
            missing = [str(choice)]
        if missing and strict:
            raise make_unknown_name_error(f"column of {table.location}", missing[0], table.columns)
        if not missing:
            explicit_columns[role] = [
                name
                if name in table.types
                else by_normalized_name.get(normalize_name(name), FILE_KEY)
                for name in requested
            ]

    assigned = {
        name for role, names in explicit_columns.items() if role != "market_id" for name in names
    }
    key_columns = explicit_columns.get("market_id", [])
    columns_by_role = dict(explicit_columns)
    for role in ALIASES.keys() - explicit_columns.keys():
        aliases = (role, *ALIASES[role].split())
        candidates = (by_normalized_name.get(normalize_name(alias)) for alias in aliases)
        # Only the question may share its column with the key.
        excluded = assigned if role == "question" else assigned.union(key_columns)
        columns_by_role[role] = [
            name for name in candidates if name and name not in excluded and table.has_values(name)
        ][:1]
    key = columns_by_role.pop("market_id")
    columns = {role: columns_by_role[role][0] for role in ALIASES if columns_by_role.get(role)}
    return ColumnMapping(columns, key, set(explicit_columns))


def normalize_name(name: str) -> str:
    """Convert `name` to lower case, and remove punctuation, spaces and a "UTC" suffix."""
    return re.sub(r"[\W_]utc\b|[\W_]", "", name.lower().replace("(utc)", ""))


def _parse_column_choice(choice: ColumnChoice, by_normalized_name: Mapping[str, str]) -> list[str]:
    """Parse an entry of `data.columns`: one name, several comma-separated names, or "none"."""
    if not isinstance(choice, str):
        return list(choice or ())
    if normalize_name(choice) in by_normalized_name:
        return [choice]
    if normalize_name(choice) in ("", "none"):
        return []
    return [name.strip() for name in choice.split(",")]
