"""Blends: several strategies that trade in one account."""

from collections.abc import Sequence
from typing import Annotated, Self

import numpy as np
import polars as pl
from pydantic import BeforeValidator, Field, SerializeAsAny, model_validator

from oddsmith._core.errors import OddsmithError
from oddsmith._core.overrides import parse_list
from oddsmith.backtest.execution import Backtest, Execution
from oddsmith.backtest.strategy.base import Strategy, StrategyInputs, StrategyTraits
from oddsmith.backtest.strategy.positions import Positions, Unit
from oddsmith.backtest.strategy.rule import as_strategy
from oddsmith.charts.number_format import deduplicate_names
from oddsmith.data_loaders import MarketData
from oddsmith.engine.costs import Costs
from oddsmith.engine.settings import RunSettings
from oddsmith.engine.trades import Trades
from oddsmith.results.findings import BlendPartMetrics
from oddsmith.results.method import describe_rules

Part = Annotated[SerializeAsAny[Strategy], BeforeValidator(as_strategy)]
Weight = Annotated[float, Field(ge=0)]


class Blend(Strategy):
    """The weighted sum of several strategies' positions, traded in one account.

    Each part decides as it would in a standalone run. Opposite positions are netted before trading,
    and all parts share the cash and the volume cap. Like every `Strategy`, it also takes `name`,
    `origin` and `universe`.

    Attributes:
        strategies: The parts: strategies of any kind, or expressions for a position.
        weights: The multiplier of each part's stakes. By default they are equal and sum to 1.

    Examples:
        >>> from oddsmith import strategies
        >>> blend = Blend([strategies.get("momentum"), strategies.get("breakout")], weights=[2, 1])
        >>> blend.with_params({"strategies.0.window": "7d"}).strategies[0].window
        '7d'
    """

    kind = "blend"
    positional = "strategies"

    strategies: tuple[Part, ...] = Field(min_length=1)
    weights: Annotated[tuple[Weight, ...] | None, BeforeValidator(parse_list)] = None

    @model_validator(mode="after")
    def _validate_weights(self) -> Self:
        if self.weights is not None and len(self.weights) != len(self.strategies):
            raise OddsmithError(
                "weights must have the same length as strategies; "
                f"got {len(self.weights)} weights for {len(self.strategies)} strategies.",
                "pass one weight for each strategy.",
            )
        if not any(self._get_weights()):
            raise OddsmithError(
                f"weights must not all be 0; got {self.weights}.",
                "make at least one weight positive.",
            )
        return self

    def decide(self, data: MarketData, costs: Costs, account: RunSettings) -> Positions:
        executions = [
            Backtest(part, data, costs, account).execute(record_targets=True)
            for part in self.strategies
        ]
        for name, execution in zip(self._get_names(), executions, strict=True):
            if execution.has_baskets:
                raise OddsmithError(
                    f"A blend cannot contain {name}, whose baskets must fill all or none: a blend "
                    "nets and trades each leg separately.",
                    "run it separately and compare with plot_equity, or order each leg separately.",
                )
        return _BlendPositions(data, self._get_names(), self._get_weights(), executions)

    def get_traits(self) -> StrategyTraits:
        children = [strategy.get_traits() for strategy in self.strategies]
        return StrategyTraits(
            parts=(self, *(part for child in children for part in child.parts)),
            runs_python=any(child.runs_python for child in children),
            has_user_code=any(child.has_user_code for child in children),
            may_read_any_column=any(child.may_read_any_column for child in children),
        )

    def expressions(self) -> list[pl.Expr]:
        return [expression for part in self.strategies for expression in part.expressions()]

    def describe(self) -> list[str]:
        sentences = ["The position in each market is the weighted sum of several strategies'."]
        parts = zip(self._get_names(), self._get_weights(), self.strategies, strict=True)
        for name, weight, part in parts:
            sentences.append(f"{name} has a weight of {weight:.3g}.")
            sentences += [*part.describe(), *describe_rules(part.get_universe_rules())]
        return sentences

    def get_inputs(self, run_settings: RunSettings) -> StrategyInputs:
        return StrategyInputs(parts=self.strategies)

    def freeze(self, run_settings: RunSettings) -> Self:
        parts = tuple(part.freeze(run_settings) for part in self.strategies)
        return self.model_copy(update={"strategies": parts})

    def _get_weights(self) -> tuple[float, ...]:
        part_count = len(self.strategies)
        return (1 / part_count,) * part_count if self.weights is None else self.weights

    def _get_names(self) -> list[str]:
        return deduplicate_names([part.name or part.kind for part in self.strategies])


