"""Conversion of the winners in a user's tables to the payout of each market's first outcome."""

import re
from dataclasses import dataclass

import polars as pl

from oddsmith._core.errors import OddsmithError
from oddsmith.data_loaders.settings import DataSettings, WinnerMeaning
from oddsmith.data_loaders.user_tables.column_mapping import normalize_name
from oddsmith.data_loaders.user_tables.outcomes import is_second_outcome

TRUE_VALUES = ["1", "true", "yes", "y", "ja", "wahr"]
FALSE_VALUES = ["0", "false", "no", "n", "nein", "falsch"]
SPLIT_VALUES = ["0.5", "0,5", "50/50", "50-50", "split"]
FLAG_PAYOUTS = (
    dict.fromkeys(TRUE_VALUES, 1.0)
    | dict.fromkeys(FALSE_VALUES, 0.0)
    | dict.fromkeys(SPLIT_VALUES, 0.5)
)
MEANING_DESCRIPTIONS = {
    "first": "says whether the first outcome won",
    "row": "says whether its row's outcome won",
    "index": "gives the winner's index, from 0",
}
_market_id = pl.col("market_id")
_flag = pl.col("flag")
_winner = pl.col("winner").str.to_lowercase()
_is_flag = _winner.is_in(list(FLAG_PAYOUTS))
_is_digit = pl.col("payout").is_null() & _winner.is_in(["0", "1"])


@dataclass
class WinnerSource:
    """The winners according to one source: the prices, a metadata table or `data.winner`.

    Attributes:
        location: The path or description that error messages show.
        rows: `market_id`, the row's outcome `label`, and a `winner` or a `payout`.
        column: The original name of the winner column.
        lists_outcomes: Whether each row represents an outcome or a token, rather than a price.
    """

    location: str
    rows: pl.DataFrame
    column: str = "winner"
    lists_outcomes: bool = False

    def get_named_winners(self) -> pl.DataFrame:
        """Return `market_id` and `outcome` for the winners that are names rather than flags."""
        return self.rows.filter(~_is_flag).select("market_id", outcome="winner")


def expand_winner_option(winner: str, series: pl.DataFrame) -> pl.DataFrame:
    """Convert `winner`, the name of an outcome or of an event's winning market, to table rows."""
    markets = series.drop_nulls("market_id").unique("market_id")
    is_winning_market = pl.any_horizontal(
        pl.col("market_id", "question").str.to_lowercase() == winner.lower()
    ).fill_null(False)
    if not markets.select(is_winning_market.any()).item():
        return markets.select("market_id", winner=pl.lit(winner))
    event_markets = markets.filter(is_winning_market.any().over("event_id"))
    return event_markets.select("market_id", payout=is_winning_market.cast(pl.Float64))


def resolve_winning_markets(rows: pl.DataFrame, market_ids: pl.Series) -> pl.DataFrame:
    """Replace each `winner` that names one of `market_ids` with a `payout`.

    For example, the winner "Teal" pays 1 in the market "East/Teal" and 0 in "East/Plum".
    """
    winning_id = _market_id.str.extract(r"^(.*/)").fill_null("") + pl.col("winner")
    is_market_name = winning_id.is_in(market_ids.implode()) & pl.col("label").is_null() & ~_is_flag
    is_market_name = is_market_name.fill_null(False)
    market_payout = (winning_id == _market_id).cast(pl.Float64)
    return rows.with_columns(
        payout=pl.when(is_market_name).then(market_payout).otherwise("payout"),
        winner=pl.when(~is_market_name).then("winner"),
    )


def compute_payouts(
    source: WinnerSource, markets: pl.DataFrame, settings: DataSettings
) -> tuple[pl.DataFrame, str | None]:
    """Compute the payouts that `source` implies.

    Args:
        source: The winners, as outcome names, flags or numbers.
        markets: The result of `order_outcomes`, with `has_unnamed_tokens`.
        settings: Supplies `winner_means`.

    Returns:
        Rows of `market_id` and its first outcome's `payout`; and a log line on how flags or
        numbers were interpreted, or None if there were none.
    """
    rows = _parse_winners(source, markets)
    named_payouts = rows.drop_nulls("named_payout").select("market_id", payout="named_payout")
    flag_rows = rows.filter(pl.col("named_payout").is_null())
    if flag_rows.is_empty():
        return named_payouts, None
    _validate_flags(flag_rows, source)
    meaning = _infer_meaning(flag_rows, source, settings)
    if meaning == "row":
        is_unresolved = (_flag.max() == 0) & (pl.col("label").n_unique() == 2)
        flag_rows = flag_rows.filter(~is_unresolved.over("market_id"))
        is_inverted = is_second_outcome()
    else:
        _validate_outcome_order(flag_rows, source, meaning)
        is_inverted = _is_digit & (meaning == "index")
    payout = pl.when(is_inverted).then(1 - _flag).otherwise(_flag).round(9)
    payouts = pl.concat([named_payouts, flag_rows.select("market_id", payout=payout)])
    return payouts, f"The column {source.column} {MEANING_DESCRIPTIONS[meaning]}."


