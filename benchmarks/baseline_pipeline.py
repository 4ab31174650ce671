"""The baseline: a hand-written pipeline of polars, ElasticNetCV and from_orders.

It has the twenty features, label, schedule and sizing of `elastic_net`, and skips what would only
slow it down: validation, the volume filter, fees, order expiry, tests of significance and the report.

    python -m benchmarks.baseline_pipeline DIRECTORY
"""

import sys
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl

HORIZON = 5


def read_tables(
    directory: Path, table: str = "bars_daily", step: str = "1d"
) -> tuple[pl.DataFrame, ...]:
    markets = pl.read_parquet(directory / "polymarket/markets").with_row_index("market")
    markets = markets.with_columns(
        pl.col("clob_token_ids", "outcome_prices").str.json_decode(pl.List(pl.String))
    )
    tokens = pl.concat(
        markets.lazy().select(
            "market", token_id=pl.col("clob_token_ids").list.get(i), second=i == 1
        )
        for i in (0, 1)
    )

    def mirror_second_token(name, opposite):
        return pl.when("second").then(opposite).otherwise(name)

    bars = (
        pl.scan_parquet(directory / "polymarket" / table)
        .join(tokens, on="token_id")
        .group_by("market", time=pl.col("period_start").dt.truncate(step).dt.offset_by(step))
        .agg(
            *(
                mirror_second_token(name, 1 - pl.col(name)).mean().alias(name)
                for name in ("close", "vwap")
            ),
            high=mirror_second_token("high", 1 - pl.col("low")).max(),
            low=mirror_second_token("low", 1 - pl.col("high")).min(),
            volume=(pl.col("volume_usd") / pl.col("vwap")).sum(),
            volume_usd=pl.col("volume_usd").sum(),
            n_buys=mirror_second_token("n_buys", pl.col("n_sells")).sum(),
            n_sells=mirror_second_token("n_sells", pl.col("n_buys")).sum(),
        )
        .collect()
    )
    payout = pl.col("outcome_prices").list.first().cast(pl.Float64)
    return bars, markets.select("market", "created_at", "end_date", payout=payout)


def build_grid(bars: pl.DataFrame, markets: pl.DataFrame, step: str = "1d") -> pl.LazyFrame:
    grid_times = pl.datetime_range(pl.col("time").min(), pl.col("time").max(), step)
    grid = bars.lazy().group_by("market").agg(grid_times).explode("time")
    return (
        grid.join(bars.lazy(), on=["market", "time"], how="left")
        .join(markets.lazy(), on="market")
        .sort("market", "time")
        .with_columns(pl.col("close").forward_fill(), traded=pl.col("close").is_not_null())
        .with_columns(
            pl.col("high", "low", "vwap").fill_null(pl.col("close")),
            pl.col("volume", "volume_usd", "n_buys", "n_sells").fill_null(0),
        )
    )