class _BlendPositions(Positions):
    """The weighted sum of the target positions in the parts' standalone `executions`."""

    def __init__(
        self,
        data: MarketData,
        names: list[str],
        weights: Sequence[float],
        executions: list[Execution],
    ) -> None:
        self.names = names
        self.weights = weights
        self.standalone_pnls = [execution.ledger.get_total("pnl") for execution in executions]
        unit, part_targets = _collect_targets(executions)
        parts = [Positions(data, targets) for targets in part_targets]
        self.weighted_targets = np.array(
            [weight * part.stakes for weight, part in zip(weights, parts, strict=True)]
        )

        active_indices = np.flatnonzero(weights)
        active_executions = [executions[index] for index in active_indices]
        is_requested = np.any([parts[index].is_requested for index in active_indices], axis=0)
        eligible_masks = [execution.get_eligible_mask() for execution in active_executions]
        self._eligible_mask = np.any(eligible_masks, axis=0)
        self._start_time = min(int(execution.timeline.times[0]) for execution in active_executions)
        net_targets = self.weighted_targets.sum(axis=0)
        net_targets[np.abs(net_targets) < 1e-12] = 0  # So that 0.1 + 0.2 − 0.3 nets to exactly 0.
        super().__init__(data, np.where(is_requested, net_targets, np.nan), unit=unit)

    def get_start_time(self) -> int:
        return self._start_time

    def get_candidate_rows(self) -> np.ndarray:
        return np.flatnonzero(self._eligible_mask)

    def attribute_pnl(self, trades: Trades) -> list[BlendPartMetrics]:
        """Split each bar's P&L among the parts on the held side, in proportion to their targets."""
        part_pnls = np.zeros(len(self.names))
        for side, bar_pnls in trades.compute_bar_pnls_by_side().items():
            rows = np.flatnonzero(bar_pnls)
            side_targets = (side * self.weighted_targets).clip(0)
            # A bar fills earlier decisions, so use the latest earlier row with a target on this side.
            # That attributes an exit to the parts that last held the position.
            target_rows = np.flatnonzero(side_targets.any(axis=0))
            targets = side_targets[:, target_rows[np.searchsorted(target_rows, rows) - 1]]
            part_pnls += (targets / targets.sum(axis=0)) @ bar_pnls[rows]
        parts = zip(self.names, self.weights, part_pnls, self.standalone_pnls, strict=True)
        return [
            BlendPartMetrics(name=name, weight=weight, pnl=pnl, pnl_alone=standalone_pnl)
            for name, weight, pnl, standalone_pnl in parts
        ]


def _collect_targets(executions: list[Execution]) -> tuple[Unit, list[np.ndarray]]:
    """Return the unit and each part's targets: in shares if all parts are, so that shares net out."""
    share_targets = []
    for execution in executions:
        decisions = execution.decisions
        if not isinstance(decisions, Positions) or decisions.unit != "shares":
            return "stakes", [part.target_positions for part in executions]
        # An exit or a universe rule may have replaced a request with 0 or NaN.
        targets = execution.target_positions
        share_targets.append(np.where(np.abs(targets) > 0, decisions.stakes, targets))
    return "shares", share_targets
