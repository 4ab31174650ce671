"""No kind of strategy or order earns a significant P&L on simulated fair markets."""

import numpy as np
import polars as pl
import pytest

from oddsmith import strategies
from oddsmith.backtest import Blend, Kelly, ModelStrategy, RuleStrategy, RunSettings, run
from oddsmith.backtest.execution import Backtest
from oddsmith.data_loaders import load
from oddsmith.indicators import event_price_sum, first_time, log_odds, momentum
from oddsmith.models import Logistic, Outcome
from tests.helpers import NO_COSTS

pytestmark = pytest.mark.slow


def compute_ledger(strategy, data):
    return Backtest(strategy, data, NO_COSTS, RunSettings()).execute().ledger


def assert_mean_is_not_significant(pnls):
    assert np.mean(pnls) < 2.5 * np.std(pnls, ddof=1) / len(pnls) ** 0.5


@pytest.mark.parametrize("name", ["breakout", "liquidity_provision"])
@pytest.mark.parametrize("market_kind", ["walk", "deadline"])
def test_stops_and_limit_orders_earn_nothing(name, market_kind):
    data = load(n_markets=6_000, markets=market_kind)
    result = run(strategies.get(name), data, costs=NO_COSTS, initial_cash=1e8)
    assert result.fills.height > 500
    assert result.summary["pnl_t"] < 2.5


@pytest.mark.parametrize("data_options", [{}, {"missing_legs": 0.2}], ids=["stale", "missing"])
@pytest.mark.parametrize(
    "strategy",
    [
        RuleStrategy(pl.when(first_time(event_price_sum() < 0.97)).then(100), unit="shares"),
        RuleStrategy(pl.when(event_price_sum() < 1).then(100), unit="shares", all_or_none=True),
        ModelStrategy(
            features=[log_odds()],
            target=Outcome(),
            model=Logistic(alpha=0.01),
            sizing=Kelly(),
            sum_to_one=True,
        ),
    ],
    ids=["each leg", "all or none", "sum to one"],
)
def test_stale_and_missing_legs_earn_nothing(strategy, data_options):
    pnls = []
    for seed in range(16):
        data = load("simulated", markets="candidates", seed=seed, bounce=0.001, **data_options)
        ledger = compute_ledger(strategy, data)
        assert ledger.fills.height > 10
        pnls.append(ledger.get_total("pnl"))
    assert_mean_is_not_significant(pnls)


def test_blend_earns_nothing():
    rule = momentum("1d").sign().fill_null(0)
    blend = Blend([rule, strategies.get("breakout"), strategies.get("buy_longshots")])
    datasets = (load("simulated", n_markets=300, seed=seed, bounce=0) for seed in range(15))
    pnls = [compute_ledger(blend, data).get_total("pnl") for data in datasets]
    assert_mean_is_not_significant(pnls)
