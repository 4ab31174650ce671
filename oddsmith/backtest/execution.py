"""Execute a strategy's decisions and build the ledger. Only this module creates an engine."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from oddsmith._core.errors import OddsmithError
from oddsmith._core.project import Project
from oddsmith.backtest.strategy import inputs
from oddsmith.backtest.strategy.base import Strategy
from oddsmith.backtest.strategy.positions import Decisions, FunnelStage
from oddsmith.backtest.strategy.rule import as_strategy
from oddsmith.backtest.strategy.universe import apply_universe_rules
from oddsmith.data_loaders import MarketData
from oddsmith.engine.costs import Costs
from oddsmith.engine.engine import Engine
from oddsmith.engine.ledger import Ledger, build_ledger
from oddsmith.engine.order_book_engine import OrderBookEngine, OrderBookFetcher
from oddsmith.engine.settings import RunSettings
from oddsmith.engine.timeline import Timeline, get_timeline
from oddsmith.engine.trades import Trades
from oddsmith.indicators import Indicator
from oddsmith.indicators.base import as_indicator


@dataclass(frozen=True, eq=False)
class Execution:
    """The inputs and outputs of one simulation of a strategy's decisions.

    Attributes:
        data: The market data, with the strategy's universe rules applied.
        target_positions: The target stakes at each bar, or NaN for no change. It is empty unless
            `record_targets` was set.
    """

    decisions: Decisions
    data: MarketData
    timeline: Timeline
    run_settings: RunSettings
    ledger: Ledger
    trades: Trades
    funnel: list[FunnelStage]
    target_positions: np.ndarray
    has_baskets: bool

    def get_eligible_mask(self) -> np.ndarray:
        """Return, for each bar of the universe, whether the strategy could have entered on it."""
        timeline = self.timeline
        candidate_rows = self.decisions.get_candidate_rows()
        is_eligible = np.zeros(len(timeline.close), dtype=bool)
        is_eligible[timeline.rows if candidate_rows is None else candidate_rows] = True
        is_eligible[timeline.rows[: timeline.bar_starts[0]]] = False
        return is_eligible & timeline.allowed


@dataclass(frozen=True, eq=False)
class Backtest:
    """The complete inputs of a run. A sweep creates one for each trial."""

    strategy: Strategy
    data: MarketData
    costs: Costs
    run_settings: RunSettings

    @classmethod
    def prepare(
        cls,
        strategy: object,
        data: MarketData,
        costs: Costs | None,
        options: Mapping[str, Any],
        project: Project,
    ) -> Self:
        """Validate the arguments of `run`, and apply the defaults of `project`."""
        costs = Costs(**project.get_defaults("costs")) if costs is None else costs
        if not isinstance(data, MarketData) or not isinstance(costs, Costs):
            raise OddsmithError(
                "data must be a MarketData and costs a Costs; "
                f"got {type(data).__name__} and {type(costs).__name__}.",
                'pass data from load("…") or from_frames(…), and costs=Costs(…).',
            )
        run_settings = RunSettings(**{**project.get_defaults("run"), **options})
        strategy = as_strategy(strategy)
        if project_rules := project.get_defaults("universe"):
            strategy = strategy.with_params(universe=project_rules | strategy.universe)
        return cls(strategy, data.with_cache(), costs, run_settings)

    def decide(self) -> tuple[MarketData, Decisions]:
        """Return the data with the universe rules applied, and the strategy's decisions on it."""
        data = apply_universe_rules(self.data, self.strategy.get_universe_rules())
        decisions = self.strategy.decide(data, self.costs, self.run_settings)
        if not isinstance(decisions, Decisions):
            raise OddsmithError(
                f"{type(self.strategy).__name__}.decide must return Positions; "
                f"got {type(decisions).__name__}.",
                "return Positions(data, stakes).",
            )
        return data, decisions

    def execute(self, *, record_targets: bool = False) -> Execution:
        """Execute the strategy. `record_targets` fills `Execution.target_positions`."""
        data, decisions = self.decide()
        timeline = get_timeline(data, self.costs, decisions.get_start_time())
        return execute_decisions(
            decisions, data, timeline, self.run_settings, record_targets=record_targets
        )

    def execute_at_times(
        self,
        active_times: Sequence[int],
        snapshot_times: Sequence[int] = (),
        fetch_order_books: OrderBookFetcher | None = None,
    ) -> Execution:
        """Execute the strategy at `active_times`, starting with no positions.

        Earlier bars only warm up the indicators.

        Args:
            active_times: The times at which the strategy runs, in microseconds.
            snapshot_times: The times at which orders are matched against order books.
            fetch_order_books: Returns those order books. With None, an order fills in the next bar,
                as in a backtest.
        """
        data, decisions = self.decide()
        timeline = get_timeline(data, self.costs, decisions.get_start_time()).with_active_times(
            np.array(active_times, dtype=np.int64), np.array(snapshot_times, dtype=np.int64)
        )
        if fetch_order_books is None:
            engine = Engine(timeline, self.run_settings, start_time=active_times[0])
        else:
            engine = OrderBookEngine(
                timeline,
                self.run_settings,
                snapshot_times,
                fetch_order_books,
                data.bar_length,
                start_time=active_times[0],
            )
        decisions.submit_orders(engine)
        bar_stage = FunnelStage("bars", int(np.ptp(engine.account_timeline.bar_starts)))
        return _build_execution(engine, [bar_stage], decisions, data, self.run_settings)

    def get_indicators(self) -> list[Indicator]:
        """Return the strategy's expressions, then the universe rules of all its parts."""
        parts = self.strategy.get_traits().parts
        rules = [rule for part in parts for rule in part.get_universe_rules().values()]
        return [*map(as_indicator, self.strategy.expressions()), *rules]

    def evaluate_inputs(self) -> Iterator[pl.Series]:
        """Yield the values of every expression that the strategy decides from."""
        return inputs.evaluate_inputs(self.strategy, self.data, self.run_settings)

    def calls_user_functions(self) -> bool:
        """Return whether `evaluate_inputs` calls a user's function, which could read a file."""
        return inputs.calls_user_functions(self.strategy, self.data.bar_length, self.run_settings)

    def has_untracked_inputs(self) -> bool:
        """Return whether the result can depend on more than settings, data and `evaluate_inputs`."""
        if inputs.contains_untracked_code((self.strategy, self.costs, self.run_settings)):
            return True
        return inputs.has_untracked_formulas(self.strategy, self.data.bar_length, self.run_settings)

    def may_read(self, column: str) -> bool:
        """Return whether the decisions can depend on `column` of the data."""
        traits = self.strategy.get_traits()
        if traits.may_read_any_column:
            return True
        indicators = self.get_indicators()
        for part in traits.parts:
            part_inputs = part.get_inputs(self.run_settings)
            indicators += [*part_inputs.indicators, *part_inputs.signal_formulas]
        return any(column in indicator.needs for indicator in indicators)


