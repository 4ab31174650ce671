"""Challenges for look-ahead and leaked inputs."""

from dataclasses import replace

import numpy as np
import polars as pl

from oddsmith._core.errors import OddsmithError
from oddsmith._core.user_modules import is_built_in
from oddsmith.backtest.evidence.challenges.base import Challenge, EvaluationContext
from oddsmith.backtest.evidence.look_ahead import check_by_rerunning, check_indicators
from oddsmith.backtest.evidence.significance import compute_null_variances
from oddsmith.engine.trades import Trades
from oddsmith.indicators import LookAheadError
from oddsmith.indicators.evaluation import can_look_ahead, can_read_external_data
from oddsmith.results.findings import ChallengeResult

# For one market, P&L over the risk that its prices imply. Buying favourites at 0.85 that really
# win 95% of the time gives 0.28; knowing the winner of a coin toss gives 1.
MAX_MARKET_SHARPE = 0.5
# A Sharpe ratio is suspect when it is over this by more than its standard error.
MAX_SHARPE = 3


class LookAhead(Challenge):
    """The thorough check for look-ahead. The check before each run uses only a small sample."""

    name = "look-ahead"
    assumption = "The strategy runs again on data that ends earlier"
    reason = "the strategy looks ahead"
    remedy = "correct it"
    command_hint = " until `oddsmith check` passes"
    requires_significance = True

    def is_applicable(self, context: EvaluationContext) -> bool:
        backtest = context.backtest
        has_user_code = backtest.strategy.get_traits().has_user_code
        return has_user_code or can_look_ahead(backtest.get_indicators(), context.data)

    def run(self, context: EvaluationContext) -> ChallengeResult:
        try:
            check_indicators(context.backtest, context.execution)
            if context.backtest.strategy.get_traits().has_user_code:
                check_by_rerunning(context.backtest, context.execution)
        except LookAheadError as error:
            reason = f"the thorough check fails. {error.problem.rstrip('.')}"
            return self.create_result(None, None, passed=False, reason=reason)
        except OddsmithError as error:
            reason = f"it cannot be checked on data that ends earlier. {error.problem.rstrip('.')}"
            return self.create_result(None, None, passed=False, reason=reason)
        return self.test_trades(context, context.trades)


class ImplausiblePerformance(Challenge):
    """A leak in a precomputed table is invisible to the look-ahead check, but not to this one."""

    name = "too good to be true"
    assumption = "No market pays this much for its risk, so an input knows the future"
    reason = "no market allows that much"
    remedy = (
        "check that every table, column and constant that the strategy reads was known at the "
        "time, and that the winners are right; then test it on data that came later"
    )
    requires_significance = True

    def is_applicable(self, context: EvaluationContext) -> bool:
        years = context.execution.ledger.days.height / 365
        if (context.metrics.sharpe or 0) - years**-0.5 < MAX_SHARPE:
            return False
        if _may_read_outside_table(context):
            return True
        # All its inputs were checked, and many small edges do add up to such a ratio. Huge ones do not.
        return compute_market_sharpe(context.trades) > MAX_MARKET_SHARPE

    def run(self, context: EvaluationContext) -> ChallengeResult:
        reason = (
            f"a Sharpe ratio of {context.metrics.sharpe:.1f} is more than a market allows, and "
            "suggests a leak that no check can see"
        )
        return self.create_result(None, None, passed=False, reason=reason)


def _may_read_outside_table(context: EvaluationContext) -> bool:
    backtest = context.backtest
    data = context.data
    traits = backtest.strategy.get_traits()
    overrides_decide = not all(is_built_in(type(part).decide) for part in traits.parts)
    if overrides_decide or can_read_external_data(backtest.get_indicators(), data):
        return True
    if not traits.has_user_code:
        return False
    # A callback can look a market up only by its id, so it must do the same under another.
    renamed = replace(data, markets=data.markets.with_columns(market_id=pl.format("#{}", "market")))
    try:
        pnl = replace(backtest, data=renamed).execute().ledger.get_total("pnl")
    except Exception:  # Whatever a failed look-up raises.
        return True
    return abs(pnl - context.metrics.pnl) > 0.01


def compute_market_sharpe(trades: Trades) -> float:
    """Return the Sharpe ratio of one market, which does not grow with the number of markets."""
    variances = compute_null_variances(trades)
    realised = np.bincount(np.unique(trades.markets, return_inverse=True)[1], trades.pnls).var()
    risk = len(variances) * max(variances.mean(), realised, 1e-12) ** 0.5
    return float(trades.pnls.sum() / risk)
