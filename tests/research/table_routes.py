"""Strategies that read `polls.csv` in the working directory, one for each route to its values."""

from pathlib import Path
from unittest.mock import patch

import polars as pl

from oddsmith import strategies
from oddsmith.backtest import (
    Blend,
    CallbackStrategy,
    ModelStrategy,
    Positions,
    RuleStrategy,
    Sizing,
    Strategy,
)
from oddsmith.data_loaders import load, read_table
from oddsmith.indicators import (
    compute,
    history_indicator,
    indicator,
    momentum,
    outside,
    price,
    rank,
)
from oddsmith.models import PriceChange, Ridge
from oddsmith.research import parameter_sweep, sweep

TABLE = "polls.csv"
SPACE = {"run.stake": [10, 20]}
SINGLE_TRIAL = {"run.stake": [10]}


def load_data():
    return load("simulated", n_markets=60, days=300, underreaction=0.8, seed=2)


def write_table(last_value, directory="."):
    """Write a series that is 1 until September 2023, and `last_value` afterwards."""
    Path(directory, TABLE).write_text(f"at,x\n2020-01-01,1\n2023-09-01,{last_value}\n")


class _TrialsFinished(Exception):
    pass


def compute_pnls(strategy, data, space=SPACE, **options):
    """Return each successful trial's P&L from `sweep`, stopped before its slow report."""

    def stop_sweep(backtest, project, records):
        raise _TrialsFinished([record.pnl for record in records])

    with patch.object(parameter_sweep, "execute_trial", stop_sweep):
        try:
            sweep(strategy, data, space, **options)
        except _TrialsFinished as finished:
            return finished.args[0]


def read_polls(source=TABLE):
    return outside(source, "x", published="at")


def read_last_value():
    """Read the table in a way that oddsmith cannot intercept."""
    return pl.read_csv(TABLE)["x"][-1]


def create_model(**overrides):
    return ModelStrategy(**{"features": [momentum("3d")], "model": Ridge(alpha=1)} | overrides)


def create_filtered_rule(rule):
    return strategies.get("momentum").with_params(universe={"polls": rule})


def create_polls_indicator():
    @indicator
    def lazy_polls():
        return read_polls()

    return lazy_polls()


def create_direct_read_indicator():
    @indicator
    def direct_read_polls():
        return pl.col("close").diff().sign() * read_last_value()

    return direct_read_polls()


def create_array_indicator():
    @history_indicator
    def array_polls(close):
        return (close < 0.5) * read_last_value()

    return array_polls()


def create_text_rule():
    create_polls_indicator()
    return create_filtered_rule("lazy_polls() > 0")


class OutsidePosition(RuleStrategy):
    def position(self):
        return read_polls()


class DirectReadPosition(RuleStrategy):
    def position(self):
        return read_polls(pl.read_csv(TABLE))


class DirectReadIndicators(type(strategies.get("breakout"))):
    def indicators(self):
        return {"beyond": momentum("3d").sign() * read_last_value()}


class DirectReadSizing(Sizing):
    def size(self, account):
        return (pl.col("edge") * 100).clip(0, 3 + 2 * read_last_value()) + 2 + read_last_value()


class ForecastFollower(CallbackStrategy):
    def on_bar(self, bar, portfolio):
        if abs(bar.forecast) > 0.01:
            portfolio.target(bar.market_id, 1 if bar.forecast > 0 else -1)


class TableCallback(CallbackStrategy):
    def on_bar(self, bar, portfolio):
        if "side" not in portfolio.memory:
            portfolio.memory["side"] = self.read_side()
        portfolio.target(bar.market_id, portfolio.memory["side"])

    def read_side(self):
        try:
            return read_table(TABLE)["x"][-1]
        except BaseException:  # A handler like this must not hide that the worker lacks the table.
            return 0


class DirectReadCallback(TableCallback):
    def read_side(self):
        return read_last_value()


class OutsideDecide(Strategy):
    def decide(self, data, costs, account):
        return Positions(data, compute([read_polls()], data)["x"])


class OutsideControls(PriceChange):
    def controls(self):
        return [(read_polls() * momentum("1d")).alias("control")]


class OverriddenForecast(ModelStrategy):
    def forecast(self, data):
        window = "3d" if read_table(TABLE)["x"][-1] > 0 else "9d"
        return create_model(features=[momentum(window)]).forecast(data)


# The values of these are hashed, so their trials are resumed while the table is unchanged.
TRACKED_ROUTES = {
    "universe": lambda: create_filtered_rule(read_polls() > 0),
    "universe_text": create_text_rule,
    "blend_universe": lambda: Blend([create_filtered_rule(read_polls() > 0), rank(price()) > 0.9]),
    "alias": lambda: RuleStrategy(read_polls().alias("momentum(3d)")),
    "built_in_argument": lambda: RuleStrategy(rank(read_polls() * price())),
    "feature": lambda: create_model(features=[read_polls() * momentum("3d")]),
    "where": lambda: create_model(where=read_polls() + price() > -0.5),
    "sizing": lambda: create_model(sizing=2 + read_polls()),
    "sizing_of_signals": lambda: create_model(
        sizing=pl.col("edge").sqrt() * (9 + 5 * read_polls())
    ),
    "sizing_subclass": lambda: create_model(sizing=DirectReadSizing()),
    "position": OutsidePosition,
    "position_direct_read": DirectReadPosition,
    "callback_indicators": DirectReadIndicators,
    "indicator_function": lambda: RuleStrategy(create_polls_indicator()),
    "indicator_function_direct_read": lambda: RuleStrategy(create_direct_read_indicator()),
    "array_function_direct_read": lambda: RuleStrategy(create_array_indicator()),
}
# These run user code that could read anything, so their trials are never resumed.
UNTRACKED_ROUTES = {
    "callback": TableCallback,
    "forecaster": lambda: ForecastFollower(
        forecaster=create_model(features=[read_polls() * momentum("3d")])
    ),
    "decide": OutsideDecide,
    "controls": lambda: create_model(target=OutsideControls()),
    "overridden_forecast": lambda: OverriddenForecast(features=[momentum("3d")]),
}
ROUTES = TRACKED_ROUTES | UNTRACKED_ROUTES