def build_features(bars_per_day: int = 1) -> dict[str, pl.Expr]:
    """Return the expressions of the features of `elastic_net`, in its order."""
    close, high, low, volume, time = map(pl.col, ("close", "high", "low", "volume", "time"))
    clipped_close = close.clip(0.0005, 0.9995)
    change = close.diff()
    previous = close.shift()
    log_odds = (clipped_close / (1 - clipped_close)).log()

    def sum_window(values, days):
        return values.rolling_sum(days * bars_per_day, min_samples=1)

    def average_window(values, days):
        return values.rolling_mean(days * bars_per_day, min_samples=1)

    def apply_wilder_mean(values):
        return values.ewm_mean(alpha=1 / (7 * bars_per_day), adjust=False)

    def to_days(duration):
        return duration.dt.total_seconds() / 86_400

    highest = high.rolling_max(14 * bars_per_day, min_samples=1)
    lowest = low.rolling_min(14 * bars_per_day, min_samples=1)
    buys = pl.col("n_buys")
    sells = pl.col("n_sells")
    windowed = [
        *(close.diff(days * bars_per_day) for days in (1, 3, 7)),
        log_odds.diff(3 * bars_per_day),
        close - average_window(close, 14),
        close.ewm_mean(span=3 * bars_per_day, adjust=False)
        - close.ewm_mean(span=10 * bars_per_day, adjust=False),
        50 + 50 * apply_wilder_mean(change) / apply_wilder_mean(change.abs()),
        100 * (close - lowest) / (highest - lowest),
        (average_window(change**2, 7) * bars_per_day).sqrt(),
        apply_wilder_mean(pl.max_horizontal(high, previous) - pl.min_horizontal(low, previous)),
        sum_window(buys - sells, 3) / sum_window(buys + sells, 3),
        sum_window(pl.col("volume_usd"), 7).log1p(),
        average_window(volume, 1) / average_window(volume, 14),
        close - sum_window(pl.col("vwap") * volume, 3) / sum_window(volume, 3),
        to_days(time - pl.when("traded").then(time).shift().forward_fill()),
    ]
    row_wise = [
        close * (1 - close) * log_odds,
        log_odds,
        -clipped_close * clipped_close.log(2) - (1 - clipped_close) * (1 - clipped_close).log(2),
        to_days(time - pl.col("created_at")),
        to_days(pl.col("end_date") - time),
    ]
    return {f"x{i}": x for i, x in enumerate([*(x.over("market") for x in windowed), *row_wise])}


def forecast_walk_forward(table: pl.DataFrame, names: list[str], make_model) -> np.ndarray:
    """Refit every 30 days after 180. `table` must be sorted by time."""
    x = table[names].to_numpy()
    y = table["label"].to_numpy()
    x = np.where(np.isfinite(x), x, np.nan)
    result = np.full(len(y), np.nan)
    refit_time = table["time"][0] + timedelta(days=179)
    while refit_time <= table["time"][-1]:
        train = (table["known_at"] <= refit_time).fill_null(False).to_numpy()
        test = (
            table["time"].is_between(refit_time, refit_time + timedelta(days=30), "left").to_numpy()
        )
        model = make_model().fit(x[train], y[train])
        if test.any():
            is_classifier = hasattr(model, "predict_proba")
            result[test] = (
                model.predict_proba(x[test])[:, 1] if is_classifier else model.predict(x[test])
            )
        refit_time += timedelta(days=30)
    return result


def _with_preprocessing(model):
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    return make_pipeline(SimpleImputer(copy=False), StandardScaler(copy=False), model)


def make_elastic_net():
    from sklearn.linear_model import ElasticNetCV
    from sklearn.model_selection import TimeSeriesSplit

    return _with_preprocessing(
        ElasticNetCV(alphas=41, precompute=True, cv=TimeSeriesSplit(5), copy_X=False)
    )


def make_logistic():
    from sklearn.linear_model import LogisticRegressionCV
    from sklearn.model_selection import TimeSeriesSplit

    options = {"solver": "newton-cholesky", "scoring": "neg_log_loss", "l1_ratios": (0,)}
    return _with_preprocessing(
        LogisticRegressionCV(Cs=np.logspace(-7, 0, 15), cv=TimeSeriesSplit(5), **options)
    )


