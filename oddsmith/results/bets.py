"""Fills grouped into bets."""

import numpy as np
import polars as pl

from oddsmith.engine.ledger import Ledger, compute_signed_shares
from oddsmith.venues.polymarket import POLYMARKET
from oddsmith.venues.pricing import to_outcome_price


def group_fills_into_bets(ledger: Ledger) -> pl.DataFrame:
    """Return a row for each bet, from its entry to its exit, settlement or last close."""
    shares = pl.col("shares")
    price = pl.col("price")
    bought = shares.clip(0)
    # Counted in whole lots, a position that has been sold is exactly 0.
    lots = (compute_signed_shares() * 10**POLYMARKET.size_decimals).round().cast(pl.Int64)
    is_entry = (lots.cum_sum() - lots).over("market_id") == 0
    bets = (
        ledger.fills.sort("market_id", maintain_order=True)
        .group_by(is_entry.cum_sum().alias("bet"), maintain_order=True)
        .agg(
            pl.col("market_id", "outcome").first(),
            decided_at=pl.col("decided_at").first(),
            entered_at=pl.col("filled_at").first(),
            last_reason=pl.col("reason").last(),
            last_fill=pl.col("filled_at").last(),
            shares=bought.sum(),
            unsold=shares.sum().round(POLYMARKET.size_decimals),
            bought=(bought * price).sum(),
            spread=(pl.col("spread") * (shares > 0)).sum(),
            paid=(shares * price + pl.col("fee")).sum(),
        )
    )
    market_states = ledger.markets.select(
        "market_id", "category", "last_price", "resolved", "cluster"
    ).join(ledger.settlements.select("market_id", settled_at="time"), on="market_id", how="left")
    unsold = pl.col("unsold")
    final_value = to_outcome_price(pl.col("outcome"), pl.col("last_price"))
    unsold_exit_reason = (
        pl.when("resolved").then(pl.lit("settlement")).otherwise(pl.lit("still open"))
    )
    return bets.join(market_states, on="market_id", maintain_order="left").select(
        "market_id",
        "category",
        "cluster",
        "outcome",
        "decided_at",
        "entered_at",
        "shares",
        "bought",
        left_at=pl.when(unsold == 0).then("last_fill").otherwise("settled_at"),
        sold=unsold == 0,
        left_by=pl.when(unsold == 0).then("last_reason").otherwise(unsold_exit_reason),
        entry_price=(pl.col("bought") - pl.col("spread")) / shares,
        # Sold bets count too: whether a bet lasts until settlement depends on how it turns out.
        payout=pl.when("resolved").then(final_value),
        pnl=unsold * final_value - pl.col("paid"),
    )


def create_inputs_table(
    names: list[str], values: np.ndarray, contributions: np.ndarray
) -> pl.DataFrame:
    """Return `bet`, `feature`, `value` and `contribution` from two arrays of bets by features."""
    bets, features = np.indices(values.shape, dtype=np.uint32).reshape(2, values.size)
    return pl.DataFrame(
        {
            "bet": bets,
            "feature": pl.Series(names, dtype=pl.Enum(names)).gather(features),
            "value": pl.Series(values.ravel(), nan_to_null=True),
            "contribution": pl.Series(contributions.ravel(), nan_to_null=True),
        }
    )
