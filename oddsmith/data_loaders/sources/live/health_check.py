"""A health check of each Polymarket endpoint that oddsmith uses."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from itertools import islice

import polars as pl

from oddsmith._core.errors import OddsmithError
from oddsmith.charts.number_format import format_count
from oddsmith.data_loaders.sources.live import responses
from oddsmith.data_loaders.sources.live.client import Client

SAMPLE_EVENTS = 5
SAMPLE_MARKETS = 5


def probe_endpoints() -> Iterator[tuple[str, bool, str]]:
    """Request each endpoint once. Yield its label, whether it works, and a summary or the error."""
    with Client() as client:
        health_check = _HealthCheck(client)
        checks: dict[str, Callable[[], str]] = {
            "server time": health_check.check_time,
            "markets": health_check.check_markets,
            "trades": health_check.check_trades,
            "resolutions": health_check.check_resolutions,
            "order books": health_check.check_books,
        }
        for label, check_endpoint in checks.items():
            try:
                yield label, True, check_endpoint()
            except OddsmithError as error:
                yield label, False, error.problem


class _HealthCheck:
    """One check for each endpoint. `check_markets` selects the markets that later checks use."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._markets = responses.parse_markets([])

    def check_time(self) -> str:
        return f"{datetime.fromtimestamp(self._client.fetch_time(), UTC):%Y-%m-%d %H:%M} UTC"

    def check_markets(self) -> str:
        events = self._client.iter_events(limit=SAMPLE_EVENTS, order="volume", ascending=False)
        self._markets = (
            responses.parse_markets(islice(events, SAMPLE_EVENTS))
            .drop_nulls(["condition", "first_token"])
            .filter(~pl.col("closed"))
            .top_k(SAMPLE_MARKETS, by="dollars")
        )
        return format_count(self._require_markets().height, "open market")

    def check_trades(self) -> str:
        markets = self._require_markets()
        page = next(self._client.iter_trade_pages(markets["condition"].to_list()))
        trades = responses.parse_trades(page, responses.index_tokens(markets))
        return format_count(trades.height, "trade")

    def check_resolutions(self) -> str:
        rows = self._client.fetch_resolutions(self._require_markets()["condition"].to_list())
        resolved_count = responses.parse_resolutions(rows)["is_resolved"].sum()
        return f"{format_count(len(rows), 'row')}, {resolved_count} of them final"

    def check_books(self) -> str:
        market_by_token = dict(self._require_markets().select("first_token", "market_id").rows())
        books = self._client.fetch_books(list(market_by_token))
        return format_count(responses.parse_book_levels(books, market_by_token).height, "level")

    def _require_markets(self) -> pl.DataFrame:
        if self._markets.is_empty():
            raise OddsmithError("No open market was listed to test it with.", "try again later.")
        return self._markets