def compute_ta_lib_features(grid: pl.DataFrame, bars_per_day: int) -> pl.DataFrame:
    """Compute the same twenty features, with TA-Lib called on each market's slice of a grid."""
    import talib

    def get_column(name):
        return grid[name].to_physical().cast(pl.Float64).to_numpy(writable=True)

    close, high, low, volume, time = map(get_column, ("close", "high", "low", "volume", "time"))
    buys = get_column("n_buys")
    sells = get_column("n_sells")
    dollars = get_column("volume_usd")
    value = get_column("vwap") * volume
    clipped_close = close.clip(0.0005, 0.9995)
    squares = np.diff(close, prepend=0) ** 2
    log_odds = np.log(clipped_close / (1 - clipped_close))
    net = buys - sells
    gross = buys + sells
    values = np.empty((15, len(close)))
    edges = np.flatnonzero(np.diff(get_column("market"), prepend=-1, append=-1)).tolist()
    for rows in map(slice, edges, edges[1:], strict=False):
        market_close = close[rows]
        bar = (high[rows], low[rows], close[rows])
        values[:14, rows] = (
            *(talib.MOM(market_close, days * bars_per_day) for days in (1, 3, 7)),
            talib.MOM(log_odds[rows], 3 * bars_per_day),
            market_close - talib.SMA(market_close, 14 * bars_per_day),
            talib.EMA(market_close, 3 * bars_per_day) - talib.EMA(market_close, 10 * bars_per_day),
            talib.RSI(market_close, 7 * bars_per_day),
            talib.STOCHF(*bar, 14 * bars_per_day, 1)[0],
            np.sqrt(talib.SMA(squares[rows], 7 * bars_per_day) * bars_per_day),
            talib.ATR(*bar, 7 * bars_per_day),
            talib.SUM(net[rows], 3 * bars_per_day) / talib.SUM(gross[rows], 3 * bars_per_day),
            np.log1p(talib.SUM(dollars[rows], 7 * bars_per_day)),
            talib.MA(volume[rows], bars_per_day) / talib.SMA(volume[rows], 14 * bars_per_day),
            market_close
            - talib.SUM(value[rows], 3 * bars_per_day) / talib.SUM(volume[rows], 3 * bars_per_day),
        )
    traded = grid["traded"].to_numpy()
    values[14, traded] = np.diff(time[traded], prepend=np.nan) / 86_400e6
    values[14, edges[:-1]] = np.nan
    entropy = -clipped_close * np.log2(clipped_close) - (1 - clipped_close) * np.log2(
        1 - clipped_close
    )
    ages = (
        (time - get_column("opened_at")) / 86_400e6,
        (get_column("scheduled_end") - time) / 86_400e6,
    )
    return pl.DataFrame(
        [*values, close * (1 - close) * log_odds, log_odds, entropy, *ages], orient="col"
    )


def simulate_portfolio(table: pl.DataFrame, size_type: str, cash: float, **options):
    """Return the equity for `time`, `market`, `close` and `shares`. A short is the other outcome."""
    import vectorbt as vbt

    rows, columns = (table[name].rank("dense").to_numpy() - 1 for name in ("time", "market"))
    close, size = np.full((2, rows.max() + 1, columns.max() + 1), np.nan)
    close[rows, columns] = table["close"].clip(1e-9)
    size[rows, columns] = table["shares"]
    options |= {
        "size_type": size_type,
        "init_cash": cash,
        "cash_sharing": True,
        "max_orders": table.height,
    }
    return vbt.Portfolio.from_orders(close, size, **options).value()


def main(directory: Path) -> None:
    close = pl.col("close")
    columns = build_features()
    exit_price = pl.coalesce(close.shift(-1 - HORIZON), "payout")
    table = (
        build_grid(*read_tables(directory))
        .with_columns(**columns, label=(exit_price - close.shift(-1)).over("market"))
        .filter("traded")
        .with_columns(
            known_at=pl.when(pl.col("label").is_not_null()).then(
                pl.col("time") + timedelta(days=1 + HORIZON)
            )
        )
        .sort("time")
        .collect()
    )
    table = table.with_columns(
        forecast=pl.Series(forecast_walk_forward(table, list(columns), make_elastic_net)).fill_nan(
            None
        )
    )
    edge = pl.col("forecast").abs() - 0.01
    side = pl.col("forecast").sign()
    entry = pl.when(side > 0).then(close).otherwise(1 - close)
    shares = side * (25_000 * edge / (1 - entry)).clip(0, 1_000) / entry
    target_shares = (
        pl.when((edge > 0) & close.is_between(0.03, 0.97)).then(shares).forward_fill(HORIZON)
    )
    equity = simulate_portfolio(
        table.with_columns(shares=target_shares.shift().fill_null(0).over("market")),
        "targetamount",
        1e5,
    )
    scored = table.drop_nulls(["forecast", "label"])
    r2_os = 1 - ((scored["label"] - scored["forecast"]) ** 2).sum() / (scored["label"] ** 2).sum()
    print(r2_os, equity.iloc[-1])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
