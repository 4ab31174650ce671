"""Plausibility checks that detect a misinterpreted price table."""

import numpy as np
import polars as pl

from oddsmith._core.errors import OddsmithError
from oddsmith.data_loaders.indexing import iter_market_batches
from oddsmith.data_loaders.user_tables.price_series import ParsedTable

# A last price is decisive if it is within this distance of 0 or 1.
DECISIVE_DISTANCE = 0.2
# Winners are rejected if more than this fraction of the decisive favourites lost, and that many
# upsets are significant at this level.
MAX_UPSET_FRACTION = 0.2
UPSET_SIGNIFICANCE_LEVEL = 0.02
# The minimum evidence for a constant volume, a cumulative volume and mixed outcomes.
MIN_VOLUME_STEPS = 3
MIN_VOLUME_INCREASES = 8
MIN_FLIPS = 4
_SERIES_KEY = ["market", "outcome"]
_VOLUME_ROLES = ("volume", "volume_usd")


def validate_rows(
    rows: pl.DataFrame, markets: pl.DataFrame, parsed_tables: list[ParsedTable]
) -> pl.DataFrame:
    """Validate the prices and volumes in `rows`.

    Args:
        rows: The rows of all tables, with `market` and `outcome` indices.
        markets: The table that `market` indexes.
        parsed_tables: The tables that `rows` came from.

    Returns:
        `market` and the `last_price` of its first outcome, computed in the same pass.
    """
    volume_columns = [name for name in _VOLUME_ROLES if name in rows][:1]
    has_explicit_outcome = any(
        "outcome" in parsed.layout.mapping.explicit_roles for parsed in parsed_tables
    )
    close = pl.col("close")
    first_outcome_price = pl.when(pl.col("outcome") == 1).then(1 - close).otherwise(close)
    last_price = first_outcome_price.get(pl.col("stamp").arg_max())
    last_prices = [pl.DataFrame(schema={"market": pl.UInt32, "last_price": pl.Float64})]
    volume_summaries = []
    selected = rows.select(*_SERIES_KEY, "stamp", "close", "is_trade", *volume_columns)
    for batch in iter_market_batches(selected):
        batch = batch.drop_nulls(["stamp", "close"]).sort(*_SERIES_KEY, "stamp")
        _validate_unique_prices(batch.filter(~pl.col("is_trade")), markets, parsed_tables)
        if not has_explicit_outcome:
            _validate_single_outcome(batch, markets, parsed_tables)
        last_prices.append(batch.group_by("market").agg(last_price=last_price))
        if volume_columns:
            volume_summaries.append(_summarize_volume(batch, volume_columns[0]))
    if volume_summaries:
        _validate_volumes(pl.concat(volume_summaries), markets, parsed_tables)
    return pl.concat(last_prices)


def validate_winners(markets: pl.DataFrame, last_prices: pl.DataFrame) -> None:
    """Raise if the payouts in `markets` contradict `last_prices` more often than upsets explain."""
    from scipy.special import pdtrc

    last_price = pl.col("last_price")
    payout = pl.col("payout")
    decisive = (
        markets.with_row_index("market")
        .join(last_prices, on="market")
        .filter(payout.is_in([0.0, 1.0]), (last_price - 0.5).abs() >= 0.5 - DECISIVE_DISTANCE)
    )
    upsets = decisive.filter((payout - last_price).abs() > 0.5).sort("market_id")
    longshot_prices = np.minimum(decisive["last_price"], 1 - decisive["last_price"])
    # Allow twice the implied probability, because longshots can be underpriced.
    expected_upsets = (2 * longshot_prices + 0.005).sum()
    if (
        upsets.height > MAX_UPSET_FRACTION * decisive.height
        and pdtrc(upsets.height - 1, expected_upsets) < UPSET_SIGNIFICANCE_LEVEL
    ):
        row = upsets.row(0, named=True)
        raise OddsmithError(
            f"In {upsets.height:,} of {decisive.height:,} markets, the winner is not the favourite "
            f"at the last price. In {row['market_id']}, {row['first_outcome'] or 'Yes'} has a last "
            f"price of {row['last_price']:g} and a payout of {row['payout']:g}.",
            "check which outcome the prices are of (data.columns.outcome), and what the winners mean "
            "(data.winner_means). If both are correct, pass --set data.trust_winners=true.",
        )


