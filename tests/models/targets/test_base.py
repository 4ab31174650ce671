import polars as pl
import pytest

from oddsmith import OddsmithError
from oddsmith.models import PriceChange, Target, forecast
from tests.helpers import build_market_data, make_day, make_market


@pytest.mark.parametrize(
    ("corrupt_labels", "message"),
    [
        (lambda table: table.head(3), "3 labels for 40 bars"),
        (lambda table: table.with_columns(known_at=make_day(2)), "before the time of its bar"),
        (lambda table: table.with_columns(weight=-1), "negative"),
        (lambda table: table.drop("known_at"), "no column 'known_at'"),
    ],
)
def test_labels_raises_on_invalid_user_defined_labels(corrupt_labels, message):
    class InvalidTarget(PriceChange):
        def label(self, data):
            return corrupt_labels(super().label(data))

    with pytest.raises(OddsmithError, match=message):
        InvalidTarget().labels(build_market_data(make_market("z", [0.3] * 40)))


def test_default_benchmark_raises_if_label_is_not_a_change(null_data):
    class FuturePrice(Target):
        def label(self, data):
            return PriceChange().moves(data).select("known_at", label="exit")

        def holding_period(self):
            return "5d"

        def subject(self):
            return "the price"

    with pytest.raises(OddsmithError, match="no benchmark"):
        forecast([pl.col("close")], FuturePrice(), "ols", null_data)
