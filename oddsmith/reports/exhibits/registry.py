"""The builder of each built-in exhibit, by name. A builder returns None if it does not apply."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice

from oddsmith.charts.exhibit import Exhibit
from oddsmith.models import Forecasts
from oddsmith.reports.exhibits import (
    comparison,
    forecasts,
    inputs,
    regressions,
    robustness,
    trading,
)
from oddsmith.results.run_record import RunRecord

ExhibitBuilder = Callable[[RunRecord], Exhibit | None]


def _require_model(build: Callable[[RunRecord, Forecasts], Exhibit | None]) -> ExhibitBuilder:
    return lambda result: None if result.forecasts is None else build(result, result.forecasts)


def _require_fills(build: ExhibitBuilder) -> ExhibitBuilder:
    return lambda result: build(result) if result.findings.trial.n_fills else None


def _build_sensitivity_figure(index: int, result: RunRecord) -> Exhibit | None:
    return next(islice(robustness.iter_sensitivity_figures(result), index, None), None)


# These use the first run that is a sweep, unless the placeholder selects a later run.
SWEEP_EXHIBITS: dict[str, ExhibitBuilder] = {
    "the_search": robustness.build_sweep_table,
    "sensitivity": partial(_build_sensitivity_figure, 0),
    "sensitivity_2": partial(_build_sensitivity_figure, 1),
    "sensitivity_3": partial(_build_sensitivity_figure, 2),
    "sensitivity_4": partial(_build_sensitivity_figure, 3),
}
SINGLE_RUN_EXHIBITS: dict[str, ExhibitBuilder] = {
    "descriptive_statistics": lambda result: inputs.build_category_table(result.categories),
    "exclusions": lambda result: inputs.build_exclusion_table(
        result.exclusions, result.findings.trial.data
    ),
    "market_calibration": lambda result: inputs.build_market_calibration_figure(result.calibration),
    "indicators": inputs.build_indicator_table,
    "indicator_statistics": inputs.build_indicator_statistics_table,
    "correlations": inputs.build_correlation_figure,
    "walk_forward_scheme": _require_model(forecasts.build_walk_forward_figure),
    "validation_curve": _require_model(forecasts.build_validation_curve),
    "coefficient_paths": _require_model(forecasts.build_coefficient_path_figure),
    "tuning": _require_model(forecasts.build_tuning_figure),
    "coefficients_over_time": _require_model(forecasts.build_coefficient_history_figure),
    "in_sample_regressions": _require_model(regressions.build_in_sample_table),
    "welch_goyal": _require_model(regressions.build_welch_goyal_table),
    "out_of_sample_r2": _require_model(forecasts.build_r2_table),
    "cumulative_squared_error_difference": _require_model(forecasts.build_squared_error_figure),
    "calibration": _require_model(forecasts.build_calibration_figure),
    "what_mattered": _require_model(forecasts.build_importance_figure),
    "effects_against_costs": _require_model(forecasts.build_effect_size_figure),
    "r2_os_by_group": _require_model(forecasts.build_grouped_r2_table),
    "equity": _require_fills(trading.build_equity_figure),
    "pnl_against_the_baselines": _require_fills(trading.build_baseline_figure),
    "drawdown": _require_fills(trading.build_drawdown_figure),
    "performance": _require_fills(trading.build_performance_table),
    "cost_ladder": _require_fills(trading.build_cost_attribution_figure),
    "naive_baselines": trading.build_baseline_table,
    "from_signal_to_trade": trading.build_funnel_table,
    "where_it_breaks": robustness.build_robustness_table,
    "pnl_by_strategy": robustness.build_blend_table,
    "pnl_by_month": robustness.build_monthly_pnl_figure,
    "pnl_by_entry_price": partial(robustness.build_grouped_pnl_figure, "price"),
    "pnl_by_category": partial(robustness.build_grouped_pnl_figure, "category"),
    "pnl_by_side": partial(robustness.build_grouped_pnl_figure, "side"),
    "largest_gains_and_losses": _require_fills(robustness.build_largest_markets_table),
    **SWEEP_EXHIBITS,
    "settings": inputs.build_settings_table,
    "expressions": inputs.build_expression_table,
}
MULTI_RUN_EXHIBITS: dict[str, Callable[[Sequence[RunRecord]], Exhibit | None]] = {
    "runs_compared": comparison.build_comparison_table,
    "held_out": comparison.build_holdout_table,
    "forward_test": comparison.build_forward_test_table,
}
BUILTIN_EXHIBIT_NAMES = (*SINGLE_RUN_EXHIBITS, *MULTI_RUN_EXHIBITS)
