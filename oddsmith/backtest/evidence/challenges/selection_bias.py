"""Challenges for what the source knew in hindsight."""

from dataclasses import replace

import numpy as np
import polars as pl

from oddsmith._core.errors import OddsmithError
from oddsmith.backtest.evidence.challenges.base import Challenge, EvaluationContext
from oddsmith.data_loaders import MarketData
from oddsmith.data_loaders.end_date_leakage import detect_end_date_leakage
from oddsmith.data_loaders.schema import TIME
from oddsmith.data_loaders.universe import filter_universe
from oddsmith.results.findings import ChallengeResult


class SelectionBias(Challenge):
    """The volume filter assumes a sharp threshold on lifetime volume. The source's may differ."""

    name = "hindsight"
    assumption = "A market trades only past the median volume, and if due to end within the data"
    reason = "it does not hold in the markets that the source was sure to include"
    remedy = 'use a source with every market, such as "polymarket-users"'

    def is_applicable(self, context: EvaluationContext) -> bool:
        return context.data.selection != "complete"

    def run(self, context: EvaluationContext) -> ChallengeResult:
        result = self._test_trusted_markets(context)
        if context.data.selection != "unknown":
            return result
        declaration = (
            "if no market was excluded from yours for how it ended, "
            "pass --set data.selection=complete"
        )
        return result.model_copy(update={"remedy": f"{self.remedy}; or, {declaration}"})

    def _test_trusted_markets(self, context: EvaluationContext) -> ChallengeResult:
        data = context.data
        timeline = context.execution.timeline
        if not data.gated:
            reason = (
                f"selection bias is uncorrected, as the data {explain_missing_volume_filter(data)}"
            )
            return self.create_result(None, None, passed=False, reason=reason)
        never = np.iinfo(np.int64).max
        trusted_from = data.membership["trusted_from"].to_physical().fill_null(never).to_numpy()
        # The bar in which a market passes the threshold was not yet known to do so when it began.
        delayed_result = self.test_trades(
            context, context.trades.skip_bars(timeline.time <= trusted_from[timeline.market])
        )
        if not context.is_significant or context.execution.decisions.forecasts is not None:
            return delayed_result
        # A delay penalises a rule that enters once, at a price, so a rule is rerun instead. Any
        # bias that remains in trusted markets favours longshots, which must pass both tests.
        if _is_longshot_strategy(context) and not delayed_result.passed:
            return delayed_result
        trusted_data = filter_universe(data, timeline.time >= trusted_from[timeline.market])
        if not trusted_data.bars["in_universe"].any():
            return delayed_result
        try:
            execution = replace(context.backtest, data=trusted_data).execute()
        except OddsmithError:
            return delayed_result
        return self.test_trades(context, execution.trades, execution)


def _is_longshot_strategy(context: EvaluationContext) -> bool:
    purchases = context.execution.ledger.fills.filter(pl.col("shares") > 0)
    return bool(np.average(purchases["price"], weights=purchases["shares"]) < 0.5)


def explain_missing_volume_filter(data: MarketData) -> str:
    """Return the words that complete "the data …"."""
    if "volume" in data.missing_columns:
        return "has no volume"
    if not data.settings.point_in_time:
        return "was loaded without the volume filter"
    return "has too few markets for a volume filter"


class EndDateLeakage(Challenge):
    """Some sources store the closing time as the scheduled end, which leaks early resolutions."""

    name = "scheduled ends"
    assumption = "The strategy runs again without them, as they may be closing times"
    reason = "it depends on scheduled ends, which in this data may really be closing times"
    remedy = "use data whose scheduled ends stay as they were when a market closes early"
    command_hint = "; if yours do, pass --set data.true_ends=true"
    requires_significance = True

    def is_applicable(self, context: EvaluationContext) -> bool:
        data = context.data
        if data.filtered_by_suspect_end_dates:
            return True
        reads_end_dates = context.backtest.may_read("scheduled_end") and not data.settings.true_ends
        return reads_end_dates and detect_end_date_leakage(data)

    def run(self, context: EvaluationContext) -> ChallengeResult:
        if context.data.filtered_by_suspect_end_dates:
            reason = (
                "its markets were selected by scheduled ends, which may really be closing times"
            )
            return self.create_result(None, None, passed=False, reason=reason)
        markets = context.data.markets.with_columns(scheduled_end=pl.lit(None, TIME))
        blind_backtest = replace(context.backtest, data=replace(context.data, markets=markets))
        try:
            execution = blind_backtest.execute()
        except OddsmithError:  # The strategy cannot run without them.
            return self.create_result(None, None, passed=False)
        return self.test_trades(
            context, execution.trades, replace(execution, data=context.execution.data)
        )
