"""A run's tables and findings, and the views of them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from oddsmith._core.console import make_printable
from oddsmith._core.errors import OddsmithError, make_unknown_name_error
from oddsmith.charts import Figure
from oddsmith.charts.number_format import assign_bins, deduplicate_names
from oddsmith.data_loaders import MarketData
from oddsmith.engine.ledger import Ledger
from oddsmith.engine.vectorbt_export import export_to_vectorbt
from oddsmith.models import Forecasts
from oddsmith.models.walk_forward.forecasts import PRICE_BANDS
from oddsmith.results.explanation import Explanation, explain_market
from oddsmith.results.findings import BlendPartMetrics, Findings
from oddsmith.results.plots import plot_cumulative_pnl, plot_market
from oddsmith.results.summary import to_summary
from oddsmith.results.summary_text import format_findings


@dataclass(frozen=True, eq=False, repr=False)
class RunRecord(Ledger):
    """The tables and findings of a finished run. Printing it shows the verdict.

    `backtest.Result` documents its attributes.
    """

    findings: Findings
    bets: pl.DataFrame
    bet_inputs: pl.DataFrame
    baselines: pl.DataFrame
    exclusions: pl.DataFrame
    indicators: pl.DataFrame
    correlations: pl.DataFrame
    prices: pl.DataFrame
    categories: pl.DataFrame
    calibration: pl.DataFrame
    sources: dict[str, str]
    forecasts: Forecasts | None = None
    trials: pl.DataFrame | None = None
    data: MarketData | None = None

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The `findings` as plain data, as in summary.json."""
        return to_summary(self.findings)

    @property
    def pnl(self) -> float:
        """Final equity less the initial cash, in dollars."""
        return self.findings.trial.pnl

    @property
    def edge_found(self) -> bool:
        return self.findings.verdict.edge_found

    def returns(self, period: str = "daily") -> pl.DataFrame:
        """Return the account's `return` in each period, by the period's first `date`.

        Args:
            period: "daily", "monthly" or "annual".
        """
        units = {"daily": "1d", "monthly": "1mo", "annual": "1y"}
        if period not in units:
            raise make_unknown_name_error("period", period, units)
        periods = self.days.group_by(pl.col("date").dt.truncate(units[period]), maintain_order=True)
        return periods.agg((pl.col("return") + 1).product() - 1)

    def pnl_by(self, group: str) -> pl.DataFrame:
        """Return a frame with the `pnl` of each member of a group.

        Args:
            group: "category", "price" (the band at entry), "side" (the outcome that was bought),
                "market", "month", "year", or for a blend "strategy".
        """
        periods = {"month": "%Y-%m", "year": "%Y"}
        if group in periods:
            period = pl.col("date").dt.strftime(periods[group]).alias(group)
            return self.days.group_by(period, maintain_order=True).agg(pl.col("pnl").sum())
        if group == "strategy":
            single_part = BlendPartMetrics(
                name=self.findings.trial.name, weight=1, pnl=self.pnl, pnl_alone=self.pnl
            )
            parts = [part.model_dump() for part in self.findings.parts or [single_part]]
            return pl.DataFrame(parts).rename({"name": group})
        keys = {
            "category": pl.col("category").fill_null("unknown"),
            "price": assign_bins(pl.col("entry_price"), PRICE_BANDS),
            "side": pl.col("outcome").replace_strict({0: "first outcome", 1: "second outcome"}),
            "market": pl.col("market_id"),
        }
        if group not in keys:
            raise make_unknown_name_error("grouping", group, [*keys, *periods, "strategy"])
        table = self.bets.group_by(keys[group].alias(group)).agg(
            pl.len().alias("bets"), pl.col("bought", "pnl").sum()
        )
        return table.sort(group).cast({group: pl.String})

    def explain(self, market_id: str) -> Explanation:
        """Explain each bet in a traded market: its features, forecast, edge and exit reason.

        Args:
            market_id: A market in `markets`.

        Returns:
            An `Explanation`, which prints as text.

        Examples:
            >>> from oddsmith import strategies
            >>> from oddsmith.backtest import run
            >>> from oddsmith.data_loaders import load
            >>> result = run(strategies.get("always_no"), load("simulated", n_markets=20))
            >>> result.explain(result.markets["market_id"][0]).bets["left_by"].to_list()
            ['settlement']
        """
        return explain_market(
            self._get_market(market_id),
            self.bets,
            self.bet_inputs,
            self.forecasts,
            simulated=self.findings.trial.simulated,
        )

    def plot(self, market_id: str | None = None) -> Figure:
        """Plot the price, fair price and fills of `market_id`, or without it the cumulative P&L."""
        if market_id is None:
            return plot_equity([self])
        return plot_market(
            self._get_market(market_id),
            self.prices,
            self.fills,
            self.forecasts,
            simulated=self.findings.trial.simulated,
        )

    def importance(self) -> pl.DataFrame:
        """Return the R²_OS that a scikit-learn model loses when each feature is shuffled."""
        if self.forecasts is None:
            raise OddsmithError("This run has no forecasts.", "run a ModelStrategy.")
        return self.forecasts.importance()

    def effects(self) -> pl.DataFrame:
        """Return the effect in `cents` of one standard deviation of each feature, at the last refit.

        `cost_cents` is what a bet cost on average. An effect below it cannot be traded alone.
        """
        if self.forecasts is None or self.forecasts.coefficients.is_empty():
            raise OddsmithError(
                "This run has no coefficients.",
                "for a model that is not linear, see result.importance().",
            )
        latest = self.forecasts.coefficients.filter(pl.col("time") == pl.col("time").max())
        cost = 100 * pl.lit(self.findings.evidence.trade_cost, pl.Float64)
        table = latest.select("feature", "cents", cost_cents=cost)
        return table.sort(pl.col("cents").abs(), descending=True, maintain_order=True)

    def to_vectorbt(self, markets: Iterable[str] | None = None) -> Any:
        """Return a `vectorbt.Portfolio` of `markets` (by default all), with a column per outcome.

        It has a row for each midnight. A settlement is a sale at the payout. Past 5 million cells
        in a whole run, a column is a "lane" that holds one position after another.
        """
        if self.data is None:
            raise OddsmithError(
                "A saved run does not hold its prices.",
                "call oddsmith.research.rerun(directory).to_vectorbt().",
            )
        if markets is None:
            return export_to_vectorbt(self, self.data, None)
        return export_to_vectorbt(
            self, self.data, [markets] if isinstance(markets, str) else [*markets]
        )

    def _get_market(self, market_id: object) -> dict[str, Any]:
        """Return a market's row in `markets`."""
        rows = self.markets.filter(market_id=str(market_id))
        if rows.is_empty():
            largest = self.markets.top_k(1, by=pl.col("pnl").abs())["market_id"]
            raise OddsmithError(
                f"Market {market_id!r} was not traded in this run.",
                f"choose one from the run's table of markets, such as {largest[0]!r}."
                if len(largest)
                else "none was: the funnel in the result says why.",
            )
        return rows.row(0, named=True)

    def __repr__(self) -> str:
        return make_printable(format_findings(self.findings))


def plot_equity(results: Iterable[RunRecord] | Mapping[str, RunRecord]) -> Figure:
    """Plot the cumulative P&L of several runs in one chart.

    Args:
        results: A list, or a dict whose keys are the names for the legend.

    Returns:
        A `Figure` with a line for each run.

    Examples:
        >>> from oddsmith import strategies
        >>> from oddsmith.backtest import run
        >>> from oddsmith.data_loaders import load
        >>> data = load("simulated", n_markets=50)
        >>> plot_equity([run(strategies.get(name), data) for name in ("momentum", "always_no")]).title
        'Cumulative P&L (simulated)'
    """
    values = results.values() if isinstance(results, Mapping) else results
    runs = list(values) if isinstance(values, Iterable) else []
    if not runs or not all(isinstance(run, RunRecord) for run in runs):
        raise OddsmithError(
            "plot_equity takes a list or a dict of results.",
            "write plot_equity([first, second]). open_run(directory) loads a saved run.",
        )
    if not isinstance(results, Mapping):
        results = dict(
            zip(deduplicate_names([run.findings.trial.name for run in runs]), runs, strict=True)
        )
    return plot_cumulative_pnl(results, simulated=any(run.findings.trial.simulated for run in runs))
