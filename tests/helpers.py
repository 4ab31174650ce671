"""Builders of small markets and rules."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl

from oddsmith.backtest import Costs, run
from oddsmith.data_loaders import from_frames

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"
NO_COSTS = Costs.none()


def make_day(number):
    return datetime(2024, 1, 1, tzinfo=UTC) + timedelta(days=number)


def make_market(name, closes, *, payout=None, resolves=None, volume=None, **metadata):
    """Return a market whose close i is in day i, so known at day i + 1. None means no bar."""
    volumes = volume if isinstance(volume, list) else [volume] * len(closes)
    bars = [
        {"market_id": name, "stamp": make_day(day + 0.25), "close": close, "volume": size}
        for day, (close, size) in enumerate(zip(closes, volumes, strict=True))
        if close is not None
    ]
    resolved_at = None if payout is None else make_day(resolves or len(closes) + 0.5)
    return bars, {"market_id": name, "payout": payout, "resolved_at": resolved_at, **metadata}


def make_liquid_market(name, closes, **metadata):
    """Return a market with ample volume, in which a first price of 0.5 is no placeholder."""
    return make_market(name, closes, **{"volume": 1e6, **metadata})


def build_market_data(*markets, **options):
    bars = pl.DataFrame([bar for bars, _ in markets for bar in bars], infer_schema_length=None)
    return from_frames(bars, pl.DataFrame([metadata for _, metadata in markets]), **options)


def make_scripted_rule(**positions):
    """Return a rule that takes, in each named market, position i at the end of day i."""
    rule = pl.lit(None, pl.Float64)
    for name, stakes in positions.items():
        for day, size in enumerate(stakes):
            if size is not None:
                is_bar = (pl.col("market_id") == name) & (pl.col("time") == make_day(day + 1))
                rule = pl.when(is_bar).then(float(size)).otherwise(rule)
    return rule


def run_scripted_rule(data, *, costs=NO_COSTS, options=None, **positions):
    return run(make_scripted_rule(**positions), data, costs=costs, **(options or {}))


def write_quant_bench(directory, markets, bars, table="bars_daily"):
    for name, frame in {"markets": markets, table: bars}.items():
        (directory / "polymarket" / name).mkdir(parents=True, exist_ok=True)
        frame.write_parquet(directory / "polymarket" / name / "part.parquet")
    return directory


def load_complete_frames(bars, markets):
    return from_frames(bars, markets, selection="complete")


def to_frames(data):
    """Return the bars and markets that `from_frames` turns back into `data`."""
    bars = data.bars.with_columns(
        data.lookup("market_id"), stamp=pl.col("time") - timedelta(minutes=1)
    )
    metadata = data.markets.hstack(data.resolutions.select("payout", resolved_at="settles_at"))
    return bars, metadata.with_columns(created_at="opened_at")


SPECIAL_TEXT = '=<script>alert(1)</script> #a $5 100% & b_c Ü 🎲 \\ "q" `r 1+1` | *x*'


def write_files(directory, texts):
    for path, text in texts.items():
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        (directory / path).write_text(text, encoding="utf-8")
