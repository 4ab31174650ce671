"""Events: groups of markets (legs) on one question, of which at most one may win."""

from functools import partial

import polars as pl

from oddsmith._core.errors import OddsmithError
from oddsmith.data_loaders.conversion import cast_columns, collect_query
from oddsmith.data_loaders.market_data import MarketData
from oddsmith.data_loaders.schema import TIME

# A table of legs has a row for each market of an event, whether or not the source has its bars.
LEG_COLUMNS: dict[str, pl.DataType] = {
    "market_id": pl.String(),
    "event_id": pl.String(),
    "one_winner": pl.Boolean(),
    "created_at": TIME,
}
MAX_LEGS = 10_000


def extract_legs(markets: pl.DataFrame) -> pl.DataFrame:
    """Return the legs in `markets`, with LEG_COLUMNS.

    Each leg that `n_legs` counts but `markets` does not list gets a row with a null `market_id`.
    """
    columns = cast_columns(markets.schema, LEG_COLUMNS | {"n_legs": pl.Int64()})
    legs = collect_query(markets.lazy().select(columns).drop_nulls("event_id"), "the events")
    events = legs.group_by("event_id", maintain_order=True).agg(
        distinct_flag_count=pl.col("one_winner").drop_nulls().n_unique(),
        one_winner=pl.col("one_winner").any(),
        unlisted_count=pl.col("n_legs").max() - pl.len().cast(pl.Int64),
    )
    inconsistent_events = events.filter(
        (pl.col("distinct_flag_count") > 1) | ~pl.col("unlisted_count").is_between(0, MAX_LEGS)
    )
    if inconsistent_events.height:
        raise OddsmithError(
            f"The rows of event {inconsistent_events['event_id'][0]} contradict each other.",
            "give them the same one_winner, and an n_legs between the number of rows and "
            f"{MAX_LEGS:,}.",
        )
    unlisted_legs = events.filter(pl.col("unlisted_count") > 0).select(
        pl.col("event_id").repeat_by("unlisted_count").explode()
    )
    # Unlisted legs have no listing time. Keeping it for the others would leak which legs are listed.
    has_leg_count = pl.col("n_legs").max().over("event_id").is_not_null()
    legs = legs.with_columns(pl.when(~has_leg_count).then("created_at"))
    legs = pl.concat([legs.drop("one_winner", "n_legs"), unlisted_legs], how="diagonal")
    flags = events.select("event_id", "one_winner")
    return legs.join(flags, on="event_id", maintain_order="left").select(*LEG_COLUMNS)


def require_events(data: MarketData, required_by: str, *, one_winner: bool = False) -> None:
    """Raise an error that names `required_by` if `data` has no events.

    With `one_winner`, at least one event must have that flag.
    """
    if data.legs["one_winner"].any() if one_winner else data.legs.height:
        return
    qualifier = " with one winner" if one_winner else ""
    flag_column = " and one_winner" if one_winner else ""
    hint = f"pass --set data.event_table=FILE, a table of market_id, event_id{flag_column}"
    if data.simulated:
        hint += "; or simulate events with --set data.markets=candidates"
    else:
        hint += "; for Polymarket's ids, pass --set data.event_table=polymarket-users"
    raise OddsmithError(
        f"{required_by} needs events{qualifier}, and {data.source} has none.", f"{hint}."
    )


def get_event_states(data: MarketData) -> pl.DataFrame:
    """Return the point-in-time state of the event of each row of `data.universe()`.

    `event` is the event's index, and `one_winner` its flag. `is_whole` is true if each listed,
    unsettled leg has a bar at this time. `unpaid` is 1 minus the payouts of the settled legs.
    """
    return data.get_or_compute("event states", partial(_compute_event_states, data), always=True)


def _compute_event_states(data: MarketData) -> pl.DataFrame:
    """Count each leg from its listing time. Counting it earlier would leak that it will be listed."""
    bars = data.universe("market", "time")
    markets = data.resolutions.with_columns(data.markets["event_id"])
    legs = data.legs
    events = legs.group_by("event_id").agg(pl.col("one_winner").first()).with_row_index("event")
    markets = markets.join(events, on="event_id", how="left", maintain_order="left")
    listings = legs.join(events, on="event_id").select(
        "event", time=pl.col("listed_at").fill_null(pl.lit(0).cast(TIME)), open_legs=1, paid=0.0
    )
    # A market can still have a bar at its settlement time.
    settlements = markets.drop_nulls(["event", "settles_at"]).select(
        "event", time=pl.col("settles_at").dt.offset_by("1us"), open_legs=-1, paid="payout"
    )
    changes = pl.concat([listings, settlements]).group_by("event", "time").sum().sort("time")
    states = changes.with_columns(pl.col("open_legs", "paid").cum_sum().over("event"))

    rows = markets["event", "one_winner"][bars["market"]].with_columns(bars["time"])
    event_times = rows.group_by("event", "time").len("traded_legs").drop_nulls().sort("time")
    event_times = event_times.join_asof(states, on="time", by="event", check_sortedness=False)
    rows = rows.join(event_times, on=["event", "time"], how="left", maintain_order="left")
    return rows.select(
        "event",
        pl.col("one_winner").fill_null(False),
        is_whole=(pl.col("traded_legs") >= pl.col("open_legs")).fill_null(False),
        unpaid=(1 - pl.col("paid")).clip(0),
    )
