"""The source "polymarket", against a fake server on the loopback interface."""

import json
import time
from datetime import UTC, datetime

import jsonschema
import polars as pl
import pytest
import yaml
from polars.testing import assert_frame_equal

from oddsmith import OddsmithError, strategies
from oddsmith.backtest import Costs, run
from oddsmith.data_loaders import load
from oddsmith.data_loaders.sources.live import client, responses
from oddsmith.data_loaders.sources.live.archive import Archive
from oddsmith.data_loaders.sources.live.health_check import probe_endpoints
from oddsmith.research import rerun
from tests.fakes.polymarket import FAULTS, WALLET

START = "2020-01-01"


@pytest.fixture(scope="module")
def simulated_data():
    return load("simulated", n_markets=90, days=120, seed=2)


def get_prices(data):
    return data.universe("market_id", "time", "open", "high", "low", "close")


def test_load_matches_simulation_despite_server_faults(polymarket, simulated_data):
    server = polymarket(simulated_data, page=60)
    server.fault_rate = 0.3
    server.now = (
        sorted(market.closes for market in server.markets if market.dispute_seconds)[8] + 600
    )
    data = load("polymarket", start=START)
    expected = simulated_data.until(data.end)
    assert data.end == datetime.fromtimestamp(server.now - 600, UTC)
    assert_frame_equal(get_prices(data), get_prices(expected), abs_tol=1e-4)
    assert data.bars["volume"].sum() == pytest.approx(expected.bars["volume"].sum(), rel=1e-3)
    assert data.selection == "complete"
    assert data.gated is False
    assert data.simulated is True
    assert all(server.faults[kind] for kind in FAULTS)

    final_payouts = {
        market.id: market.payout
        for market in server.markets
        if market.closes + market.dispute_seconds <= server.now
    }
    payouts = dict(zip(data.markets["market_id"], data.resolutions["payout"], strict=True))
    assert {key: payout for key, payout in payouts.items() if payout is not None} == final_payouts
    assert any(
        market.closes <= server.now and market.id not in final_payouts for market in server.markets
    )
    archived_tables = [
        pl.read_parquet(path).write_csv() for path in Archive().directory.rglob("*.parquet")
    ]
    assert archived_tables
    assert not any(WALLET in text or "a trader" in text for text in archived_tables)


def test_load_excludes_incomplete_bar(polymarket, simulated_data):
    server = polymarket(simulated_data)
    server.set_day(40)
    midnight = load("polymarket").end
    server.now += 86_400 - 600 + 299  # The next bar is over, but its last trades may not be listed.
    assert load("polymarket").bars["time"].max() == midnight


def test_sync_is_incremental_and_matches_single_download(polymarket, simulated_data):
    server = polymarket(simulated_data, page=100)
    server.set_day(50)
    load("polymarket")
    for day in (51, 52, 70, 71):
        server.set_day(day)
        server.calls.clear()
        incremental = load("polymarket", start=START)
    assert server.calls["/v2/trades"] <= 4
    server.calls.clear()
    load("polymarket", start=START)
    assert not server.calls["/v2/trades"]

    polymarket(simulated_data).set_day(71)
    assert load("polymarket", start=START).fingerprint == incremental.fingerprint


def test_sync_resumes_after_interruption_and_archive_loads_offline(
    polymarket, simulated_data, monkeypatch
):
    monkeypatch.setattr("oddsmith.data_loaders.sources.live.sync.DOWNLOAD_THREADS", 1)
    server = polymarket(simulated_data)
    server.set_day(100)
    server.outages = {"/v2/trades": 3}
    with pytest.raises(OddsmithError, match=r"(?s)returned 503.*resumes where it stopped"):
        load("polymarket", start=START)
    assert 0 < Archive().read("spans").height < 90
    server.outages = {"/time": 0}
    with pytest.raises(OddsmithError, match="Cannot read"):  # A partial download is not usable.
        load("polymarket", start=START)
    server.outages = {}
    complete = load("polymarket", start=START)
    assert_frame_equal(
        get_prices(complete), get_prices(simulated_data.until(complete.end)), abs_tol=1e-4
    )
    assert complete.bars["n_trades"].max() == 4

    server.outages = {"/time": 0}
    offline = load("polymarket", start=START)
    assert offline.fingerprint == complete.fingerprint
    assert "cannot be reached" in offline.explain()


def test_sync_applies_filters_before_fetching_trades(polymarket, simulated_data):
    polymarket(simulated_data).set_day(100)
    data = load("polymarket", start=START, categories="sports")
    assert set(data.markets["category"]) == {"sports"}
    assert Archive().read("trades")["market_id"].n_unique() == data.markets.height
    with pytest.raises(
        OddsmithError, match=r"(?s)would fetch the trades of \d+ markets.*max_calls"
    ):
        load("polymarket", start=START, max_calls=1)


def test_event_url_loads_legs_terms_and_fees(polymarket):
    simulated_data = load("simulated", n_markets=30, days=90, markets="candidates")
    polymarket(simulated_data).set_day(200)
    event = simulated_data.markets["event_id"][0]
    data = load(f"https://polymarket.com/de/event/on-{event}/a-market?tid=17")
    assert data.events.rows() == simulated_data.events.filter(event_id=event).rows()
    assert set(data.terms["link"]) == {f"https://polymarket.com/event/on-{event}"}
    assert set(data.terms["fee_rate"]) == set(Costs().get_bar_costs(data)["fee_rate"]) == {0, 0.03}
    with pytest.raises(OddsmithError, match="no event 'none'"):
        load("polymarket.com/event/none")
    with pytest.raises(OddsmithError, match="not the page of an event"):
        load("https://polymarket.com/crypto")


