import numpy as np
import polars as pl

from oddsmith.data_loaders import load
from oddsmith.indicators import compute, event_is_whole, event_price_sum


def test_candidates_are_calibrated_and_have_one_winner():
    data = load("simulated", markets="candidates", n_markets=10_000, bounce=0)
    markets = data.markets.hstack(data.resolutions.drop("market"))
    assert (markets.group_by("event_id").agg(pl.sum("payout"))["payout"] == 1).all()
    price_sums = compute([event_price_sum(), event_is_whole()], data).filter("event_is_whole")
    assert np.allclose(price_sums["event_price_sum"], 1, atol=1e-4)

    fifth_bars = data.bars.group_by("market").agg(pl.col("close").head(5).last())
    prices = fifth_bars["close"].to_numpy()
    payouts = markets["payout"].to_numpy()[fifth_bars["market"]]
    for in_band in (prices < 0.1, (prices >= 0.1) & (prices < 0.4), prices >= 0.4):
        standard_error = np.sqrt((prices * (1 - prices))[in_band].sum())
        assert abs((payouts - prices)[in_band].sum()) < 3 * standard_error
