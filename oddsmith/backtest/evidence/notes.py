"""The caveats that are shown with the verdict."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import polars as pl

from oddsmith._core.project import Project
from oddsmith.backtest.evidence.challenges.fill_prices import get_near_resolved_mask
from oddsmith.backtest.evidence.challenges.selection_bias import explain_missing_volume_filter
from oddsmith.backtest.execution import Execution
from oddsmith.backtest.strategy.positions import FunnelStage
from oddsmith.data_loaders import MarketData
from oddsmith.data_loaders.holdout_log import count_holdout_accesses, has_holdout_data
from oddsmith.models import Forecasts
from oddsmith.results.findings import Note, NoteCode
from oddsmith.results.labels import get_label

MIN_FILLS = 30


def create_notes(execution: Execution, project: Project) -> list[Note]:
    """Return the notes on the data, the trading and any forecasts of `execution`."""
    notes = [*_iter_data_notes(execution.data, project), *_iter_trading_notes(execution)]
    if execution.decisions.forecasts is not None:
        notes += _iter_forecast_notes(execution.decisions.forecasts)
    return notes


def _iter_data_notes(data: MarketData, project: Project) -> Iterator[Note]:
    if data.simulated:
        text = "The data is simulated: this says nothing about Polymarket."
        yield Note(code=NoteCode.SIMULATED, text=text)
    if data.selection != "complete" and not data.gated:
        text = (
            "Selection bias is uncorrected: the source may hold only markets that ended up liquid, "
            f"and it {explain_missing_volume_filter(data)}, so it is unknown "
            "when each could have been selected."
        )
        yield Note(code=NoteCode.SELECTION_BIAS, text=text)
    if has_holdout_data(data, project):
        verb = "is" if data.settings.cohort == "held_out" else "includes"
        text = f"This {verb} the holdout split. It is an unbiased test only the first time."
        if project.is_declared:
            text += f" Holdout accesses in this project: {count_holdout_accesses(project)}."
        yield Note(code=NoteCode.HELD_OUT, text=text)


def _iter_trading_notes(execution: Execution) -> Iterator[Note]:
    ledger = execution.ledger
    if ledger.fills.height < MIN_FILLS:
        before, after = _find_funnel_bottleneck(execution.funnel)
        text = (
            f"{'Few' if ledger.fills.height else 'No'} trades. The funnel narrows most from "
            f"{before.remaining:,} ({before.name}) to {after.remaining:,} ({after.name}): {after.hint}"
        )
        yield Note(code=NoteCode.FEW_TRADES, text=text)
    late_fraction = _compute_late_order_fraction(execution)
    if late_fraction > 0.5:
        text = (
            f"For {late_fraction:.0%} of the orders, the next bar came only after the result, so they could "
            "not earn what the strategy saw. Use finer bars, such as --freq hourly."
        )
        yield Note(code=NoteCode.FILLS_AFTER_RESULT, text=text)
    unfilled_orders = ledger.orders.filter(pl.col("filled") != pl.col("shares"))
    if unfilled_orders.height:
        reasons = (
            unfilled_orders["status"].value_counts().sort("count", "status", descending=True).rows()
        )
        unfilled = (unfilled_orders["shares"] - unfilled_orders["filled"]).abs().sum()
        text = (
            f"{unfilled_orders.height:,} of {ledger.orders.height:,} orders did not fill "
            f"completely, leaving {unfilled:,.0f} "
            f"shares ({', '.join(f'{get_label(status)}: {count:,}' for status, count in reasons)})."
        )
        yield Note(code=NoteCode.ORDERS_SHORT, text=text)
    open_count = (ledger.markets["open_shares"] != 0).sum()
    if open_count:
        text = f"Positions still open, valued at their last close: {open_count:,}."
        yield Note(code=NoteCode.OPEN_POSITIONS, text=text)


def _compute_late_order_fraction(execution: Execution) -> float:
    """Return the fraction of entries in unresolved markets whose next bar was near-resolved."""
    data = execution.data
    timeline = execution.timeline
    first_orders = execution.ledger.orders.unique("market_id", keep="first")
    first_orders = first_orders.join(data.markets.select("market_id", "market"), on="market_id")
    decided_at = np.full(len(timeline.payout), -1)
    decided_at[first_orders["market"]] = first_orders["decided_at"].to_physical()
    rows = np.flatnonzero(timeline.time == decided_at[timeline.market])
    is_near_resolved = get_near_resolved_mask(timeline)
    rows = rows[~is_near_resolved[rows] & ~np.isnan(timeline.payout[timeline.market[rows]])]
    is_last = rows == timeline.last_rows[timeline.market[rows]]
    is_late = is_last | is_near_resolved.take(rows + 1, mode="clip")
    return float(is_late.mean()) if len(rows) else 0.0


def _find_funnel_bottleneck(funnel: list[FunnelStage]) -> tuple[FunnelStage, FunnelStage]:
    """Return the two stages with the lowest pass rate, among those that have a hint."""
    pairs = [(before, after) for before, after in pairwise(funnel) if after.hint]
    return min(
        pairs, key=lambda pair: pair[1].remaining / pair[0].remaining if pair[0].remaining else 1
    )


def _iter_forecast_notes(forecasts: Forecasts) -> Iterator[Note]:
    imputed = pl.col("imputed_share")
    excluded = forecasts.features.filter(imputed.is_null())["feature"].to_list()
    if excluded:
        text = (
            f"Excluded, as the source lacks the volume or events for them: {', '.join(excluded)}."
        )
        yield Note(code=NoteCode.FEATURES_LEFT_OUT, text=text)
    sparse_features = forecasts.features.filter(imputed > 0.5).select("feature", imputed).rows()
    if sparse_features:
        feature_text = ", ".join(f"{name} ({fraction:.0%})" for name, fraction in sparse_features)
        text = f"Mostly missing, and imputed with the training mean: {feature_text}."
        yield Note(code=NoteCode.FEATURES_IMPUTED, text=text)
    skipped = forecasts.refits["skipped"].drop_nulls().to_list()
    if skipped:
        text = f"{len(skipped)} of {forecasts.refits.height} refits skipped. {skipped[-1]}"
        yield Note(code=NoteCode.REFITS_SKIPPED, text=text)
    if forecasts.target.caveat:
        yield Note(code=NoteCode.TARGET, text=forecasts.target.caveat)
