"""Model strategies, which trade a forecast whenever its gross edge exceeds the costs."""

from collections.abc import Hashable
from functools import partial
from typing import Annotated, Self

import numpy as np
import polars as pl
from pydantic import BeforeValidator, Field, model_validator

from oddsmith import models
from oddsmith._core.errors import OddsmithError, summarize_error
from oddsmith._core.overrides import parse_list
from oddsmith._core.user_modules import is_built_in
from oddsmith.backtest.strategy.base import Strategy, StrategyInputs, StrategyTraits
from oddsmith.backtest.strategy.exclusive_events import normalize_fair_prices, with_kelly_fractions
from oddsmith.backtest.strategy.positions import Decisions, FunnelStage, Positions
from oddsmith.backtest.strategy.sizing import AnySizing, Flat
from oddsmith.data_loaders import MarketData
from oddsmith.data_loaders.events import require_events
from oddsmith.engine.costs import Costs
from oddsmith.engine.settings import RunSettings
from oddsmith.indicators import Indicator
from oddsmith.indicators.base import as_indicator
from oddsmith.indicators.evaluation import cast_to_float, evaluate_at_rows
from oddsmith.indicators.parser import Feature
from oddsmith.indicators.signals import evaluate_at_signals
from oddsmith.models import Forecasts, PriceChange, WalkForward
from oddsmith.models.estimators.registry import Estimator, get_estimator_kind
from oddsmith.models.targets.base import AnyTarget
from oddsmith.results import method
from oddsmith.results.bets import create_inputs_table
from oddsmith.venues.pricing import compute_taker_fee, to_outcome_price

_PRICE = pl.col("price")
_FAIR_PRICE = pl.col("fair_price")
_COST = pl.col("cost")
_GROSS_EDGE = (_FAIR_PRICE - _PRICE).abs()
# The price of the outcome that the forecast favours.
_SIDE_PRICE = to_outcome_price((_FAIR_PRICE < _PRICE).cast(pl.UInt8), _PRICE)
# The columns that a sizing can read from the signals, and not from the bars.
_SIGNAL_COLUMNS = frozenset(
    "forecast price fair_price row cost side entry edge kelly event_kelly".split()
)


