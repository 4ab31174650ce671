import polars as pl
import pytest
from pytest import approx

from oddsmith.data_loaders import load
from oddsmith.models import Direction, Outcome, PriceChange
from tests.helpers import build_market_data, make_day, make_market

# Extends the data to day 40, so that labels can become known after another market's last bar.
LONG_MARKET = make_market("z", [0.3] * 40)


def compute_labels(target, market):
    """Return the `label` and `known_at` of each bar of `market`."""
    bars, _ = market
    table = target.labels(build_market_data(market, LONG_MARKET))
    return table.head(len(bars)).select("label", "known_at").rows()


def test_price_change_runs_from_next_close_to_horizon_or_payout():
    market = make_market("a", [0.1, 0.2, 0.4, 0.7], payout=1)
    assert compute_labels(PriceChange("2d"), market) == [
        (approx(0.5), make_day(4)),
        (approx(0.6), make_day(5)),
        (approx(0.3), make_day(6)),  # Settled on day 5, but known only at entry + horizon.
        (None, None),
    ]


def test_price_change_exits_at_first_traded_close():
    sparse_market = make_market("a", [0.1, 0.2, 0.25, None, None, 0.6])
    from_fill = compute_labels(PriceChange("2d"), sparse_market)
    assert from_fill[0] == (approx(0.4), make_day(6))
    assert from_fill[2:] == [(None, None)] * 2
    from_close = compute_labels(PriceChange("2d", start="close"), sparse_market)
    assert from_close[0] == (approx(0.15), make_day(3))


def test_find_first_bar_after_stays_within_market():
    data = build_market_data(
        make_market("a", [0.4, None, None, 0.4, 0.4]), make_market("b", [0.4] * 3)
    )
    assert data.find_first_bar_after("2d").tolist() == [1, -1, -1, 5, -1, -1]


def test_price_change_has_zero_mean_in_fair_deadline_markets():
    data = load(n_markets=30_000, markets="deadline")
    table = data.universe("market").hstack(PriceChange("5d").labels(data))
    market_sums = table.group_by("market").agg(pl.col("label").sum())["label"]
    t_statistic = market_sums.mean() / market_sums.std() * len(market_sums) ** 0.5
    assert abs(t_statistic) < 3


def test_direction_is_one_only_for_price_rise():
    market = make_market("a", [0.3, 0.3, 0.4, 0.4, 0.2])
    labels = [label for label, _ in compute_labels(Direction("1d"), market)]
    assert labels == [1, 0, 0, None, None]


@pytest.mark.parametrize(("end_day", "known_day"), [(30, 30), (1, 3), (None, 3), (99, None)])
def test_outcome_is_known_at_later_of_settlement_and_scheduled_end(end_day, known_day):
    market = make_market("a", [0.3, 0.4], payout=0.5, scheduled_end=end_day and make_day(end_day))
    expected = (0.5, make_day(known_day)) if known_day else (None, None)
    assert compute_labels(Outcome(), market) == [expected] * 2


def test_outcome_weight_depends_on_scheduled_length_not_lifetime():
    data = build_market_data(
        make_market("a", [0.3] * 2, payout=1, scheduled_end=make_day(60)),
        make_market("b", [0.3] * 50, payout=1, scheduled_end=make_day(60)),
    )
    assert set(Outcome().labels(data)["weight"]) == {0.5}
