import pytest

from oddsmith import OddsmithError, strategies
from oddsmith.backtest import run
from oddsmith.data_loaders import Simulation, from_frames, load
from tests.helpers import build_market_data, load_complete_frames, make_day, make_market, to_frames


def make_listed_market(name, category, question, days):
    end = None if days is None else make_day(days)
    metadata = {"category": category, "question": question, "scheduled_end": end}
    return make_market(name, [0.4, 0.6], created_at=make_day(0), **metadata)


MARKETS = [
    make_listed_market("1", "Crypto", "Bitcoin up or down?", 1),
    make_listed_market("2", "crypto", "Will Bitcoin reach $100k?", 90),
    make_listed_market("3", "sports", "Lakers vs. Celtics", 1),
    make_listed_market("4", "politics", "Will the trumpet sound?", 30),
    make_listed_market("5", None, None, None),
    make_listed_market("6", "politics", "Will TRUMP  win?", 300),
]


@pytest.mark.parametrize(
    ("options", "expected_ids", "reason"),
    [
        ({"exclude_categories": ["CRYPTO"]}, "3456", "an excluded category"),
        ({"words": "trump win, $100k"}, "26", "none of the words"),
        ({"words": "trump"}, "6", "none of the words"),
        ({"exclude_words": ["vs."]}, "12456", "an excluded word"),
        ({"pattern": "^will .*\\d"}, "2", "not the pattern"),
        ({"exclude_pattern": "up or down|vs"}, "2456", "the excluded pattern"),
        ({"min_length": "30d"}, "246", "not scheduled for 30d or more"),
        ({"max_length": "1d"}, "13", "not scheduled for 1d or less"),
        ({"ids": 4}, "4", "another id"),
        ({"exclude_ids": "1,2"}, "3456", "an excluded id"),
        (
            {"exclude": {"short": {"categories": "crypto", "max_length": "2d"}}},
            "23456",
            "are short",
        ),
        ({"exclude.x.categories": "crypto", "exclude.x.min_length": "2d"}, "13456", "are x"),
    ],
)
def test_filter_selects_markets_and_counts_exclusions(options, expected_ids, reason):
    data = build_market_data(*MARKETS, **options)
    assert "".join(data.markets["market_id"]) == expected_ids
    assert ("markets", reason, 6 - len(expected_ids)) in data.exclusions.rows()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exclude_categories": "krypto"}, "no market in category 'krypto'"),
        ({"exclude_ids": "7"}, "no usable market with the id '7'"),
        ({"pattern": "("}, "not a regular expression"),
        ({"words": "a,"}, "empty"),
        ({"min_length": "9d", "max_length": "2d"}, "swap"),
        ({"exclude": "crypto"}, "exclude_categories"),
        ({"exclude": {"x": {"category": "crypto"}}}, "categories"),
        ({"words": "nothing"}, "none of the words: 6"),
    ],
)
def test_filter_rejects_invalid_options(options, message):
    with pytest.raises(OddsmithError, match=message):
        build_market_data(*MARKETS, **options)


def test_length_filter_on_closing_times_is_flagged_as_leakage():
    true_end_data = load(Simulation(n_markets=3000, markets="deadline"), max_length="15d")
    assert not true_end_data.filtered_by_suspect_end_dates
    bars, markets = to_frames(load(Simulation(n_markets=3000, markets="deadline")))
    leaky_markets = markets.with_columns(scheduled_end=markets["resolved_at"])
    assert not load_complete_frames(bars, leaky_markets).filtered_by_suspect_end_dates

    leaky_data = from_frames(bars, leaky_markets, selection="complete", max_length="10d")
    result = run(strategies.get("buy_longshots").with_params(high=0.45), leaky_data)
    assert result.summary["pnl_p"] < 0.01
    assert not result.edge_found
    assert "scheduled ends" in result.summary["verdict"]
