"""Polymarket's fee schedule, tick size and lot size."""

from datetime import UTC, datetime, timedelta

import polars as pl

from oddsmith.venues.venue import FeeRule, Venue

JULY_2026_RATES = {
    "crypto": 0.07,
    **dict.fromkeys(("sports", "economics", "culture", "weather", "other"), 0.05),
    **dict.fromkeys(("politics", "finance", "tech", "science_tech", "mentions"), 0.04),
    "geopolitics": 0.0,
}
# Only crypto and sports are documented for earlier months; the rest use July's rates.
_APRIL_RATES = JULY_2026_RATES | {"crypto": 0.072, "sports": 0.03}
_MAY_RATES = _APRIL_RATES | {"crypto": 0.07}


def _make_2026_date(month: int, day: int) -> datetime:
    return datetime(2026, month, day, tzinfo=UTC)


def _is_listed_since(month: int, day: int) -> pl.Expr:
    return pl.col("opened_at") >= _make_2026_date(month, day)


_is_crypto = pl.col("category") == "crypto"
# 5-minute and 15-minute markets are listed just over a day before their end.
_is_short_crypto = _is_crypto & (pl.col("scheduled_length") <= timedelta(hours=25))
_is_new_crypto = _is_crypto & _is_listed_since(3, 6)
_market_text = pl.concat_str("question", "category", "event_id", separator=" ", ignore_nulls=True)
_is_ncaab_or_serie_a = _market_text.str.contains(r"(?i)\b(ncaab|serie[ -]a)\b")
# The fee changes of March applied only to markets that were listed afterwards.
_has_spring_fee = _is_listed_since(3, 30) | _is_short_crypto | _is_new_crypto | _is_ncaab_or_serie_a

POLYMARKET = Venue(
    name="Polymarket",
    fee_rules=(
        FeeRule(
            _make_2026_date(1, 5),
            {"crypto": 0.25},
            power=2,
            on_value=1,
            market_filter=_is_short_crypto,
        ),
        FeeRule(
            _make_2026_date(2, 18),
            {"other": 0.0175},
            power=1,
            on_value=1,
            market_filter=_is_ncaab_or_serie_a,
        ),
        FeeRule(
            _make_2026_date(3, 6),
            {"crypto": 0.25},
            power=2,
            on_value=1,
            market_filter=_is_new_crypto,
        ),
        FeeRule(_make_2026_date(3, 30), _APRIL_RATES, market_filter=_has_spring_fee),
        FeeRule(_make_2026_date(5, 22), _MAY_RATES, market_filter=_has_spring_fee),
        FeeRule(_make_2026_date(7, 10), JULY_2026_RATES),
    ),
    tick=0.01,
    fine_tick=0.001,
    fine_tick_threshold=0.04,
    size_decimals=2,
    minimum_shares=5,
)