def validate_price_scale(parsed_tables: list[ParsedTable]) -> None:
    """Raise if, with `data.cents`, only some of `parsed_tables` have all prices below one cent."""
    suspect_tables = [
        parsed
        for parsed in parsed_tables
        if (parsed.rows["close"] < 0.01).all() and parsed.rows["close"].sum()
    ]
    if suspect_tables and len(suspect_tables) < len(parsed_tables):
        raise OddsmithError(
            f"No price in {suspect_tables[0].layout.table.location} reaches 1, so it may not be "
            "in cents.",
            "multiply its prices by 100. If they are correct, convert all tables to prices from 0 "
            "to 1.",
        )


def validate_outcome_column(parsed: ParsedTable) -> None:
    """Raise if a column "outcome" is constant within each market, since it may be the winner."""
    layout = parsed.layout
    mapping = layout.mapping
    is_unambiguous = "outcome" in mapping.explicit_roles or any(
        role in mapping for role in ("token_id", "winner", "payout")
    )
    if (
        is_unambiguous
        or layout.row_type != "prices"
        or not mapping.has_matching_name("outcome", "^outcome$")
    ):
        return
    label = pl.col("outcome").str.to_lowercase()
    by_market = parsed.series.drop_nulls("outcome").group_by(
        "market_id" if "market_id" in parsed.series else pl.lit(0)
    )
    labels = by_market.agg(
        count=label.n_unique(), may_be_result=label.is_in(["no", "false", "0", "1"]).any()
    )
    if (labels["count"] == 1).all() and labels["may_be_result"].any():
        name = mapping["outcome"]
        raise OddsmithError(
            f"{layout.table.location}: column {name!r} has one value for each market. "
            "It may be the winner, or the outcome that the prices are of.",
            f"pass --set data.columns.winner={name} for the first, or "
            f"data.columns.outcome={name} for the second.",
        )


def _validate_unique_prices(
    prices: pl.DataFrame, markets: pl.DataFrame, parsed_tables: list[ParsedTable]
) -> None:
    """Raise if a series in the sorted `prices` has two different prices at one timestamp."""
    is_same_timestamp = pl.all_horizontal(
        pl.col(name) == pl.col(name).shift() for name in (*_SERIES_KEY, "stamp")
    )
    conflicts = prices.with_columns(previous_close=pl.col("close").shift()).filter(
        is_same_timestamp, (pl.col("close") - pl.col("previous_close")).abs() > 1e-9
    )
    if conflicts.is_empty():
        return
    row = conflicts.row(0, named=True)
    layout = parsed_tables[0].layout
    candidates = layout.mapping.list_unused_columns(layout.table)
    if len(parsed_tables) > 1:
        candidates.append("file")
    key = ",".join([*layout.mapping.key, "NAME"])
    choices = f", with one of these as NAME: {', '.join(candidates)}" if candidates else ""
    raise OddsmithError(
        f"Market {markets['market_id'][row['market']]} has two prices at "
        f"{row['stamp']:%Y-%m-%d %H:%M}: {row['previous_close']:g} and {row['close']:g}.",
        f"if they belong to two markets, pass --set data.columns.market_id={key}{choices}. If they "
        "belong to its two outcomes, pass data.columns.outcome=NAME. If they are trades, pass "
        "data.layout=trades.",
    )


