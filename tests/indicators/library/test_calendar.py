from oddsmith.indicators import compute, day_of_month, hour_of_day, is_weekend, month, weekday
from tests.helpers import build_market_data, make_market
from tests.indicators.helpers import compute_list


def test_calendar_indicators_use_trading_time_instead_of_bar_end():
    data = build_market_data(make_market("a", [0.4] * 31))  # January 2024 begins on a Monday.
    table = compute([weekday(), is_weekend(), day_of_month(), month()], data)
    assert table.drop("market_id", "time")[[0, 4, 5, 30]].rows() == [
        (1, False, 1, 1),
        (5, False, 5, 1),
        (6, True, 6, 1),
        (3, False, 31, 1),
    ]
    hourly_data = build_market_data(make_market("a", [0.4]), freq="hourly")
    assert compute_list(hour_of_day(), hourly_data) == [6]