def execute_decisions(
    decisions: Decisions,
    data: MarketData,
    timeline: Timeline,
    run_settings: RunSettings,
    *,
    record_targets: bool = False,
) -> Execution:
    """Simulate `decisions` along a `timeline` of `data`, in a new account."""
    engine = Engine(timeline, run_settings, record_targets=record_targets)
    signal_stages = decisions.submit_orders(engine)
    return _build_execution(engine, signal_stages, decisions, data, run_settings)


def _build_execution(
    engine: Engine,
    signal_stages: list[FunnelStage],
    decisions: Decisions,
    data: MarketData,
    run_settings: RunSettings,
) -> Execution:
    ledger = build_ledger(engine, data, run_settings.initial_cash)
    return Execution(
        decisions=decisions,
        data=data,
        timeline=engine.account_timeline,
        run_settings=run_settings,
        ledger=ledger,
        trades=Trades.from_engine(engine),
        funnel=[*signal_stages, *_build_order_stages(ledger)],
        target_positions=engine.target_positions,
        has_baskets=engine.has_baskets,
    )


def _build_order_stages(ledger: Ledger) -> list[FunnelStage]:
    orders = ledger.orders
    traded_count = int((orders["filled"] != 0).sum())
    return [
        FunnelStage("orders", orders.height, "raise run.stake, or signal before the last bar."),
        FunnelStage("orders that traded", traded_count, _explain_unfilled_orders(orders)),
        FunnelStage("fills", ledger.fills.height),
    ]


def _explain_unfilled_orders(orders: pl.DataFrame) -> str:
    statuses = orders.filter(pl.col("filled") == 0)["status"]
    if 2 * statuses.is_in(["too small", "another leg failed"]).sum() > len(statuses):
        return (
            "they were below the venue's minimum size. Order 5 shares or more, or raise run.stake."
        )
    return (
        "no bar followed before they expired, or none at an affordable price and size. Raise "
        "run.order_life, run.max_overspend or run.initial_cash, or order fewer shares."
    )
