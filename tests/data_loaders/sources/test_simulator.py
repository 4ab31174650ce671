import polars as pl
import pytest
from polars.testing import assert_frame_equal

from oddsmith.data_loaders import load


def test_simulation_is_determined_by_seed():
    bars = load(n_markets=20, seed=1).bars
    assert_frame_equal(bars, load(n_markets=20, seed=1).bars)
    assert not bars.equals(load(n_markets=20, seed=2).bars)


def compute_favourite_t_statistic(data):
    """Return the t statistic of the favourite's payout minus its first price."""
    first_close = data.bars.group_by("market", maintain_order=True).first()["close"]
    gains = (data.resolutions["payout"] - first_close) * (first_close - 0.5).sign()
    return gains.mean() / gains.std() * len(gains) ** 0.5


@pytest.mark.parametrize("kind", ["walk", "deadline"])
def test_prices_are_calibrated_unless_bias_is_injected(kind):
    assert abs(compute_favourite_t_statistic(load(n_markets=8000, markets=kind))) < 3
    assert compute_favourite_t_statistic(load(n_markets=8000, markets=kind, longshot_bias=0.4)) > 5


def test_deadline_markets_close_early_only_on_yes():
    data = load(markets="deadline")
    early_resolutions = data.resolutions.filter(
        pl.col("settles_at") < data.markets["scheduled_end"]
    )
    assert early_resolutions.height > 100
    assert set(early_resolutions["payout"]) == {1}
