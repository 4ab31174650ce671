"""The typed results of a run. summary.json and `Result.summary` hold the same as plain data."""

from enum import StrEnum
from typing import TYPE_CHECKING, Any

from pydantic import Field

from oddsmith._core.serialization import Record
from oddsmith.data_loaders.metadata import DataDescription
from oddsmith.engine.costs import Costs
from oddsmith.engine.settings import RunSettings
from oddsmith.models import Scores, WalkForward
from oddsmith.models.targets.base import TargetDescription


class ModelMetrics(Record):
    """A model's target, its walk-forward schedule and its out-of-sample scores."""

    target: TargetDescription
    schedule: WalkForward
    scores: Scores
    sample_share: float = 1.0


class TrialMetrics(Record):
    """One backtest's main metrics, and the settings that repeat it. Amounts are in dollars.

    Attributes:
        pnl_t, pnl_p: The test that the P&L is above zero, without a multiple-testing correction.
        model: None for a strategy that makes no forecasts.
        strategy: Its settings, which differ from one kind to the next.
    """

    name: str
    simulated: bool
    initial_cash: float
    final_equity: float
    pnl: float
    pnl_before_costs: float
    pnl_t: float | None
    pnl_p: float | None
    sharpe: float | None
    max_drawdown: float
    n_fills: int
    n_markets_traded: int
    model: ModelMetrics | None
    data: DataDescription
    strategy: dict[str, Any]
    costs: Costs
    run: RunSettings

    @property
    def r2_os(self) -> float | None:
        return None if self.model is None else self.model.scores.r2_os

    @property
    def total_return(self) -> float:
        return self.pnl / self.initial_cash


class Performance(Record):
    """Risk and return beyond the P&L. docs/evidence.md defines each."""

    capital_used: float
    return_on_capital: float | None
    annual_return: float | None = None
    return_per_dollar: float | None
    n_bets: int
    win_rate: float | None
    hit_rate: float | None
    implied_hit_rate: float | None
    sortino: float | None
    turnover: float | None
    exposure: float | None
    days_locked: float | None
    top_five_share: float | None


class CostMetrics(Record):
    """The cost attribution, and the shares that were ordered but not filled."""

    cost_ladder: dict[str, float]
    break_even_half_spread: float | None
    unfilled_shares: float
    unfilled_share: float | None


class Intervals(Record):
    """95% bootstrap intervals, each as [low, high]. None where there are too few clusters."""

    pnl: list[float] | None = None
    return_per_dollar: list[float] | None = None
    hit_rate_less_implied: list[float] | None = None
    sharpe: list[float] | None = None


class Baseline(Record):
    """The result of a naive strategy on the same bars."""

    pnl: float
    bought: float
    return_per_dollar: float | None
    p: float | None


class Placebo(Record):
    """The placebo's mean P&L after the strategy's costs, and the p-value of the comparison."""

    pnl: float
    p: float


class ChallengeResult(Record):
    """A robustness check: the same decisions under an assumption that the data cannot rule out.

    Attributes:
        pnl, p: Under that assumption; None if it cannot be tested. `p` is corrected for trials.
        passed: Whether the profit is then still significant.
        assumption: What was assumed, in a few words.
        reason: Why the result is in doubt, if it did not pass.
        remedy: The data or option that would resolve it.
        next_step: The remedy as a sentence for a report, which names no option.
    """

    name: str
    pnl: float | None
    p: float | None
    passed: bool
    assumption: str
    reason: str
    remedy: str
    next_step: str


class SweepMetrics(Record):
    """The size of a sweep, its best settings, and measures of overfitting."""

    trials: int
    failed: int
    best: dict[str, int | float | str]
    deflated_sharpe: float | None
    overfitting_probability: float | None
    spa_p: float | None
    walk_forward_pnl: float


class ForwardMetrics(Record):
    """A paper account compared with the backtest that it started from. Amounts are in dollars.

    Attributes:
        steps, missed_bars: The number of steps, and of bars without a step.
        pnl_interval: An always-valid 95% interval. None while it is too early.
        expected_pnl: What the backtest made in as many days, on average.
        spread_paid, spread_assumed, fee_paid, fee_assumed: For a share that was taken from an order
            book, on average, and what the backtest's costs would have charged for it.
    """

    days: int
    steps: int
    missed_bars: int
    pnl_interval: list[float] | None
    expected_pnl: float
    expected_return_per_dollar: float | None
    spread_paid: float | None = None
    spread_assumed: float | None = None
    fee_paid: float | None = None
    fee_assumed: float | None = None


