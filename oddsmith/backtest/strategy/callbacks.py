"""Event-driven strategies, written as Python callbacks."""

import keyword
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from pydantic import field_validator

from oddsmith._core.errors import OddsmithError
from oddsmith._core.user_modules import is_built_in
from oddsmith.backtest.strategy.base import Strategy, StrategyInputs, StrategyTraits
from oddsmith.backtest.strategy.event_loop import Bar, EventLoop
from oddsmith.backtest.strategy.model import ModelStrategy
from oddsmith.backtest.strategy.portfolio import Fill, Portfolio, Resolution
from oddsmith.backtest.strategy.positions import Decisions, FunnelStage
from oddsmith.data_loaders import MarketData
from oddsmith.data_loaders.schema import has_price_ranges
from oddsmith.engine.costs import Costs
from oddsmith.engine.engine import Engine
from oddsmith.engine.settings import RunSettings
from oddsmith.indicators import Indicator
from oddsmith.indicators.base import as_indicator
from oddsmith.indicators.evaluation import evaluate_indicators
from oddsmith.models import Forecasts
from oddsmith.results import method

OHLCV_FIELDS = ("open", "high", "low", "close", "volume")
FORECAST_FIELDS = ("forecast", "fair_price")


class CallbackStrategy(Strategy):
    """An event-driven strategy. A subclass declares fields and overrides the `on_` methods.

    At each timestamp, fills are reported first, then resolutions, then bars. Like every `Strategy`,
    it also takes `name`, `origin` and `universe`.

    Attributes:
        forecaster: A model whose `forecast` and `fair_price` become attributes of each bar.

    Examples:
        >>> from oddsmith.backtest import run
        >>> from oddsmith.data_loaders import load
        >>> class BuyCheap(CallbackStrategy):
        ...     def on_bar(self, bar, portfolio):
        ...         if 0.1 < bar.close < 0.3 and not portfolio.position(bar.market_id):
        ...             portfolio.target(bar.market_id, 1)
        >>> run(BuyCheap(), load("simulated", n_markets=20)).fills["decided_price"].max() < 0.3
        True
    """

    kind = "callbacks"

    forecaster: ModelStrategy | None = None

    @field_validator("forecaster")
    @classmethod
    def _validate_forecaster(cls, forecaster: ModelStrategy | None) -> ModelStrategy | None:
        if forecaster is not None and (rules := forecaster.get_universe_rules()):
            raise OddsmithError(
                f"must not have universe rules; got {', '.join(rules)}.",
                "pass the rules to the callback strategy instead.",
            )
        return forecaster

    def indicators(self) -> Mapping[str, pl.Expr]:
        """Declare the indicators that become attributes of each bar.

        Returns:
            Expressions by attribute name: `{"rsi": rsi("7d")}` provides `bar.rsi`.
        """
        return {}

    def on_bar(self, bar: Bar, portfolio: Portfolio) -> None:
        """Handle a bar of one market in the universe.

        Args:
            bar: `market_id`, `time`, `open`, `high`, `low`, `close`, `volume` and the `indicators`.
                A missing number is NaN.
            portfolio: The account, with methods that place orders.
        """

    def on_bars(self, bars: list[Bar], portfolio: Portfolio) -> None:
        """Handle all bars of one timestamp, after `on_bar` has been called for each.

        Args:
            bars: One bar for each market that traded.
            portfolio: The account, with methods that place orders.
        """

    def on_fill(self, fill: Fill, portfolio: Portfolio) -> None:
        """Handle a complete or partial fill of an order.

        Args:
            fill: The trade.
            portfolio: The account, which already includes the fill.
        """

    def on_resolution(self, resolution: Resolution, portfolio: Portfolio) -> None:
        """Handle the settlement of a market, whether or not the account held it.

        Args:
            resolution: The market and its payout.
            portfolio: The account, which already includes the payout.
        """

    def decide(self, data: MarketData, costs: Costs, account: RunSettings) -> Decisions:
        indicators = self._get_indicators()
        self._validate_indicator_names(indicators)
        columns = evaluate_indicators(list(indicators.values()), data)
        bars = data.universe("market", *OHLCV_FIELDS).with_columns(
            column.alias(name) for name, column in zip(indicators, columns, strict=True)
        )
        if self.forecaster is None:
            return _CallbackDecisions(self, data, bars, None)
        forecasts = self.forecaster.forecast(data)
        for name in FORECAST_FIELDS:
            values = np.full(bars.height, np.nan)
            values[forecasts.rows] = forecasts.table[name]
            bars = bars.with_columns(pl.Series(name, values))
        return _CallbackDecisions(self, data, bars, forecasts)

    def expressions(self) -> list[Indicator]:
        model_expressions = self.forecaster.expressions() if self.forecaster else []
        return [*self._get_indicators().values(), *model_expressions]

    def describe(self) -> list[str]:
        model_sentences = self.forecaster.describe_forecasts() if self.forecaster else []
        return [*model_sentences, method.describe_positions("Python callbacks")]

    def compute_bet_inputs(
        self, rows: np.ndarray, data: MarketData, decisions: Decisions
    ) -> pl.DataFrame:
        indicator_inputs = super().compute_bet_inputs(rows, data, decisions)
        if self.forecaster is None:
            return indicator_inputs
        tables = self.forecaster.compute_bet_inputs(rows, data, decisions), indicator_inputs
        combined = pl.concat(table.cast({"feature": pl.String}) for table in tables)
        return combined.unique(["bet", "feature"], keep="first", maintain_order=True)

    def get_traits(self) -> StrategyTraits:
        is_user_defined = not is_built_in(type(self))
        if self.forecaster is None:
            return StrategyTraits(
                parts=(self,),
                runs_python=True,
                has_user_code=is_user_defined,
                may_read_any_column=False,
            )
        traits = self.forecaster.get_traits()
        has_user_code = is_user_defined or traits.has_user_code
        return replace(traits, parts=(self,), runs_python=True, has_user_code=has_user_code)

    def get_inputs(self, run_settings: RunSettings) -> StrategyInputs:
        forecast_inputs = self.forecaster.get_forecast_inputs() if self.forecaster else []
        return StrategyInputs([*self._get_indicators().values(), *forecast_inputs])

    def _build_expressions(self, run_settings: RunSettings) -> dict[str, Indicator]:
        return self._get_indicators()

    def _get_indicators(self) -> dict[str, Indicator]:
        if self._frozen_expressions is not None:
            return self._frozen_expressions
        return {name: as_indicator(value) for name, value in self.indicators().items()}

    def _validate_indicator_names(self, names: Iterable[str]) -> None:
        reserved_names = ["market", "market_id", "time", *OHLCV_FIELDS]
        if self.forecaster:
            reserved_names += FORECAST_FIELDS
        for name in names:
            is_attribute = name.isidentifier() and not keyword.iskeyword(name) and name[0] != "_"
            if name in reserved_names or not is_attribute:
                raise OddsmithError(
                    f"A key of indicators() must be a valid, unused attribute name; got {name!r}.",
                    "choose a Python identifier without a leading underscore, other than "
                    f"{', '.join(reserved_names)}.",
                )


@dataclass(frozen=True, eq=False)
class _CallbackDecisions(Decisions):
    """Decisions that are made during the simulation, because they can depend on its fills."""

    strategy: CallbackStrategy
    data: MarketData
    bars: pl.DataFrame
    forecasts: Forecasts | None

    def submit_orders(self, engine: Engine) -> list[FunnelStage]:
        market_ids = self.data.markets["market_id"].to_list()
        request_count = EventLoop(self.strategy, engine, self.bars, market_ids).run()
        if engine.recorded_fills["maker"].any() and not has_price_ranges(self.data.bars):
            raise OddsmithError(
                f"Resting limit orders need bars with highs and lows, and {self.data.source} has "
                "none. With closes alone, only the losing fills of such an order are simulated.",
                "load bars with highs and lows, or trades; or omit limit to place market orders.",
            )
        return [
            FunnelStage("bars", int(np.ptp(engine.timeline.bar_starts))),
            FunnelStage("requests", request_count, "loosen the conditions in on_bar."),
        ]
