"""A strategy's decisions, as a value that can be inspected and executed."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
import polars as pl

from oddsmith._core.console import track_stage
from oddsmith._core.errors import OddsmithError, make_unknown_name_error
from oddsmith.data_loaders import MarketData
from oddsmith.data_loaders.events import get_event_states, require_events
from oddsmith.data_loaders.universe import get_holdout_mask, get_purchase_mask
from oddsmith.engine.engine import Engine
from oddsmith.engine.state import INCOMPLETE_BASKET, NO_BASKET
from oddsmith.engine.trades import Trades
from oddsmith.indicators.evaluation import cast_to_float
from oddsmith.models import Forecasts
from oddsmith.results.findings import BlendPartMetrics

Unit = Literal["stakes", "shares"]


class FunnelStage(NamedTuple):
    """A stage of the funnel from bars to fills.

    Attributes:
        remaining: The number of items that reached this stage.
        hint: The setting to change if too few did.
    """

    name: str
    remaining: int
    hint: str = ""


class Decisions(ABC):
    """The result of `Strategy.decide`: `Positions`, or callbacks that decide during the simulation.

    Attributes:
        forecasts: The forecasts behind the decisions, if any. Trading starts at the first one.
        trade_cost: The mean cost that a model's gross edge had to exceed, in dollars per share.
    """

    forecasts: Forecasts | None = None
    trade_cost: float | None = None

    @abstractmethod
    def submit_orders(self, engine: Engine) -> list[FunnelStage]:
        """Simulate the decisions on an unused `engine`. Return the funnel stages before the orders."""

    def get_start_time(self) -> int | None:
        """Return when trading starts, in microseconds; None for the first bar."""
        return None if self.forecasts is None else self.forecasts.start

    def get_candidate_rows(self) -> np.ndarray | None:
        """Return the rows of the universe on which an entry was possible; None for all rows."""
        return None if self.forecasts is None else self.forecasts.rows

    def attribute_pnl(self, trades: Trades) -> list[BlendPartMetrics]:
        """Attribute the P&L of `trades` to the parts of a blend. Other strategies have no parts."""
        return []


class Positions(Decisions):
    """A strategy's target position at each bar of the universe.

    Args:
        data: The market data.
        stakes: A number for each row of `data.universe()`. A positive number holds the first outcome,
            a negative number the second, and 0 nothing. Null or NaN keeps the previous target.
        unit: "stakes", or "shares" if the numbers are shares.
        all_or_none: Whether the purchases in one event at one time must fill together or not at all.
            They are then placed only at times when every market of the event has a bar.
        flat_reason: The exit reason that is recorded for a target of 0: "signal" or "horizon".
        funnel: The stages that led to the signals; by default, bars and signals.
        forecasts: The forecasts behind the positions, if a model made them.
        trade_cost: The mean cost of one of that model's bets, in dollars per share.

    Examples:
        >>> from oddsmith.data_loaders import from_frames
        >>> days = ["2024-01-01", "2024-01-02", "2024-01-03"]
        >>> data = from_frames(pl.DataFrame({"market_id": "a", "stamp": days, "close": 0.4}))
        >>> Positions(data, [None, 1, None]).stakes
        array([0., 1., 1.])
    """

    def __init__(
        self,
        data: MarketData,
        stakes: pl.Series | np.ndarray | Sequence[float | None],
        *,
        unit: Unit = "stakes",
        all_or_none: bool = False,
        flat_reason: str = "signal",
        funnel: list[FunnelStage] | None = None,
        forecasts: Forecasts | None = None,
        trade_cost: float | None = None,
    ) -> None:
        if unit not in get_args(Unit):
            raise make_unknown_name_error("unit", unit, get_args(Unit))
        self.data = data
        self.unit = unit
        self.all_or_none = all_or_none
        self.flat_reason = flat_reason
        self.forecasts = forecasts
        self.trade_cost = trade_cost
        self._requests = _validate_stakes(stakes, data)
        bar_count = len(self._requests)
        holdout_mask = get_holdout_mask(data)
        if holdout_mask is not None:
            bar_count = int(holdout_mask.sum())
            self._requests = np.where(holdout_mask, self._requests, np.nan)
        is_signal = (np.abs(self._requests) > 0) & get_purchase_mask(data)
        self.funnel = funnel or [
            FunnelStage("bars", bar_count),
            FunnelStage("signals", int(is_signal.sum()), "loosen the rule or its universe rules."),
        ]

    @cached_property
    def stakes(self) -> np.ndarray:
        """The target at each bar, forward-filled within each market. It is 0 before the first one."""
        table = self.data.universe("market").with_columns(stakes=self._requests)
        filled = pl.col("stakes").fill_nan(None).forward_fill().over("market").fill_null(0)
        return table.select(filled).to_series().to_numpy()

    @property
    def is_requested(self) -> np.ndarray:
        """Whether each bar has an explicit target. Only such a bar resubmits an expired entry."""
        return ~np.isnan(self._requests)

    def to_frame(self) -> pl.DataFrame:
        """Return the positions as a table.

        Returns:
            A row for each bar of the universe: `market_id`, `time`, the forward-filled `stakes`, and
            `asked`, which is false where the previous target was kept.

        Examples:
            >>> from oddsmith.data_loaders import from_frames
            >>> days = ["2024-01-01", "2024-01-02"]
            >>> data = from_frames(pl.DataFrame({"market_id": "a", "stamp": days, "close": 0.4}))
            >>> Positions(data, [1, None]).to_frame().select("stakes", "asked").rows()
            [(1.0, True), (1.0, False)]
        """
        bars = self.data.universe("market_id", "time")
        return bars.with_columns(stakes=self.stakes, asked=self.is_requested)

    def submit_orders(self, engine: Engine) -> list[FunnelStage]:
        with track_stage("Trading"):
            engine.simulate(
                self._requests,
                in_shares=self.unit == "shares",
                leaders=_find_basket_leaders(self.data) if self.all_or_none else None,
                flat_reason=self.flat_reason,
            )
        return self.funnel


def _validate_stakes(stakes: Any, data: MarketData) -> np.ndarray:
    """Return `stakes` as a float array with one finite or NaN value for each bar of the universe."""
    hint = "pass one number for each row of data.universe(), such as a column from compute()."
    if isinstance(stakes, pl.Expr | pl.DataFrame):
        raise OddsmithError(
            f"stakes must be a Series, an array or a list; got {type(stakes).__name__}.", hint
        )
    values = cast_to_float(pl.Series("The position", stakes, strict=False)).to_numpy()
    bar_count = int(data.bars["in_universe"].sum())
    if len(values) != bar_count:
        raise OddsmithError(
            f"stakes must have one position for each bar; got {len(values):,} positions for "
            f"{bar_count:,} bars.",
            hint,
        )
    if np.isinf(values).any():
        raise OddsmithError(
            f"The position must be finite; it is infinite on {np.isinf(values).sum():,} of "
            f"{bar_count:,} bars.",
            "check for a division by zero.",
        )
    return values


def _find_basket_leaders(data: MarketData) -> np.ndarray:
    """Return, for each bar, the first market of its event, which identifies the basket."""
    require_events(data, "all_or_none")
    event_id = pl.col("event_id")
    leader = pl.when(event_id.is_not_null()).then(pl.min("market").over(event_id))
    market_leaders = data.markets.select(leader).to_series().cast(pl.Int64).fill_null(NO_BASKET)
    leaders = market_leaders.to_numpy()[data.universe("market").to_series().to_numpy()]
    is_complete = get_event_states(data)["is_whole"].to_numpy()
    return np.where(is_complete | (leaders == NO_BASKET), leaders, INCOMPLETE_BASKET)
