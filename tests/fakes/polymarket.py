"""A fake Polymarket API on the loopback interface, which serves simulated data at a settable time."""

import json
import threading
from bisect import bisect_right
from collections import Counter
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import numpy as np

SECONDS_PER_DAY = 86_400
WALLET = "0x" + "ab" * 20
FAULTS = ("429", "503", "truncated body", "empty page")


class FakePolymarket:
    """The state and the responses of the fake API.

    Args:
        data: The simulated `MarketData` to serve.
        page: The maximum number of rows in a page. By default, the request's limit.

    Attributes:
        now: The server time, in epoch seconds.
        fault_rate: The fraction of requests that get one of `FAULTS`.
        books: Replacement (bids, asks) by market id, or None for a market without a book.
        outages: For each path, the number of requests after which it returns status 503.
        calls: The number of requests, by path.
        faults: The number of injected faults, by kind.
    """

    def __init__(self, data, page=None):
        self.markets = _build_markets(data)
        self._by_condition = {market.condition: market for market in self.markets}
        self._by_token = {market.tokens[0]: market for market in self.markets}
        self._by_event = {}
        for market in self.markets:
            self._by_event.setdefault(market.event, []).append(market)
        self._one_winner_events = set(data.events.filter("one_winner")["event_id"])
        self._start_time = min(market.created for market in self.markets)
        self._page_size = page
        self._rng = np.random.default_rng(1)
        self._consecutive_faults = Counter()
        self.now = self._start_time
        self.fault_rate = 0.0
        self.books = {}
        self.outages = {}
        self.calls = Counter()
        self.faults = Counter()

    def set_day(self, day):
        """Set `now` to ten minutes after the midnight that ends day number `day` of the data."""
        self.now = (self._start_time // SECONDS_PER_DAY + day) * SECONDS_PER_DAY + 600

    def draw_fault(self, url):
        """Return one of `FAULTS`, or None. At most two in a row hit `url`, so retries succeed."""
        has_fault = self._rng.random() < self.fault_rate and self._consecutive_faults[url] < 2
        self._consecutive_faults[url] = self._consecutive_faults[url] + 1 if has_fault else 0
        fault = FAULTS[self._rng.integers(len(FAULTS))] if has_fault else None
        self.faults[fault] += 1
        return fault

    def build_response(self, path, query, body, is_empty_page):
        if path == "/time":
            return self.now
        if path == "/events/keyset":
            event_ids, cursor = self._slice_page(
                self.find_events(query), query, "after_cursor", 500, is_empty_page
            )
            pagination = {"next_cursor": cursor} if cursor else {}
            return {"events": list(map(self._serialize_event, event_ids))} | pagination
        if path == "/v2/trades":
            trades, cursor = self._slice_page(
                self._find_trades(query), query, "cursor", 1000, is_empty_page
            )
            return {
                "data": [self._serialize_trade(*trade) for trade in trades],
                "pagination": {
                    "limit": 1000,
                    "offset": 0,
                    "has_more": bool(cursor),
                    "next_cursor": cursor,
                },
            }
        if path == "/v2/resolutions":
            return {"data": list(map(self.serialize_resolution, self._find_markets(query)))}
        markets = (self._by_token[item["token_id"]] for item in body)
        return list(filter(None, map(self._serialize_book, markets)))

    def find_events(self, query):
        def is_requested(event_id):
            markets = self._by_event[event_id]
            end_date = _format_iso_time(max(market.end for market in markets))
            is_closed = all(market.closes <= self.now for market in markets)
            return (
                self._list_created_markets(event_id)
                and is_closed == (query.get("closed") == ["true"])
                and markets[0].version in query.get("version", ["v1"])
                and end_date >= query.get("end_date_min", [""])[0]
                and event_id in query.get("id", [event_id])
                and f"on-{event_id}" in query.get("slug", [f"on-{event_id}"])
            )

        return list(filter(is_requested, self._by_event))

    def serialize_market(self, market):
        record = {
            "id": market.id,
            "question": market.question,
            "conditionId": market.condition,
            "version": market.version,
            "outcomes": '["Yes", "No"]',
            "outcomePrices": '["0.5", "0.5"]',  # Stale in the real API, so never a fill price.
            "clobTokenIds": json.dumps(market.tokens),
            "createdAt": _format_iso_time(market.created),
            "endDate": _format_iso_time(market.end),
            "closed": market.closes <= self.now,
            "acceptingOrders": True,
            "volumeNum": sum(market.shares[: self._count_trades(market)]),
            "orderPriceMinTickSize": 0.001,
            "orderMinSize": 5,
            "takerBaseFee": 1000,
            "feesEnabled": bool(market.fee_rate),
        }
        if market.fee_rate:
            record["feeSchedule"] = {
                "rate": market.fee_rate,
                "exponent": 1,
                "takerOnly": True,
                "rebateRate": 0.25,
            }
        if record["closed"]:
            # During a dispute, the prices show the incorrect first proposal.
            payout = market.payout if self._is_resolved(market) else 1 - market.payout
            closed_time = _format_iso_time(market.closes)
            record["closedTime"] = closed_time.replace("T", " ").replace("Z", "+00")
            record["outcomePrices"] = json.dumps([f"{payout:g}", f"{1 - payout:g}"])
            record["umaResolutionStatus"] = "disputed" if market.dispute_seconds else "resolved"
        return record

    def serialize_resolution(self, market):
        record = {
            "condition_id": market.condition,
            "status": "resolved" if self._is_resolved(market) else "posed",
            "extended_review": False,
            "was_disputed": bool(market.dispute_seconds),
            "new_version_q": True,
            "transaction_hash": "0x" + "0" * 64,
            "log_index": "1",
            "last_update_timestamp": str(self.now),
        }
        if self._is_resolved(market) and market.fee_rate:  # The other records omit their payouts.
            record["payouts"] = [round(1e6 * market.payout), round(1e6 * (1 - market.payout))]
        return record

    def _is_resolved(self, market):
        return self.now >= market.closes + market.dispute_seconds

    def _count_trades(self, market):
        return bisect_right(market.times, self.now)

    def _slice_page(self, rows, query, cursor_parameter, max_limit, is_empty_page):
        start = int(query.get(cursor_parameter, ["at0"])[0].removeprefix("at"))
        limit = int(query["limit"][0])
        assert limit <= max_limit
        stop = start if is_empty_page else start + min(limit, self._page_size or limit)
        return rows[start:stop], f"at{stop}" if stop < len(rows) else None

    def _list_created_markets(self, event_id):
        return [market for market in self._by_event[event_id] if market.created <= self.now]

    def _find_markets(self, query):
        condition_ids = query["condition_id"][0].split(",")
        assert len(condition_ids) <= 20
        return [self._by_condition[condition_id] for condition_id in condition_ids]

    def _find_trades(self, query):
        trades = [
            (market, index)
            for market in self._find_markets(query)
            for index in range(self._count_trades(market))
        ]
        return sorted(trades, key=lambda trade: -trade[0].times[trade[1]])

    def _serialize_event(self, event_id):
        markets = self._by_event[event_id]
        return {
            "id": event_id,
            "slug": f"on-{event_id}",
            "endDate": _format_iso_time(max(market.end for market in markets)),
            "closed": all(market.closes <= self.now for market in markets),
            "negRisk": event_id in self._one_winner_events,
            "tags": [{"id": "1", "slug": "all"}, {"id": "2", "slug": markets[0].category}],
            "markets": list(map(self.serialize_market, self._list_created_markets(event_id))),
        }

    def _serialize_trade(self, market, index):
        outcome = market.outcomes[index]
        price = market.prices[index]
        return {
            "proxy_wallet": WALLET,
            "name": "a trader",
            "side": "BUY" if index % 2 else "SELL",
            "token_id": market.tokens[outcome],
            "condition_id": market.condition,
            "size": market.shares[index],
            "price": round(1 - price, 4) if outcome else price,
            "timestamp": market.times[index],
            "outcome_index": 999,
            "transaction_hash": "0x" + "0" * 64,
        }

    def _serialize_book(self, market):
        """Return three levels on each side of the last trade price, with the best level last."""
        trade_count = self._count_trades(market)
        if market.closes <= self.now or not trade_count:
            return None
        last_price = market.prices[trade_count - 1]
        default_sides = [
            [(round(last_price + sign * offset, 4), 120) for offset in (0.03, 0.02, 0.01)]
            for sign in (-1, 1)
        ]
        sides = self.books.get(market.id, default_sides)
        if sides is None:
            return None
        bids, asks = (
            [{"price": str(price), "size": str(size)} for price, size in side if 0 < price < 1]
            for side in sides
        )
        return {
            "market": market.condition,
            "asset_id": market.tokens[0],
            "timestamp": f"{self.now}000",
            "hash": "0" * 40,
            "bids": bids,
            "asks": asks,
            "min_order_size": "5",
            "tick_size": "0.001",
            "neg_risk": False,
            "last_trade_price": "",
        }


@contextmanager
def run_fake_server(api):
    """Serve the `FakePolymarket` `api`, and yield the URL for ODDSMITH_POLYMARKET."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _RequestHandler) as server:
        server.api = api
        server.lock = threading.Lock()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class _RequestHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        api = self.server.api
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with self.server.lock:
            api.calls[url.path] += 1
            fault = api.draw_fault(self.path)
            if api.calls[url.path] > api.outages.get(url.path, 2**40):
                fault = "503"
            if fault in ("429", "503"):
                status = int(fault)
                payload = {"error": "busy", "code": "unavailable", "retryable": True}
            else:
                status = 200
                payload = api.build_response(
                    url.path, parse_qs(url.query), json.loads(body or "[]"), fault == "empty page"
                )
        content = json.dumps(payload).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Retry-After", "0")
        self.end_headers()
        is_truncated = fault == "truncated body"
        self.close_connection = is_truncated
        self.wfile.write(content[: len(content) // 2] if is_truncated else content)

    do_POST = do_GET

    def log_message(self, *arguments):
        pass


def _build_markets(data, seed=0):
    """Convert each daily bar of `data` to four trades, each in a random token."""
    rng = np.random.default_rng(seed)
    rows = data.markets.hstack(data.resolutions.drop("market")).to_dicts()
    markets = []
    for row, bars in zip(rows, data.bars.partition_by("market"), strict=True):
        bar_ends = bars["time"].dt.epoch("s").to_numpy()
        times = (bar_ends[:, None] - [80_000, 60_000, 40_000, 200]).ravel()
        prices = bars.select("open", "high", "low", "close").to_numpy().ravel()
        index = row["market"]
        markets.append(
            SimpleNamespace(
                id=row["market_id"],
                question=row["question"],
                category=row["category"],
                event=row["event_id"] or row["market_id"],
                condition=f"0x{index:064x}",
                tokens=[f"{7 * 10**75 + 2 * index + outcome}" for outcome in (0, 1)],
                created=_to_epoch_seconds(row["opened_at"]),
                end=_to_epoch_seconds(row["scheduled_end"]),
                closes=_to_epoch_seconds(row["settles_at"]) or 2**40,
                payout=row["payout"],
                times=times.tolist(),
                prices=prices.round(4).tolist(),
                shares=np.repeat(bars["volume"].to_numpy() / 4, 4).round(2).clip(1).tolist(),
                outcomes=rng.integers(2, size=len(times)).tolist(),
                dispute_seconds=2 * SECONDS_PER_DAY if index % 5 == 0 else 0,
                version="v2" if index % 3 == 0 else "v1",
                fee_rate=0.03 if index % 2 else 0,
            )
        )
    return markets


def _to_epoch_seconds(timestamp):
    return None if timestamp is None else int(timestamp.timestamp())


def _format_iso_time(epoch_seconds):
    return f"{datetime.fromtimestamp(epoch_seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"
