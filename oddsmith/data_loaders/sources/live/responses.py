"""Parsing of Polymarket's API responses into frames. Wallets and trader names are discarded."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from typing import Any
from urllib.parse import quote

import polars as pl

from oddsmith.data_loaders.schema import TIME
from oddsmith.data_loaders.sources.gamma import parse_list_pair
from oddsmith.data_loaders.sources.live.client import make_response_error
from oddsmith.data_loaders.timestamps import to_utc

MARKET_SCHEMA = pl.Schema(
    {
        **dict.fromkeys(
            ("market_id", "question", "category", "event_id", "event_slug"), pl.String()
        ),
        **dict.fromkeys(("first_outcome", "second_outcome", "condition", "link"), pl.String()),
        **dict.fromkeys(("first_token", "second_token"), pl.String()),
        **dict.fromkeys(("created_at", "scheduled_end", "event_end", "closed_at"), TIME),
        **dict.fromkeys(("one_winner", "closed", "is_final", "is_in_doubt"), pl.Boolean()),
        **dict.fromkeys(
            ("decided_price", "dollars", "fee_rate", "tick", "minimum_shares"), pl.Float64()
        ),
        "fee_power": pl.UInt8(),
    }
)
TRADE_SCHEMA = pl.Schema(
    {
        "market_id": pl.String(),
        "outcome": pl.UInt8(),
        "second": pl.Int64(),
        "price": pl.Float64(),
        "shares": pl.Float64(),
        "buy": pl.Boolean(),
    }
)
# The levels of the first outcome's order book. A level is a bid if `is_ask` is false.
BOOK_LEVEL_SCHEMA = pl.Schema(
    {
        "market_id": pl.String(),
        "is_ask": pl.Boolean(),
        "price": pl.Float64(),
        "shares": pl.Float64(),
    }
)
# The first outcome's payout for each oracle price, which is in units of 10⁻¹⁸.
ORACLE_PAYOUTS = {"0": 0.0, str(5 * 10**17): 0.5, str(10**18): 1.0}
# An event has many tags. The first of these that it has determines its category.
CATEGORY_BY_TAG = {
    **{name: name for name in ("crypto", "sports", "weather", "geopolitics", "finance", "tech")},
    "mention-markets": "mentions",
    "economy": "economics",
    "pop-culture": "culture",
    "politics": "politics",
}


def parse_markets(events: Iterable[dict[str, Any]]) -> pl.DataFrame:
    """Parse the markets of `events` into a frame with `MARKET_SCHEMA`."""
    rows = []
    for event in events:
        with _translate_errors("/events/keyset"):
            event_fields = _parse_event(event)
            rows += [event_fields | _parse_market(market) for market in event.get("markets") or []]
    return pl.DataFrame(rows, MARKET_SCHEMA)


def index_tokens(markets: pl.DataFrame) -> dict[str, tuple[str, int]]:
    """Map each token id in `markets` to its market id and outcome index."""
    rows = markets.select("market_id", "first_token", "second_token").rows()
    return {
        token_id: (market_id, outcome)
        for market_id, *token_ids in rows
        for outcome, token_id in enumerate(token_ids)
    }


def parse_trades(page: list[dict[str, Any]], tokens: Mapping[str, tuple[str, int]]) -> pl.DataFrame:
    """Parse `page` into a frame with `TRADE_SCHEMA`.

    The outcome comes from `tokens`, the result of `index_tokens`, because a row's
    `outcome_index` can be 999.
    """
    with _translate_errors("/v2/trades"):
        rows = [
            (
                *tokens[trade["token_id"]],
                int(trade["timestamp"]),
                float(trade["price"]),
                float(trade["size"]),
                trade["side"] == "BUY",
            )
            for trade in page
        ]
    return pl.DataFrame(rows, TRADE_SCHEMA, orient="row")


def parse_resolutions(records: list[dict[str, Any]]) -> pl.DataFrame:
    """Parse `records` into `condition`, `is_resolved`, `reported_payout` and `oracle_payout`."""
    with _translate_errors("/v2/resolutions"):
        rows = [
            (
                record["condition_id"],
                record["status"] == "resolved",
                float(record["payouts"][0]) / 1e6 if record.get("payouts") else None,
                ORACLE_PAYOUTS.get(str(record.get("price"))),
            )
            for record in records
        ]
    schema = {
        "condition": str,
        "is_resolved": bool,
        "reported_payout": float,
        "oracle_payout": float,
    }
    return pl.DataFrame(rows, schema, orient="row").unique("condition", keep="last")


def parse_book_levels(
    books: list[dict[str, Any]], market_by_token: Mapping[str, str]
) -> pl.DataFrame:
    """Parse `books` into a frame with `BOOK_LEVEL_SCHEMA`.

    Levels stay in the response's order, which differs from the order in the API specification.
    """
    with _translate_errors("/books"):
        rows = [
            (
                market_by_token[book["asset_id"]],
                side == "asks",
                float(level["price"]),
                float(level["size"]),
            )
            for book in books
            for side in ("bids", "asks")
            for level in book.get(side) or []
        ]
    return pl.DataFrame(rows, BOOK_LEVEL_SCHEMA, orient="row")


@contextmanager
def _translate_errors(path: str) -> Iterator[None]:
    """Re-raise a failure to parse the response from `path` as an `ApiError`."""
    try:
        yield
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise make_response_error(path, f"{type(error).__name__}, {error}") from error


def _parse_event(event: dict[str, Any]) -> dict[str, Any]:
    tags = {tag.get("slug") for tag in event.get("tags") or []}
    return {
        "event_id": str(event["id"]),
        "event_slug": event["slug"],
        "event_end": _parse_time(event.get("endDate")),
        "category": next((name for tag, name in CATEGORY_BY_TAG.items() if tag in tags), "other"),
        "one_winner": bool(event.get("negRisk")),
        "link": f"https://polymarket.com/event/{quote(event['slug'], safe='')}",
    }


def _parse_market(market: dict[str, Any]) -> dict[str, Any]:
    first_outcome, second_outcome = parse_list_pair(market.get("outcomes"))
    first_token, second_token = parse_list_pair(market.get("clobTokenIds"))
    prices = tuple(float(price or "nan") for price in parse_list_pair(market.get("outcomePrices")))
    is_closed = bool(market.get("closed"))
    status = market.get("umaResolutionStatus")
    has_payout_prices = is_closed and prices in ((1, 0), (0, 1), (0.5, 0.5))
    fee_schedule = market.get("feeSchedule") or {}
    return {
        "market_id": str(market["id"]),
        "condition": market.get("conditionId") or None,
        "question": market.get("question"),
        "first_outcome": first_outcome,
        "second_outcome": second_outcome,
        "first_token": first_token,
        "second_token": second_token,
        "created_at": _parse_time(market.get("createdAt")),
        "scheduled_end": _parse_time(market.get("endDate")),
        "closed": is_closed,
        "closed_at": _parse_time(market.get("closedTime")) if is_closed else None,
        "decided_price": prices[0] if has_payout_prices else None,
        "is_final": has_payout_prices and status == "resolved",
        # Some settled markets have no status. A market that never traded is also priced at 0.5.
        "is_in_doubt": status != "resolved" and (bool(status) or prices[0] == 0.5),
        "dollars": float(market.get("volumeNum") or 0),
        "fee_rate": 0.0 if market.get("feesEnabled") is False else fee_schedule.get("rate"),
        "fee_power": int(fee_schedule.get("exponent") or 1),
        "tick": market.get("orderPriceMinTickSize"),
        "minimum_shares": market.get("orderMinSize"),
    }


def _parse_time(text: str | None) -> datetime | None:
    return to_utc(datetime.fromisoformat(text)) if text else None
