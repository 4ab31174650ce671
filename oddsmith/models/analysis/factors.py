"""CAPM and Fama-French regressions."""

from collections.abc import Sequence

import polars as pl

from oddsmith._core.errors import OddsmithError, make_unknown_name_error, require_columns
from oddsmith.models.estimators.subset_selection import OLS

FACTOR_MODELS = {
    "capm": ("Mkt-RF",),
    "ff3": ("Mkt-RF", "SMB", "HML"),
    "ff5": ("Mkt-RF", "SMB", "HML", "RMW", "CMA"),
}
PERIOD_BY_FREQUENCY = {"daily": "1d", "weekly": "1w", "monthly": "1mo", "annual": "1y"}


def factor_regression(
    returns: pl.DataFrame,
    factors: pl.DataFrame,
    model: str | Sequence[str] = "capm",
    *,
    excess: bool = False,
    errors: str = "plain",
    lags: int | None = None,
) -> pl.DataFrame:
    """Regress excess returns on risk factors.

    Args:
        returns: `date` and one column of returns as fractions, as from `Result.returns`.
        factors: `date`, the factors and the risk-free rate `RF` as fractions, as from `read_french`.
        model: "capm", "ff3", "ff5", or a list of factor names.
        excess: The returns are already net of the risk-free rate, as for a long-short portfolio.
        errors: The type of standard errors, as in `OLS.summary`.
        lags: The number of lags for `errors="hac"`.

    Returns:
        The table of `OLS.summary`, with a row for `alpha` (per period) and for each factor's β.

    Examples:
        >>> import polars as pl
        >>> dates = pl.date_range(pl.date(2024, 1, 1), pl.date(2024, 5, 1), "1mo", eager=True)
        >>> factors = pl.DataFrame({"date": dates, "Mkt-RF": [0.01, -0.02, 0.03, 0.0, 0.02], "RF": 0.0})
        >>> returns = factors.select("date", portfolio=0.01 + 2 * pl.col("Mkt-RF"))
        >>> factor_regression(returns, factors, "capm")["coefficient"].round(4).to_list()
        [0.01, 2.0]
    """
    if isinstance(model, str) and model not in FACTOR_MODELS:
        raise make_unknown_name_error("factor model", model, FACTOR_MODELS)
    factor_names = list(FACTOR_MODELS[model] if isinstance(model, str) else model)
    require_columns(returns.columns, ["date"], "returns")
    require_columns(
        factors.columns, ["date", *factor_names, *([] if excess else ["RF"])], "factors"
    )
    if returns.width != 2:
        raise OddsmithError(
            f"returns must have 2 columns; got {returns.width}.",
            "select date and one column of returns.",
        )
    date = pl.col("date").cast(pl.Date)
    returns = returns.select(date, _return=pl.exclude("date").cast(pl.Float64).fill_nan(None))
    factors = factors.with_columns(date)
    frequency = _infer_frequency(factors)
    if returns.height > 1 and _infer_frequency(returns) != frequency:
        raise OddsmithError(
            f"The returns are {_infer_frequency(returns)}, and the factors {frequency}.",
            "pass both at the same frequency.",
        )
    period_start = date.dt.truncate(PERIOD_BY_FREQUENCY[frequency])
    duplicates = returns.filter(period_start.is_duplicated())
    if duplicates.height:
        raise OddsmithError(
            f"returns has more than one row for the period of {duplicates['date'][0]}.",
            "keep one row per period.",
        )
    if frequency == "daily":
        returns = _compound_to_trading_days(returns, factors)
    excess_return = pl.col("_return") if excess else pl.col("_return") - pl.col("RF")
    joined = returns.with_columns(period_start).join(factors.with_columns(period_start), on="date")
    rows = joined.sort("date").select(excess_return, *factor_names).drop_nulls()
    min_period_count = len(factor_names) + 2
    if rows.height < min_period_count:
        raise OddsmithError(
            f"returns and factors must share at least {min_period_count} periods; got {rows.height}.",
            f"the factors run from {factors['date'].min()!s} to {factors['date'].max()!s}.",
        )
    table = OLS().fit(rows[factor_names], rows["_return"]).summary(errors=errors, lags=lags)
    return table.with_columns(pl.col("term").replace("intercept", "alpha"))


def _compound_to_trading_days(returns: pl.DataFrame, factors: pl.DataFrame) -> pl.DataFrame:
    """Compound each day's return into the next date in `factors`. Prediction markets trade daily."""
    trading_days = factors.select(trading_day="date").sort("trading_day")
    returns = returns.drop_nulls().filter(pl.col("date") >= trading_days["trading_day"][0])
    returns = returns.sort("date").join_asof(
        trading_days, left_on="date", right_on="trading_day", strategy="forward", tolerance="7d"
    )
    by_trading_day = returns.drop_nulls().group_by(date="trading_day")
    return by_trading_day.agg((pl.col("_return") + 1).product() - 1)


def _infer_frequency(table: pl.DataFrame) -> str:
    gap_days = table.select(pl.col("date").sort().diff().dt.total_days().median()).item() or 0
    if gap_days < 5:
        return "daily"
    if gap_days < 20:
        return "weekly"
    return "monthly" if gap_days < 200 else "annual"