class ModelStrategy(Strategy):
    """A strategy that refits `model` walk-forward, and bets where the edge after costs is positive.

    A bet is exited after the target's horizon, unless a new signal on the same side renews it. With
    the target `Outcome`, it is held to settlement. Like every `Strategy`, this class also takes
    `name`, `origin` and `universe`.

    Attributes:
        features: The indicators that the model uses as features.
        target: What to forecast: `PriceChange`, `Direction`, `Outcome` or a user-defined `Target`.
        model: A built-in estimator, the name of its kind, or any scikit-learn estimator.
        walk_forward: The refit schedule and the training window.
        sizing: A `Sizing`, the name of its kind, or an expression for the stakes.
        where: A condition. Only bars on which it is true are used for training and entries.
        min_price: The minimum price for an entry.
        max_price: The maximum price for an entry.
        sum_to_one: Whether to scale the fair prices of an event with one winner so that they sum
            to 1. This applies at the times when every leg has a bar and a forecast.

    Examples:
        >>> from oddsmith.backtest import run
        >>> from oddsmith.data_loaders import load
        >>> from oddsmith.indicators import sma_gap
        >>> from oddsmith.models import PriceChange
        >>> strategy = ModelStrategy(features=[sma_gap("10d")], target=PriceChange("5d"), model="ridge")
        >>> run(strategy, load("simulated", underreaction=0.6)).forecasts.r2_os > 0
        True
    """

    kind = "model"

    features: Annotated[tuple[Feature, ...], BeforeValidator(parse_list)] = Field(min_length=1)
    target: AnyTarget = PriceChange()
    model: Estimator = Field(default="elastic_net", validate_default=True)
    sizing: AnySizing = Flat()
    walk_forward: WalkForward = WalkForward()
    where: Feature | None = None
    min_price: float = Field(default=0.03, ge=0, le=1)
    max_price: float = Field(default=0.97, ge=0, le=1)
    sum_to_one: bool = False

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        # Imported lazily, because it imports scikit-learn, which a rule does not need.
        from oddsmith.models.walk_forward.study import validate_model_for_target

        validate_model_for_target(self.model, self.target)
        self.sizing.check_target(self.target)
        if self.min_price >= self.max_price:
            raise OddsmithError(
                "min_price must be less than max_price; "
                f"got min_price={self.min_price}, max_price={self.max_price}.",
                "lower min_price, or raise max_price.",
            )
        return self

    def decide(self, data: MarketData, costs: Costs, account: RunSettings) -> Positions:
        forecasts = self.forecast(data)
        table = self._add_costs(forecasts, data, costs)
        in_band = table.filter(_PRICE.is_between(self.min_price, self.max_price))
        candidates = in_band.filter(_GROSS_EDGE > _COST + 1e-9)
        signals = self._size_signals(candidates, data, account)
        funnel = [
            FunnelStage("forecasts", table.height),
            FunnelStage("in the price band", in_band.height, "lower min_price or raise max_price."),
            FunnelStage(
                "beat the costs",
                candidates.height,
                "the model's fair prices stay close to the market prices. To see what it would trade, "
                "pass --set costs.half_spread=0, or set a smaller penalty with model.alpha.",
            ),
            FunnelStage("signals", signals.height, f"loosen the sizing ({self.sizing.kind})."),
        ]
        return Positions(
            data,
            _build_requests(signals, self.target.holding_period(), data),
            flat_reason="horizon",
            funnel=funnel,
            forecasts=forecasts,
            trade_cost=in_band.select(_COST.mean()).item(),
        )

    def forecast(self, data: MarketData) -> Forecasts:
        """Return the walk-forward forecasts for `data`, without trading them."""
        compute_forecasts = partial(
            models.forecast,
            self.features,
            self.target,
            self.model,
            data,
            walk_forward=self.walk_forward,
            where=self.where,
        )
        if self.sum_to_one:
            require_events(data, "sum_to_one", one_winner=True)
        forecasts = data.get_or_compute(self._compute_forecast_key(), compute_forecasts)
        return normalize_fair_prices(forecasts, data) if self.sum_to_one else forecasts

    def expressions(self) -> list[Indicator]:
        conditions = [] if self.where is None else [self.where]
        return [as_indicator(expression) for expression in (*self.features, *conditions)]

    def describe(self) -> list[str]:
        sentences = method.describe_bets(
            self.min_price, self.max_price, self.sizing.kind, self.target.describe()
        )
        if self.sum_to_one:
            sentences.append(
                "In an event with one winner, the fair prices are first scaled to sum to 1."
            )
        return [*self.describe_forecasts(), *sentences]

    def describe_forecasts(self) -> list[str]:
        """Describe the model and its refit schedule, for the Method section of a report."""
        model_kind = get_estimator_kind(self.model)
        return method.describe_model(model_kind, self.target.describe(), self.walk_forward)

    def get_traits(self) -> StrategyTraits:
        overrides_decide = not is_built_in(type(self).decide)
        return StrategyTraits(
            parts=(self,),
            has_user_code=overrides_decide or not is_built_in(type(self.target)),
            may_read_any_column=overrides_decide,
            forecast_key=self._compute_forecast_key(),
        )

    def get_inputs(self, run_settings: RunSettings) -> StrategyInputs:
        size = self._get_size(run_settings)
        if size.needs - {"time"} and size.needs.isdisjoint(_SIGNAL_COLUMNS):
            return StrategyInputs([*self.get_forecast_inputs(), size])
        return StrategyInputs(self.get_forecast_inputs(), signal_formulas=[size])

    def get_forecast_inputs(self) -> list[Indicator]:
        """Return the features, the target's controls and `where`."""
        conditions = [] if self.where is None else [self.where]
        return list(map(as_indicator, (*self.features, *self.target.controls(), *conditions)))

    def compute_bet_inputs(
        self, rows: np.ndarray, data: MarketData, decisions: Decisions
    ) -> pl.DataFrame:
        from oddsmith.models.walk_forward.study import compute_model_offset

        fits = None if decisions.forecasts is None else decisions.forecasts.fits
        if fits is None:
            return super().compute_bet_inputs(rows, data, decisions)
        indicators = {item.name: item for item in (*self.expressions(), *self.target.controls())}
        columns = evaluate_at_rows([indicators[name] for name in fits.features], data, rows)
        feature_values = pl.DataFrame(map(cast_to_float, columns)).to_numpy()
        bars = data.universe("time", "close")[rows]
        offset = compute_model_offset(self.model, self.target, bars["close"].to_numpy())
        times = bars["time"].to_physical().to_numpy()
        contributions = fits.compute_contributions(feature_values, times, offset)
        return create_inputs_table(fits.features, feature_values, contributions)

    def _compute_forecast_key(self) -> Hashable:
        params = self.model.get_params() if hasattr(self.model, "get_params") else vars(self.model)
        model_key = id(type(self.model)), repr(sorted(params.items()))
        feature_keys = tuple(as_indicator(feature).key for feature in self.features)
        where_key = None if self.where is None else as_indicator(self.where).key
        settings_key = repr((self.target, self.walk_forward))
        return feature_keys, where_key, model_key, id(type(self.target)), settings_key

    def _build_expressions(self, run_settings: RunSettings) -> dict[RunSettings, Indicator]:
        return {run_settings: self._get_size(run_settings)}

    def _get_size(self, run_settings: RunSettings) -> Indicator:
        frozen = (self._frozen_expressions or {}).get(run_settings)
        return as_indicator(self.sizing.size(run_settings)) if frozen is None else frozen

    def _add_costs(self, forecasts: Forecasts, data: MarketData, costs: Costs) -> pl.DataFrame:
        """Return each forecast with its `row` in the universe and the `cost` per share of a bet."""
        bar_costs = costs.get_bar_costs(data)[forecasts.rows]
        table = forecasts.table.select("time", "forecast", "price", "fair_price").hstack(bar_costs)
        fee = compute_taker_fee(
            pl.col("fee_rate"), _SIDE_PRICE, pl.col("fee_power"), pl.col("fee_on_value")
        )
        if self.target.holding_period() is None:  # Settlement is free, so the cost is one-way.
            quote_distance = pl.when(_FAIR_PRICE > _PRICE).then("to_ask").otherwise("to_bid")
            cost = pl.coalesce(quote_distance, "half_spread") + fee
        else:
            cost = 2 * (pl.col("half_spread") + fee)
        return table.with_columns(row=forecasts.rows, cost=cost).drop(bar_costs.columns)

    def _size_signals(
        self, candidates: pl.DataFrame, data: MarketData, run_settings: RunSettings
    ) -> pl.DataFrame:
        """Return the `row` and signed `stakes` of those `candidates` that get a positive size."""
        table = candidates.with_columns(
            side=(_FAIR_PRICE - _PRICE).sign(), entry=_SIDE_PRICE + _COST, edge=_GROSS_EDGE - _COST
        )
        size_formula = self._get_size(run_settings)
        if size_formula.needs & {"kelly", "event_kelly"}:
            table = with_kelly_fractions(table, data)
        try:
            sizes = evaluate_at_signals(size_formula, table, table["row"], data)
        except pl.exceptions.PolarsError as error:
            raise OddsmithError(
                f"The sizing cannot be computed: {summarize_error(error)}.",
                "use time, forecast, price, fair_price, side, entry, edge, kelly and indicators.",
            ) from error
        if (sizes < 0).any() and not (sizes > 0).any():
            raise OddsmithError(
                "The sizing must return positive stakes; it returned only values of 0 or less.",
                "return the unsigned size: the forecast determines the side.",
            )
        signals = table.select("row", stakes=sizes * pl.col("side"))
        return signals.filter(sizes.is_finite() & (sizes > 0))


