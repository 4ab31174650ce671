"""Polymarket's current order books and server time."""

from datetime import UTC, datetime

import polars as pl

from oddsmith.data_loaders.sources.live.client import Client
from oddsmith.data_loaders.sources.live.responses import parse_book_levels

BOOKS_PER_REQUEST = 100


def fetch_server_time() -> datetime:
    with Client() as client:
        return datetime.fromtimestamp(client.fetch_time(), UTC)


def fetch_order_books(terms: pl.DataFrame) -> pl.DataFrame:
    """Fetch the order book of each market's first outcome.

    Args:
        terms: The rows of `MarketData.terms` for the markets to fetch.

    Returns:
        One row for each price level, with `market_id`, `is_ask`, `price` and `shares`. A market
        without an order book has no rows.
    """
    market_by_token = dict(terms.select("first_token", "market_id").rows())
    with Client() as client:
        book_by_token = {
            book.get("asset_id"): book
            for batch in terms.iter_slices(BOOKS_PER_REQUEST)
            for book in client.fetch_books(batch["first_token"].to_list())
        }
    return parse_book_levels(list(book_by_token.values()), market_by_token)