class Evidence(Record):
    """The tests of a trial's P&L.

    Attributes:
        pnl_p_corrected: `pnl_p`, allowing for the `n_trials` that were made.
        independent_trials: The equivalent number of independent trials, at the 5% level.
        effective_trials: The same at the level of `pnl_p`, which gives `pnl_p_corrected`.
        challenges: Those that apply to this data and this strategy.
        trade_cost: What a model's edge had to beat, on average, in dollars per share.
        funnel: The count that remains at each stage from bars to fills.
    """

    n_trials: int
    independent_trials: float
    effective_trials: float
    pnl_p_corrected: float | None
    challenges: list[ChallengeResult]
    trade_cost: float | None
    baselines: dict[str, Baseline]
    placebo: Placebo | None
    funnel: dict[str, int]


class VerdictCode(StrEnum):
    EDGE_FOUND = "edge_found"
    UNPROVEN = "unproven"
    NO_EDGE = "no_edge"
    TOO_EARLY = "too_early"

    def prepend_label(self, explanation: str) -> str:
        """Return a verdict's text, such as "Edge found: " followed by `explanation`."""
        labels = {
            VerdictCode.EDGE_FOUND: "Edge found",
            VerdictCode.UNPROVEN: "No edge proven",
            VerdictCode.NO_EDGE: "No edge found",
            VerdictCode.TOO_EARLY: "Too early to tell",
        }
        return f"{labels[self]}: {explanation}"


class Verdict(Record):
    """The conclusion on whether a strategy has an edge.

    Attributes:
        code: One of "edge_found", "unproven", "no_edge" or "too_early".
        text: The verdict in sentences.
        explanation: The `text` without its label and without any remedy, for a report.

    Examples:
        >>> from oddsmith import strategies
        >>> from oddsmith.backtest import run
        >>> from oddsmith.data_loaders import load
        >>> run(strategies.get("momentum"), load("simulated", n_markets=50)).findings.verdict.code.value
        'no_edge'
    """

    code: VerdictCode
    text: str
    explanation: str = ""

    @property
    def edge_found(self) -> bool:
        return self.code == VerdictCode.EDGE_FOUND


class NoteCode(StrEnum):
    SIMULATED = "simulated"
    SELECTION_BIAS = "selection_bias"
    HELD_OUT = "held_out"
    FEW_TRADES = "few_trades"
    FILLS_AFTER_RESULT = "fills_after_result"
    ORDERS_SHORT = "orders_short"
    OPEN_POSITIONS = "open_positions"
    FEATURES_LEFT_OUT = "features_left_out"
    FEATURES_IMPUTED = "features_imputed"
    REFITS_SKIPPED = "refits_skipped"
    TARGET = "target"
    TRIAL_FAILED = "trial_failed"
    REHEARSAL = "rehearsal"
    LATE_DATA = "late_data"


class Note(Record):
    """A caveat that is shown with the verdict."""

    code: NoteCode
    text: str


class BlendPartMetrics(Record):
    """One strategy in a blend: its part of the blend's `pnl`, and its `pnl_alone` at full weight."""

    name: str
    weight: float
    pnl: float
    pnl_alone: float


class Provenance(Record):
    """How a run was made, beyond its settings.

    Attributes:
        method: How the strategy decides, one sentence per item.
        versions: The versions of Python and the libraries.
        indicator_parameters: The parameters inside the strategy's indicators, for a rerun.
        input_files: The files that its indicators read, relative to the project root if inside it.
    """

    method: list[str]
    versions: dict[str, str]
    indicator_parameters: dict[str, Any] = Field(default_factory=dict)
    input_files: list[str] = Field(default_factory=list)


# The fields of `Findings` whose own fields are at the top level of summary.json.
FLATTENED_RECORDS = ("trial", "performance", "cost_metrics", "evidence", "provenance")


class Findings(Record):
    """All results of a run, except its tables.

    Each field of the first five records is also an attribute of this one, as in `findings.sharpe`.
    So are a model's fields and scores, as in `findings.clark_west_p`.

    Attributes:
        parts: For a blend, each strategy's share of the P&L.
        sweep: None unless this is the best trial of a sweep.
        forward: None unless this is a paper account.
    """

    trial: TrialMetrics
    performance: Performance
    cost_metrics: CostMetrics
    evidence: Evidence
    provenance: Provenance
    intervals: Intervals
    verdict: Verdict
    notes: list[Note]
    parts: list[BlendPartMetrics] = Field(default_factory=list)
    sweep: SweepMetrics | None = None
    forward: ForwardMetrics | None = None

    @property
    def edge_found(self) -> bool:
        return self.verdict.edge_found

    if not TYPE_CHECKING:  # A type checker would accept any name.

        def __getattr__(self, name):
            records = [self.__dict__.get(field) for field in FLATTENED_RECORDS]
            if model := getattr(self.__dict__.get("trial"), "model", None):
                records += [model, model.scores]
            for record in records:
                if record is not None and not name.startswith("_") and hasattr(record, name):
                    return getattr(record, name)
            return super().__getattr__(name)