def _validate_single_outcome(
    rows: pl.DataFrame, markets: pl.DataFrame, parsed_tables: list[ParsedTable]
) -> None:
    """Raise if a series in `rows` alternates between p and 1 − p, as mixed Yes and No prices do."""
    price = pl.col("close")
    previous_price = price.shift()
    is_flip = ((price + previous_price - 1).abs() < 0.05) & ((price - previous_price).abs() > 0.2)
    counts = rows.group_by(_SERIES_KEY).agg(flip_count=is_flip.sum(), row_count=pl.len())
    flip_count = pl.col("flip_count")
    mixed = counts.filter(flip_count >= pl.max_horizontal(MIN_FLIPS, pl.col("row_count") / 5))
    if mixed.height <= counts.height / 100:  # One market in hundreds flips a few times by chance.
        mixed = mixed.filter(flip_count >= 2 * MIN_FLIPS)
    if mixed.height:
        layout = parsed_tables[0].layout
        unused_columns = ", ".join(layout.mapping.list_unused_columns(layout.table))
        choices = f" Unused columns: {unused_columns}." if unused_columns else ""
        raise OddsmithError(
            f"The price of market {markets['market_id'][mixed['market'].sort()[0]]} alternates "
            "between p and 1 − p, as if it mixed both outcomes.",
            "name the column that distinguishes them with --set data.columns.outcome=NAME, or pass "
            f"=none if there is only one outcome.{choices}",
        )


def _summarize_volume(rows: pl.DataFrame, volume_column: str) -> pl.DataFrame:
    """Count, for each series in `rows`, how often `volume_column` increases and decreases."""
    volume = pl.col(volume_column)
    change = volume.filter(~pl.col("is_trade")).diff()
    return rows.group_by(_SERIES_KEY).agg(
        value_count=volume.count(),
        max_volume=volume.max(),
        step_count=change.count(),
        increase_count=(change > 0).sum(),
        decrease_count=(change < 0).sum(),
    )


def _validate_volumes(
    summaries: pl.DataFrame, markets: pl.DataFrame, parsed_tables: list[ParsedTable]
) -> None:
    """Raise if `summaries` show a volume that is missing for some markets, or is a total."""
    mapping = next(
        parsed.layout.mapping
        for parsed in parsed_tables
        if any(role in parsed.rows for role in _VOLUME_ROLES)
    )
    role = "volume" if "volume" in mapping else "volume_usd"
    ignore_options = " ".join(
        f"--set data.columns.{name}=none" for name in _VOLUME_ROLES if name in mapping
    )
    missing = summaries.filter(pl.col("value_count").sum().over("market") == 0)
    if 0 < missing.height < summaries.height:
        raise OddsmithError(
            f"Market {markets['market_id'][missing['market'].sort()[0]]} has no volume, but other "
            "markets do. Its bars would count as untraded.",
            f"add its volume, remove the market, or ignore all volume: {ignore_options}.",
        )
    step_count = int(summaries["step_count"].sum())
    increase_count = int(summaries["increase_count"].sum())
    decrease_count = int(summaries["decrease_count"].sum())
    maxima = summaries.filter(pl.col("step_count") > 0)["max_volume"].drop_nulls().unique()
    # The same integer in every market is a placeholder, not a lifetime total.
    is_placeholder = len(maxima) == 1 and maxima[0] % 1 == 0
    is_constant = (
        step_count >= MIN_VOLUME_STEPS
        and increase_count == decrease_count == 0
        and not is_placeholder
    )
    is_cumulative = increase_count >= max(MIN_VOLUME_INCREASES, 20 * decrease_count)
    if role not in mapping.explicit_roles and (is_constant or is_cumulative):
        behaviour = "never changes" if is_constant else "almost never decreases"
        raise OddsmithError(
            f"Column {mapping[role]!r} {behaviour} within a market, so it looks like a total "
            "rather than the volume of each row.",
            f"ignore it: {ignore_options}. If it is correct, pass --set "
            f"data.columns.{role}={mapping[role]}.",
        )
