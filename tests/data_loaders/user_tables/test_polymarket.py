"""Polymarket's export and API formats."""

import json

from pytest import approx

from oddsmith.data_loaders import load
from tests.helpers import make_day


def test_chart_export_loads_each_column_as_market(shared):
    data = load(shared / "user-files/chart-export.csv", winner="Donald Trump")
    assert data.markets["market_id"].to_list() == ["Donald Trump", "Joe Biden", "Kamala Harris"]
    assert data.resolutions["payout"].to_list() == [1, 0, 0]
    assert data.bars.row(0)[1:6] == (make_day(6), *[0.405] * 4)


def test_price_history_tokens_are_paired_by_market_table(tmp_path):
    for token_id, price in {"11": 0.3, "22": 0.68, "33": 0.9}.items():
        response = {"history": [{"t": 1704067260, "p": price}]}
        (tmp_path / f"{token_id}.json").write_text(json.dumps(response))
    assert load(tmp_path).markets["market_id"].to_list() == ["11", "22", "33"]
    (tmp_path / "markets.csv").write_text(
        "market_id,token_id,outcome,winner\nm,22,No,false\nm,11,Yes,true\n"
    )
    data = load(tmp_path)
    assert data.bars["close"].to_list() == [0.31]
    assert data.resolutions["payout"].to_list() == [1]
    assert data.examples["bars", "of no listed market"] == [
        "token 33 at 2024-01-01 00:01 close 0.9"
    ]


def test_bucketed_price_history_is_known_at_bucket_end_and_sets_payout(tmp_path):
    points = [(1_704_067_200, 0.6, 43_200), (1_704_110_400, 0.9, 43_200), (1_704_160_000, 1, 0)]
    fields = "timestamp", "price", "resolution_seconds"
    response = {"data": [dict(zip(fields, point, strict=True)) for point in points]}
    (tmp_path / "7.json").write_text(json.dumps(response))
    data = load(tmp_path, freq="hourly")
    assert data.bars["time"].dt.hour().to_list()[:2] == [12, 0]
    assert data.resolutions["payout"].to_list() == [1]


def test_recorded_trades_keep_their_volume(shared):
    path = shared / "polymarket-api/v2_trades_rows.json"
    trades = json.loads(path.read_text(encoding="utf-8"))
    assert load(path).bars["volume"].sum() == approx(sum(trade["size"] for trade in trades))


def test_recorded_gamma_markets_supply_tokens_and_payouts(shared, tmp_path):
    expected_payouts = {
        "closed_binary_accepting_false": 0,
        "closed_zero_zero_legacy": None,
        "sports_market_money_line": 1,
    }
    for name, expected_payout in expected_payouts.items():
        record_path = shared / f"polymarket-api/gamma_market_{name}.json"
        record = json.loads(record_path.read_text(encoding="utf-8"))
        second_token = json.loads(record["clobTokenIds"])[1]
        history_path = tmp_path / f"{second_token}.json"
        history_path.write_text(json.dumps({"history": [{"t": 1_600_000_000, "p": 0.4}]}))
        data = load(history_path, winners=record_path)
        assert data.markets["market_id"][0] == record["id"]
        assert data.bars["close"][0] == 0.6
        assert data.resolutions["payout"][0] == expected_payout