def _parse_winners(source: WinnerSource, markets: pl.DataFrame) -> pl.DataFrame:
    """Interpret each winner both as an outcome name (`named_payout`) and as a number (`flag`)."""
    rows = (
        source.rows.select("market_id", "label", "winner", "payout")
        .join(markets, on="market_id")
        .filter(pl.any_horizontal(pl.col("winner", "payout").is_not_null()))
        .with_columns(
            flag=pl.coalesce("payout", _winner.replace_strict(FLAG_PAYOUTS, default=None))
        )
    )
    is_name = pl.col("payout").is_null() & ~_is_digit
    if _has_flags_by_outcome(rows):  # Then "yes" and "no" are flags, not outcome names.
        is_name &= _flag.is_null()
    payout = (
        pl.when(_winner == pl.col("first_outcome").str.to_lowercase())
        .then(1.0)
        .when(_winner == pl.col("second_outcome").str.to_lowercase())
        .then(0.0)
    )
    return rows.with_columns(named_payout=pl.when(is_name).then(payout))


def _has_flags_by_outcome(rows: pl.DataFrame) -> bool:
    """Return whether some market in `rows` has several outcomes and several flag values."""
    by_market = rows.drop_nulls(["label", "flag"]).group_by("market_id")
    distinct_counts = by_market.agg(pl.col("label", "flag").n_unique())
    return bool(((distinct_counts["label"] > 1) & (distinct_counts["flag"] > 1)).any())


def _infer_meaning(
    flag_rows: pl.DataFrame, source: WinnerSource, settings: DataSettings
) -> WinnerMeaning:
    """Return `settings.winner_means`, or infer it from `flag_rows`. Raise if it is ambiguous."""
    if settings.winner_means is not None:
        return settings.winner_means
    if _has_flags_by_outcome(flag_rows):
        return "row"
    may_be_index = (
        re.search("winningoutcome|index|idx", normalize_name(source.column))
        or "0" in flag_rows["first_outcome"]
    )
    if not (may_be_index and flag_rows.select(_is_digit.any()).item()):
        both_win = ((_flag > 0.5).all() & (pl.col("label").n_unique() > 1)).over("market_id")
        if not flag_rows["label"].count() or flag_rows.select(both_win.any()).item():
            return "first"
        if source.lists_outcomes:
            return "row"
        # "first" and "row" differ only for a market whose rows are all of its second outcome.
        if flag_rows.filter(is_second_outcome().all().over("market_id"), _flag != 0.5).is_empty():
            return "first"
    raise OddsmithError(
        f"{source.location}: the meaning of column {source.column!r} is ambiguous.",
        "pass --set data.winner_means=index if it is the winner's index, with 0 for the first "
        "outcome; =first if it says whether the first outcome won; or =row if it says whether its "
        "own row's outcome won.",
    )


def _validate_flags(flag_rows: pl.DataFrame, source: WinnerSource) -> None:
    invalid_rows = flag_rows.filter(_flag.is_null())
    if invalid_rows.height:
        row = invalid_rows.sort("market_id").row(0, named=True)
        raise OddsmithError(
            f"{source.location}: the winner {row['winner']!r} is not an outcome of market "
            f"{row['market_id']}.",
            f"write {row['first_outcome'] or 'Yes'} or {row['second_outcome'] or 'No'}, or leave "
            "it empty.",
        )


def _validate_outcome_order(
    flag_rows: pl.DataFrame, source: WinnerSource, meaning: WinnerMeaning
) -> None:
    """Raise if `meaning` depends on an outcome order that is unknown.

    Token ids imply no order, and an index does not refer to alphabetical order.
    """
    is_unordered = pl.col("has_unnamed_tokens") | (~pl.col("is_ordered") & (meaning == "index"))
    unordered_rows = flag_rows.filter(is_unordered, _flag != 0.5)
    if unordered_rows.height:
        raise OddsmithError(
            f"{source.location} gives a winner of market {unordered_rows['market_id'].sort()[0]}, "
            "but no column says which of its two tokens is Yes, or first.",
            "add a column outcome or outcome_index, or pass --set data.winners=FILE with those "
            "columns and token_id.",
        )
