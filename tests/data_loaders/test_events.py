import polars as pl
import pytest

from oddsmith import OddsmithError
from oddsmith.data_loaders import Simulation, load
from oddsmith.indicators import compute, event_is_whole, event_price_sum, has_one_winner
from tests.helpers import build_market_data, make_day, make_liquid_market, write_quant_bench

LEGS = [
    make_liquid_market("a", [0.5, 0.5, 0.6, 0.7]),
    make_liquid_market("b", [0.3, None, 0.3, 0.3]),
]


def make_event_table(*ids, **columns):
    return pl.DataFrame({"market_id": ids, "event_id": "e", "one_winner": True, **columns})


def compute_is_whole_for_a(data):
    return compute([event_is_whole()], data).filter(market_id="a")["event_is_whole"].to_list()


def test_event_is_whole_requires_a_bar_in_every_leg():
    data = build_market_data(*LEGS, event_table=make_event_table("a", "b"))
    assert compute_is_whole_for_a(data) == [True, False, True, True]
    assert data.events.rows() == [("e", True, 2, 2, True)]
    values = compute([event_price_sum(), has_one_winner()], data).filter(market_id="a")
    assert values["event_price_sum"].to_list() == [0.8, 0.8, 0.9, 1.0]
    assert values["has_one_winner"].all()


@pytest.mark.parametrize(
    "options",
    [
        {"event_table": make_event_table("a", "b", "absent")},
        {"event_table": make_event_table("a", "b", n_legs=3)},
        {"event_table": make_event_table("a", "b"), "exclude_ids": "b"},
    ],
)
def test_event_is_whole_is_false_with_missing_leg(options):
    data = build_market_data(*LEGS, **options)
    assert not any(compute_is_whole_for_a(data))
    assert not data.events["complete"].any()


def test_event_is_whole_counts_leg_from_listing_to_settlement():
    late_leg = make_liquid_market("c", [None, None, None, 0.1], created_at=make_day(2.5))
    settled_leg = make_liquid_market("d", [0.2], payout=0.0, resolves=1.5)
    listings = make_event_table("a", "c", "d", created_at=[make_day(0), make_day(2.5), make_day(0)])
    data = build_market_data(
        make_liquid_market("a", [0.5] * 4), late_leg, settled_leg, event_table=listings
    )
    assert compute_is_whole_for_a(data) == [True, False, False, True]


@pytest.mark.parametrize(
    "columns", [{}, {"n_legs": 2}, {"created_at": [make_day(0), make_day(2.5)]}]
)
def test_event_is_whole_does_not_leak_future_legs(columns):
    first_leg = make_liquid_market("a", [0.5] * 4)
    late_leg = make_liquid_market("c", [None, None, None, 0.1], created_at=make_day(2.5))
    events = make_event_table("a", "c", **columns)
    with_late_leg = build_market_data(first_leg, late_leg, event_table=events)
    without_late_leg = build_market_data(first_leg, event_table=events)
    assert compute_is_whole_for_a(with_late_leg)[:3] == compute_is_whole_for_a(without_late_leg)[:3]


def test_event_table_reads_csv_and_reports_matched_fraction(tmp_path):
    file = tmp_path / "events.csv"
    file.write_text("Market ID;Event ID;One Winner;resolved_at\na;007;YES;2024-01-09\nz;007;yes;\n")
    data = build_market_data(
        make_liquid_market("a", [0.5, 0.6]), make_liquid_market("b", [0.3, 0.4]), event_table=file
    )
    assert data.markets["event_id"].to_list() == ["007", None]
    assert "1 of 2 markets (50%)" in data.explain()


@pytest.mark.parametrize(
    ("events", "message"),
    [
        (make_event_table("x"), "no market of"),
        (make_event_table("a", "a").with_columns(event_id=pl.Series(["e", "f"])), "differ"),
        (
            make_event_table("a", "b").with_columns(one_winner=pl.Series([True, False])),
            "contradict",
        ),
        (make_event_table("a").with_columns(one_winner=pl.lit("maybe")), "true or false"),
        (make_event_table("a").rename({"one_winner": "neg_risk"}), "one_winner"),
        ("absent.csv", "no file"),
    ],
)
def test_event_table_rejects_invalid_input(events, message):
    with pytest.raises(OddsmithError, match=message):
        build_market_data(*LEGS, event_table=events)


def test_event_table_rejects_multiple_winners():
    winners = [make_liquid_market(name, [0.5, 0.9], payout=1.0) for name in "ab"]
    with pytest.raises(OddsmithError, match="more than one winner"):
        build_market_data(*winners, event_table=make_event_table("a", "b"))


def test_event_price_sum_raises_without_events():
    with pytest.raises(OddsmithError, match=r"needs events.*\n.*data\.event_table=FILE"):
        compute([event_price_sum()], build_market_data(*LEGS))


def test_event_table_reads_polymarket_users_directory(tmp_path):
    markets, bars = Simulation(n_markets=600, markets="candidates").tables()
    markets_without_events = markets.drop("event_id", "one_winner", "n_legs", "resolved_at")
    write_quant_bench(tmp_path / "bench", markets_without_events, bars)
    users_directory = tmp_path / "users"
    matched_markets = markets.head(450).rename({"id": "market_id"})
    users_directory.mkdir()
    closed_at = pl.col("resolved_at")
    matched_markets.select(
        "market_id", "event_id", close_time=closed_at, expiration_time=closed_at.dt.offset_by("1d")
    ).write_parquet(users_directory / "markets.parquet")
    first_outcome_won = pl.col("outcome_prices").str.starts_with('["1"')
    pl.concat(
        matched_markets.select(
            "market_id",
            prediction_id=pl.col("market_id") + suffix,
            outcome_idx=index,
            winner=first_outcome_won ^ bool(index),
        )
        for index, suffix in enumerate("yn")
    ).write_parquet(users_directory / "predictions.parquet")

    def load_with_flag(exclusive):
        flags = matched_markets.select(pl.col("event_id").unique(), mutually_exclusive=exclusive)
        flags.write_parquet(users_directory / "events.parquet")
        return load(tmp_path / "bench", event_table=users_directory)

    data = load_with_flag(True)
    assert "450 of 600 markets (75%), and a resolution time for 450" in data.explain()
    assert data.resolutions["settles_at"].head(450).equals(matched_markets["resolved_at"])
    assert data.events["one_winner"].sum() == 90
    assert not load_with_flag(False).events["one_winner"].any()  # The edit invalidates the cache.
