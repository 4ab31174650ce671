"""The base class of challenges, which are robustness checks."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from oddsmith.backtest.evidence.significance import run_pnl_test
from oddsmith.backtest.execution import Backtest, Execution
from oddsmith.data_loaders import MarketData
from oddsmith.engine.trades import Trades
from oddsmith.results.findings import ChallengeResult, TrialMetrics
from oddsmith.stats.multiple_testing import MultipleTestingCorrection
from oddsmith.stats.significance import SIGNIFICANCE_LEVEL


@dataclass(frozen=True, eq=False)
class EvaluationContext:
    """A backtest under evaluation, its execution, and the correction for other trials."""

    backtest: Backtest
    execution: Execution
    metrics: TrialMetrics
    correction: MultipleTestingCorrection
    trial_count: int

    @property
    def data(self) -> MarketData:
        return self.backtest.data

    @property
    def trades(self) -> Trades:
        return self.execution.trades

    @property
    def is_significant(self) -> bool:
        p_value = self.correction.adjust_p_value(self.metrics.pnl_p)
        return p_value is not None and p_value < SIGNIFICANCE_LEVEL


class Challenge(ABC):
    """A robustness check. A subclass says when it applies, and tests the result under it.

    Attributes:
        assumption: The harsher assumption, in a few words.
        reason: Ends the verdict's "…, but …" when the profit is no longer significant.
        remedy: Ends "To rule that out, …". It names no option, since reports print it too.
        command_hint: Continues `remedy` in the verdict, with the option or command to use.
        requires_significance: Whether it runs only on a significant profit, as all reruns do.
    """

    name: ClassVar[str]
    assumption: ClassVar[str]
    reason: ClassVar[str]
    remedy: ClassVar[str]
    command_hint: ClassVar[str] = ""
    requires_significance: ClassVar[bool] = False

    @abstractmethod
    def is_applicable(self, context: EvaluationContext) -> bool:
        """Return whether the data and the strategy leave this bias possible."""

    @abstractmethod
    def run(self, context: EvaluationContext) -> ChallengeResult: ...

    def test_trades(
        self, context: EvaluationContext, trades: Trades, execution: Execution | None = None
    ) -> ChallengeResult:
        """Test whether `trades` are significant, in `execution` if the strategy was rerun."""
        p_value = context.correction.adjust_p_value(
            run_pnl_test(execution or context.execution, trades).p
        )
        return self.create_result(
            float(trades.pnls.sum()),
            p_value,
            passed=p_value is not None and p_value < SIGNIFICANCE_LEVEL,
        )

    def create_result(
        self, pnl: float | None, p_value: float | None, *, passed: bool, reason: str | None = None
    ) -> ChallengeResult:
        """Return this challenge's result. `reason` replaces the default one."""
        return ChallengeResult(
            name=self.name,
            pnl=pnl,
            p=p_value,
            passed=passed,
            assumption=self.assumption,
            reason="" if passed else reason or self.reason,
            remedy=self.remedy + self.command_hint,
            next_step=f"{self.remedy[0].upper()}{self.remedy[1:]}.",
        )
