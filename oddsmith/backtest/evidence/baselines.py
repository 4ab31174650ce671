"""Run naive strategies on the same bars, at the same costs."""

import numpy as np
import polars as pl

from oddsmith.backtest.evidence.significance import run_pnl_test
from oddsmith.backtest.execution import Execution, execute_decisions
from oddsmith.backtest.strategy.positions import Positions
from oddsmith.data_loaders.universe import filter_universe
from oddsmith.indicators import first_no, first_priced
from oddsmith.indicators.evaluation import cast_to_float, evaluate_indicators
from oddsmith.results.findings import Baseline
from oddsmith.stats.performance import divide_or_none

BASELINE_RULES = {
    "buying longshots": first_priced(0.03, 0.20),
    "buying favourites": first_priced(0.80, 0.97),
    "always betting No": first_no(),
}
AMPLE_CASH = 1e9


def run_baselines(execution: Execution) -> tuple[dict[str, Baseline], pl.DataFrame]:
    """Return each baseline's metrics, and its P&L at each midnight. Cash never limits one."""
    data = execution.data
    run_settings = execution.run_settings.with_params(
        initial_cash=AMPLE_CASH, max_total=None, max_per_market=None
    )
    baselines = {}
    curves = {}
    is_eligible = execution.get_eligible_mask()
    entries = evaluate_indicators(list(BASELINE_RULES.values()), filter_universe(data, is_eligible))
    for name, entry in zip(BASELINE_RULES, entries, strict=True):
        stakes = np.full(len(is_eligible), np.nan)
        stakes[is_eligible] = cast_to_float(entry)
        baseline_execution = execute_decisions(
            Positions(data, stakes), data, execution.timeline, run_settings
        )
        ledger = baseline_execution.ledger
        pnl = ledger.get_total("pnl")
        bought = ledger.get_total("bought")
        baselines[name] = Baseline(
            pnl=pnl,
            bought=bought,
            return_per_dollar=divide_or_none(pnl, bought),
            p=run_pnl_test(baseline_execution).p,
        )
        curves[name] = ledger.daily["equity"] - AMPLE_CASH
    return baselines, pl.DataFrame(curves)