def test_rerun_reproduces_pnl_after_new_data(polymarket, simulated_data, tmp_path):
    server = polymarket(simulated_data)
    server.set_day(80)
    result = run(strategies.get("momentum"), load("polymarket"))
    result.save(tmp_path / "run")
    server.set_day(90)
    assert rerun(tmp_path / "run").pnl == result.pnl != 0


def test_probe_endpoints_reports_failing_endpoint(polymarket, simulated_data):
    server = polymarket(simulated_data)
    server.set_day(60)
    server.outages = {"/books": 0}
    assert [is_healthy for _, is_healthy, _ in probe_endpoints()] == [True, True, True, True, False]


def test_client_enforces_rate_limit(polymarket, simulated_data, monkeypatch):
    polymarket(simulated_data)
    monkeypatch.setattr(client, "MAX_REQUESTS_PER_WINDOW", 3)
    sleep_seconds = []
    monkeypatch.setattr(time, "sleep", sleep_seconds.append)
    with client.Client() as api_client:
        for _ in range(4):
            api_client.fetch_time()
    assert len(sleep_seconds) == 1
    assert sleep_seconds[0] > 5


def test_parsers_read_recorded_responses(shared):
    def read_response(name):
        return json.loads((shared / "polymarket-api" / f"{name}.json").read_text())

    names = (
        "closed_binary_accepting_false",
        "closed_binary_accepting_true",
        "closed_zero_zero_legacy",
        "closed_nonbinary_legacy",
        "protocol_v2",
        "sports_market_money_line",
    )
    event = {
        "id": 1,
        "slug": "e",
        "markets": [read_response(f"gamma_market_{name}") for name in names],
    }
    markets = responses.parse_markets([event])
    assert markets["decided_price"].to_list() == [0, 1, None, None, None, 1]
    assert markets["fee_rate"].to_list() == [0, 0, 0, 0, None, 0.03]
    assert markets["closed_at"][0] == datetime(2026, 3, 19, 23, 20, 15, tzinfo=UTC)
    rows = read_response("v2_trades_rows")
    trades = responses.parse_trades(rows, {row["token_id"]: ("m", 1) for row in rows})
    assert trades.row(0) == ("m", 1, 1788887014, 0.62, 78.55, True)
    resolved = responses.parse_resolutions(read_response("v2_resolutions_rows")).filter(
        "is_resolved"
    )
    assert resolved.select("reported_payout", "oracle_payout").rows() == [(None, 0)]
    book = read_response("clob_book_empty_ask")
    levels = responses.parse_book_levels([book], {book["asset_id"]: "m"})
    assert levels["is_ask"].to_list() == [False, False]


def test_fake_server_conforms_to_openapi_specifications(polymarket, simulated_data, shared):
    server = polymarket(simulated_data)
    server.set_day(80)
    with client.Client() as api_client:
        events = [*api_client.iter_events(), *api_client.iter_events(closed=True)]
        books = api_client.fetch_books([market.tokens[0] for market in server.markets])
    for service, name, records in (("gamma", "Event", events), ("clob", "OrderBookSummary", books)):
        spec = yaml.safe_load((shared / "polymarket-api" / f"{service}-openapi.yaml").read_text())
        schema = {"items": {"$ref": f"#/components/schemas/{name}"}, "minItems": 5, **spec}
        jsonschema.Draft202012Validator(schema).validate(records)


@pytest.mark.parametrize(
    ("market_fields", "resolution_fields", "expected_payout"),
    [
        ({"closed": True, "outcomePrices": '["1", "0"]'}, {"status": "disputed"}, None),
        ({"closed": True, "outcomePrices": '["1", "0"]'}, {"condition_id": "another"}, 1),
        ({"closed": True, "outcomePrices": '["0", "0"]'}, {"status": "resolved", "price": "0"}, 0),
        ({"closed": False}, {"status": "resolved", "payouts": [500_000, 500_000]}, 0.5),
        (None, {"status": "resolved", "payouts": [1_000_000, 0]}, 1),  # No longer listed.
    ],
)
def test_payout_follows_resolution_status(
    polymarket, simulated_data, market_fields, resolution_fields, expected_payout
):
    server = polymarket(simulated_data)
    market = next(market for market in server.markets if len(market.times) > 60)
    url = f"polymarket.com/event/on-{market.event}"
    server.now = market.times[20]
    load(url)
    serialize_market = server.serialize_market
    serialize_resolution = server.serialize_resolution
    server.serialize_market = lambda other: serialize_market(other) | market_fields
    server.serialize_resolution = lambda other: (
        serialize_resolution(other) | (resolution_fields if other is market else {})
    )
    if market_fields is None:
        server.find_events = lambda query: []
    for _ in range(2):
        load(url)
        server.now += 86_400
    data = load(url)
    resolution = data.resolutions.filter(data.markets["market_id"] == market.id)
    assert resolution["payout"].item() == expected_payout
