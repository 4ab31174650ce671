import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LinearRegression

from oddsmith import OddsmithError, strategies
from oddsmith.backtest import (
    CallbackStrategy,
    ModelStrategy,
    RuleStrategy,
    RunSettings,
    plot_equity,
    run,
)
from oddsmith.backtest.execution import Backtest
from oddsmith.backtest.result import open_run
from oddsmith.data_loaders import load
from oddsmith.engine import vectorbt_export
from oddsmith.indicators import compute, momentum, rank, sma_gap
from oddsmith.models import PriceChange, dataset
from tests.helpers import (
    NO_COSTS,
    build_market_data,
    make_day,
    make_liquid_market,
    make_scripted_rule,
    run_scripted_rule,
)

FEATURES = [sma_gap("7d"), momentum("1d").fill_null(0).alias("move")]


@pytest.fixture(scope="module")
def model_result(effect_data):
    return run(ModelStrategy(features=FEATURES, model="ols"), effect_data)


def test_explain_contributions_equal_coefficient_times_centred_value(model_result, effect_data):
    market_id = model_result.bets["market_id"][100]
    explanation = model_result.explain(market_id)
    bet = explanation.bets.row(0, named=True)
    refit_time = model_result.forecasts.refits.filter(pl.col("time") <= bet["decided_at"])[
        "time"
    ].max()
    table = dataset(FEATURES, PriceChange(), effect_data)
    names = ["sma_gap(7d)", "move"]
    training_rows = table.filter(pl.col("known_at") <= refit_time)
    feature_values = table.filter(market_id=market_id, time=bet["decided_at"])[names].to_numpy()[0]
    regression = LinearRegression().fit(training_rows[names].to_numpy(), training_rows["label"])

    first_bet_features = explanation.features.filter(bet=1).sort("feature", descending=True)
    assert first_bet_features["value"].to_list() == pytest.approx(feature_values)
    expected = regression.coef_ * (feature_values - training_rows[names].to_numpy().mean(axis=0))
    assert first_bet_features["contribution"].to_list() == pytest.approx(expected)
    assert bet["forecast"] == pytest.approx(expected.sum() + training_rows["label"].mean())
    assert bet["edge"] == pytest.approx(abs(bet["forecast"]))


def test_saved_run_explains_and_plots_traded_markets(model_result, tmp_path):
    model_result.save(tmp_path)
    saved_result = open_run(tmp_path)
    market_id = model_result.markets.sort(pl.col("pnl").abs())["market_id"][0]
    assert saved_result.markets.height > 400
    assert str(saved_result.explain(market_id)) == str(model_result.explain(market_id))
    assert {"price", "fair price"} < set(saved_result.plot(market_id).data["kind"])
    assert saved_result.plot(market_id).render(".svg").startswith(b"<svg")
    assert set(saved_result.bets["left_by"]) == {"signal", "horizon", "settlement"}
    final_points = plot_equity([saved_result, model_result]).data.group_by("run").last()
    assert final_points["pnl"].to_list() == pytest.approx([saved_result.pnl] * 2)
    with pytest.raises(OddsmithError, match="was not traded"):
        saved_result.explain("unknown")


@pytest.mark.parametrize("indicator", [momentum("3d"), rank(momentum("3d"))])
def test_bet_inputs_equal_indicator_values_at_decision(null_data, indicator):
    result = run(indicator > 0.1, null_data)
    values = compute([indicator], null_data).rename({"time": "decided_at"})
    expected = result.bets.join(values, on=["market_id", "decided_at"], maintain_order="left")
    assert result.bet_inputs["value"].to_list() == expected[indicator.name].to_list()


class TrailingStopBuyer(CallbackStrategy):
    side: float = 1

    def on_bar(self, bar, portfolio):
        if bar.time == make_day(1):
            portfolio.target("a", self.side, trailing_stop=0.1)


@pytest.mark.parametrize("side", [1, -1])
def test_trailing_stop_follows_best_price(side):
    closes = [0.5 + side * (close - 0.5) for close in (0.5, 0.5, 0.7, 0.61, 0.6, 0.55, 0.9)]
    bets = run(
        TrailingStopBuyer(side=side),
        build_market_data(make_liquid_market("a", closes)),
        costs=NO_COSTS,
    ).bets
    assert bets.select("left_at", "left_by").row(0) == (make_day(6), "trailing stop")
    assert bets["pnl"][0] == pytest.approx(10)


@pytest.mark.parametrize(
    ("option", "closes"),
    [("stop_loss", [0.4, 0.4]), ("take_profit", [0.6, 0.6]), ("trailing_stop", [0.4, 0.4])],
)
def test_stopped_rule_reenters_only_after_signal_resets(option, closes):
    data = build_market_data(make_liquid_market("a", [0.5, 0.5, *closes, 0.5, 0.5, 0.5, 0.5]))
    bets = run_scripted_rule(data, options={option: 0.1}, a=[1, 1, 1, 1, 1, 0, 1]).bets
    assert bets["entered_at"].to_list() == [make_day(2), make_day(8)]
    assert bets["left_by"].to_list() == [option.replace("_", " "), "still open"]


@pytest.mark.slow
def test_trailing_stop_has_no_edge_under_null():
    datasets = (load("simulated", n_markets=300, seed=seed, bounce=0) for seed in range(15))
    rule = RuleStrategy(momentum("3d").sign())
    run_settings = RunSettings(trailing_stop=0.05)
    pnls = [
        Backtest(rule, data, NO_COSTS, run_settings).execute().ledger.get_total("pnl")
        for data in datasets
    ]
    assert np.mean(pnls) < 2.5 * np.std(pnls, ddof=1) / len(pnls) ** 0.5


def test_pnl_by_and_annual_return_match_hand_calculation():
    closes = [0.5] * 365 + [0.6] * 365
    data = build_market_data(make_liquid_market("a", closes), make_liquid_market("b", closes))
    result = run(make_scripted_rule(a=[10], b=[-5]), data, costs=NO_COSTS, initial_cash=10_000)
    assert result.pnl_by("side")["pnl"].to_list() == pytest.approx([200, -100])
    assert result.pnl_by("year")["pnl"].to_list() == pytest.approx([100, 0])
    assert result.summary["annual_return"] == pytest.approx(1.01**0.5 - 1)


@pytest.mark.parametrize("name", ["momentum", "always_no"])
def test_to_vectorbt_with_packed_columns_matches_result(null_data, monkeypatch, name):
    result = run(strategies.get(name), null_data.until(null_data.bars["time"].median()))
    per_market_portfolio = result.to_vectorbt()
    monkeypatch.setattr(vectorbt_export, "MAX_CELLS_BY_MARKET", 0)
    packed_portfolio = result.to_vectorbt()
    assert packed_portfolio.close.shape[1] < per_market_portfolio.close.shape[1] / 2
    assert np.allclose(packed_portfolio.value(), result.daily["equity"][1:])
    assert packed_portfolio.total_profit() == pytest.approx(result.pnl)
    assert packed_portfolio.sharpe_ratio() == pytest.approx(result.summary["sharpe"])
    assert packed_portfolio.max_drawdown() == pytest.approx(result.summary["max_drawdown"])
    assert np.allclose(
        *(
            np.sort(portfolio.trades.pnl.values)
            for portfolio in (packed_portfolio, per_market_portfolio)
        )
    )
