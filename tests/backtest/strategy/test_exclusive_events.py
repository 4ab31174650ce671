import numpy as np
import polars as pl
import pytest
from scipy.optimize import minimize

from oddsmith import OddsmithError
from oddsmith.backtest import Kelly, ModelStrategy, RunSettings, run
from oddsmith.backtest.strategy.exclusive_events import solve_kelly_fractions
from oddsmith.data_loaders import load
from oddsmith.indicators import compute, event_is_whole, log_odds
from oddsmith.models import Logistic, Outcome
from tests.helpers import NO_COSTS

MODEL = ModelStrategy(
    features=[log_odds()], target=Outcome(), model=Logistic(), sizing=Kelly(), sum_to_one=True
)


def test_sum_to_one_scales_only_complete_events():
    data = load("simulated", markets="candidates", overround=0.1, missing_legs=0.05)
    unscaled = MODEL.with_params(sum_to_one=False).forecast(data).table["fair_price"]
    events = compute([event_is_whole(), pl.col("event_id")], data)
    table = MODEL.forecast(data).table.with_columns(unscaled=unscaled)
    table = table.join(events, on=["market_id", "time"])

    sums = table.filter("event_is_whole").group_by("event_id", "time").agg(pl.sum("fair_price"))
    assert sums.height > 50
    assert np.allclose(sums["fair_price"], 1)
    incomplete = table.filter(~pl.col("event_is_whole"))
    assert incomplete.height > 0
    assert incomplete["fair_price"].equals(incomplete["unscaled"])


def test_sum_to_one_raises_without_exclusive_events(null_data):
    with pytest.raises(OddsmithError, match="markets=candidates"):
        run(MODEL, null_data)


def test_solve_kelly_fractions_matches_closed_form_for_horse_race():
    # Smoczynski and Tomkins (2010): bet probability − price × the fraction that is kept in cash.
    probabilities = np.array([0.4, 0.3])
    prices = np.array([0.3, 0.25])
    cash_fraction = (1 - probabilities.sum()) / (1 - prices.sum())
    expected = probabilities - prices * cash_fraction
    assert solve_kelly_fractions(probabilities, np.ones(2), prices) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(20))
def test_solve_kelly_fractions_matches_general_optimiser(seed):
    rng = np.random.default_rng(seed)
    leg_count = rng.integers(1, 8)
    probabilities = rng.dirichlet(np.ones(leg_count + 1))
    fair_prices = probabilities[:-1]
    sides = rng.choice([-1.0, 1.0], leg_count)
    discounts = rng.uniform(0.85, 1, leg_count)
    entry_prices = np.where(sides > 0, fair_prices, 1 - fair_prices) * discounts
    wins = np.eye(leg_count, leg_count + 1, dtype=bool) ^ (sides < 0)[:, None]

    def compute_loss(fractions):
        wealth = 1 - fractions.sum() + (fractions / entry_prices) @ wins
        return -probabilities @ np.log(wealth.clip(1e-300))

    optimum = minimize(
        compute_loss,
        np.zeros(leg_count),
        bounds=[(0, 1)] * leg_count,
        constraints={"type": "ineq", "fun": lambda fractions: 1 - fractions.sum()},
        tol=1e-12,
    )
    fractions = solve_kelly_fractions(fair_prices, sides, entry_prices)
    assert fractions.min() >= 0
    assert fractions.sum() <= 1 + 1e-12
    assert compute_loss(fractions) <= optimum.fun + 1e-7


def test_kelly_max_stakes_caps_event_total():
    data = load("simulated", markets="candidates", overround=-0.2)
    strategy = MODEL.with_params(sizing=Kelly(1, max_stakes=4))
    requests = strategy.decide(data, NO_COSTS, RunSettings()).to_frame().filter("asked")
    first_requests = requests.join(data.markets, on="market_id").filter(
        pl.col("time") == pl.col("time").min().over("event_id")
    )
    totals = first_requests.group_by("event_id").agg(pl.col("stakes").abs().sum(), pl.len())
    assert totals["stakes"].max() == pytest.approx(4)
    assert totals["len"].max() > 1
