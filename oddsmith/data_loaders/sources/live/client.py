"""An HTTP client for Polymarket's three services, with rate limiting, retries and pagination."""

import os
import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any, Self

from oddsmith._core.errors import OddsmithError, summarize_error

BASE_URLS = {name: f"https://{name}.polymarket.com" for name in ("gamma-api", "data-api", "clob")}
# Each endpoint has a separate rate limit. The lowest is 300 requests in 10 seconds.
MAX_REQUESTS_PER_WINDOW = 200
WINDOW_SECONDS = 10
MAX_ATTEMPTS = 7
INITIAL_BACKOFF_SECONDS = 0.1
MAX_RETRY_AFTER_SECONDS = 60
MAX_EMPTY_PAGES = 50


class ApiError(OddsmithError):
    """A request to Polymarket failed, or its response was invalid."""


class Client:
    """A thread-safe client for Polymarket's API. Use it as a context manager."""

    def __init__(self) -> None:
        import httpx2

        self._http = httpx2.Client(timeout=httpx2.Timeout(30, connect=5))
        self._request_times: dict[str, deque[float]] = defaultdict(
            lambda: deque(maxlen=MAX_REQUESTS_PER_WINDOW)
        )
        self._rate_limit_lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._http.close()

    def fetch_time(self) -> int:
        """Return the server's time in epoch seconds, since the local clock may be wrong."""
        payload = self._request_json("clob", "/time", max_attempts=4)
        if not isinstance(payload, int):
            raise make_response_error("/time", f"expected an integer; got {type(payload).__name__}")
        return payload

    def iter_events(self, **filters: Any) -> Iterator[dict[str, Any]]:
        """Yield the events that match `filters`: open ones, unless `closed=True` is among them."""
        query = {"limit": 500, "version": ["v1", "v2"], **filters}
        pages = self._iter_pages("gamma-api", "/events/keyset", query, "events", "after_cursor")
        for page in pages:
            yield from page

    def iter_trade_pages(self, condition_ids: list[str]) -> Iterator[list[dict[str, Any]]]:
        """Yield pages of the trades of at most 20 `condition_ids`, newest first."""
        query = {"condition_id": ",".join(condition_ids), "limit": 1000, "taker_only": True}
        return self._iter_pages("data-api", "/v2/trades", query, "data", "cursor")

    def fetch_resolutions(self, condition_ids: list[str]) -> list[dict[str, Any]]:
        query = {"condition_id": ",".join(condition_ids)}
        payload = self._request_json("data-api", "/v2/resolutions", query)
        return _extract_rows(payload, "data", "/v2/resolutions")

    def fetch_books(self, token_ids: list[str]) -> list[dict[str, Any]]:
        """Return the order books of those `token_ids` that have one."""
        body = [{"token_id": token_id} for token_id in token_ids]
        payload = self._request_json("clob", "/books", body=body)
        # Bisect after a 404, so that one missing book does not hide the others.
        if payload is None and len(token_ids) > 1:
            middle = len(token_ids) // 2
            return self.fetch_books(token_ids[:middle]) + self.fetch_books(token_ids[middle:])
        return [] if payload is None else _extract_rows({"books": payload}, "books", "/books")

    def _request_json(
        self,
        service: str,
        path: str,
        query: dict[str, Any] | None = None,
        body: object = None,
        max_attempts: int = MAX_ATTEMPTS,
    ) -> Any:
        """Request `path` from `service`, retrying transient failures with exponential backoff.

        Returns:
            The decoded JSON, or None for status 404.
        """
        import httpx2

        url = (get_override_url() or BASE_URLS[service]) + path
        method = "GET" if body is None else "POST"
        for attempt in range(max_attempts):
            self._wait_for_rate_limit(self._request_times[path])
            backoff_seconds = INITIAL_BACKOFF_SECONDS * 2**attempt
            try:
                response = self._http.request(method, url, params=query, json=body)
                if response.is_success or response.status_code == 404:
                    return response.json() if response.is_success else None
                failure = f"the server returned {response.status_code} {response.reason_phrase}"
                if response.status_code != 429 and not response.is_server_error:
                    break
                retry_after = response.headers.get("Retry-After", "")
                if retry_after.isdigit():
                    backoff_seconds = min(int(retry_after), MAX_RETRY_AFTER_SECONDS)
            except httpx2.RequestError as error:
                failure = summarize_error(error)
            except ValueError:
                failure = "the response is not JSON, and may be a login page"
            if attempt + 1 < max_attempts:
                time.sleep(backoff_seconds)
        raise ApiError(
            f"Cannot read {url}: {failure}.",
            "check the connection and run again: the download resumes where it stopped. "
            "`oddsmith data probe` tests each endpoint.",
        )

    def _iter_pages(
        self, service: str, path: str, query: dict[str, Any], rows_key: str, cursor_parameter: str
    ) -> Iterator[list[dict[str, Any]]]:
        """Yield each page's rows until a page has no cursor. An empty page is not the end."""
        seen_cursors: set[str] = set()
        empty_page_count = 0
        while True:
            payload = self._request_json(service, path, query)
            rows = _extract_rows(payload, rows_key, path)
            yield rows
            pagination = payload.get("pagination", payload)
            cursor = pagination.get("next_cursor")
            empty_page_count = 0 if rows else empty_page_count + 1
            if not cursor and not pagination.get("has_more"):
                return
            is_cycle = rows and cursor in seen_cursors
            if not cursor or is_cycle or empty_page_count > MAX_EMPTY_PAGES:
                raise make_response_error(path, "the pagination does not terminate")
            seen_cursors.add(cursor)
            query = query | {cursor_parameter: cursor}

    def _wait_for_rate_limit(self, request_times: deque[float]) -> None:
        with self._rate_limit_lock:
            if len(request_times) == MAX_REQUESTS_PER_WINDOW:
                time.sleep(max(request_times[0] + WINDOW_SECONDS - time.monotonic(), 0))
            request_times.append(time.monotonic())


def get_override_url() -> str | None:
    """Return `ODDSMITH_POLYMARKET`, the URL of a server to use instead of Polymarket, if set."""
    return os.environ.get("ODDSMITH_POLYMARKET", "").rstrip("/") or None


def make_response_error(path: str, reason: str) -> ApiError:
    return ApiError(
        f"Unexpected response from Polymarket's {path}: {reason}.",
        "the API may have changed. Try again later, or upgrade oddsmith.",
    )


def _extract_rows(payload: Any, key: str, path: str) -> list[dict[str, Any]]:
    rows = payload.get(key) if isinstance(payload, dict) else None
    if not isinstance(rows, list):
        reason = "404 Not Found" if payload is None else f"{key!r} is not a list"
        raise make_response_error(path, reason)
    return rows