def _build_requests(
    signals: pl.DataFrame, holding_period: str | None, data: MarketData
) -> np.ndarray:
    """Convert `signals` to a target for each bar. A renewed bet can grow, but never shrinks."""
    markets = data.universe("market").to_series().to_numpy()
    requests = np.full(len(markets), np.nan)
    rows = signals["row"].to_numpy()
    stakes = signals["stakes"].to_numpy()
    if not len(rows):
        return requests
    starts_bet = np.append(True, markets[rows[1:]] != markets[rows[:-1]])
    if holding_period is not None:
        exit_rows = data.find_first_bar_after(holding_period, rows)
        next_signal_rows = np.append(rows[1:], len(markets))
        is_exited = (exit_rows >= 0) & (exit_rows < next_signal_rows)
        requests[exit_rows[is_exited]] = 0
        changes_side = stakes[1:] * stakes[:-1] < 0
        starts_bet[1:] |= is_exited[:-1] | changes_side

    bets = pl.DataFrame({"bet": np.cumsum(starts_bet), "stakes": stakes})
    side = pl.col("stakes").first().sign()
    size = pl.col("stakes") * side
    running_max = pl.when(size > 0).then(side * size.cum_max())
    requests[rows] = bets.select(running_max.over("bet")).to_series()
    return requests
