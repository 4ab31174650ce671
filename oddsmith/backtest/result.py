"""The result of a backtest, which can save and display itself."""

from os import PathLike
from pathlib import Path

from oddsmith.results.run_record import RunRecord
from oddsmith.results.storage import read_run


class Result(RunRecord):
    """A finished backtest. Print it for the verdict, and `save` it for the report.

    Attributes:
        fills: Each trade.
        settlements: Each position that was paid out.
        orders: Each order, and its status.
        equity: The cash and the value of the account through time.
        markets: Each traded market's P&L.
        findings: The verdict, the metrics and the settings, typed. `summary` has them as a dict.
        exclusions: How many markets and bars were excluded, by reason.
        bets: A row for each bet, from entry to exit.
        bet_inputs: The strategy's indicators at each bet's decision; see `explain`.
        baselines: Each naive baseline's P&L at each midnight.
        indicators: The strategy's indicators.
        correlations: The correlations between those.
        prices: Downsampled closes of the traded markets.
        categories: The data's markets by category.
        calibration: The first outcome's win rate in each price bin.
        sources: The text of the user's source files.
        forecasts: For a model, its `Forecasts`.
        trials: For the best of a sweep, a row for each trial.
        data: None in a run that was opened from disk.

    Examples:
        >>> from oddsmith import strategies
        >>> from oddsmith.backtest import run
        >>> from oddsmith.data_loaders import load
        >>> result = run(strategies.get("always_no"), load("simulated", n_markets=20))
        >>> result.pnl_by("side")["side"].to_list()
        ['second outcome']
        >>> abs(result.pnl - result.markets["pnl"].sum()) < 0.005
        True
    """

    def save(self, folder: str | PathLike[str]) -> Path:
        """Write report.html and the run's tables.

        Args:
            folder: The output directory.

        Returns:
            The path of report.html.
        """
        from oddsmith.reports.run_page import save_run

        return save_run(self, Path(folder))

    def _repr_html_(self) -> str:
        from oddsmith.reports.run_page import render_notebook_html

        return render_notebook_html(self)


def open_run(folder: str | PathLike[str]) -> Result:
    """Load a saved run, without running any code.

    Args:
        folder: A directory that `Result.save` or a command wrote, in this or an earlier release.

    Returns:
        A `Result` whose `data` is None.

    Examples:
        >>> from tempfile import mkdtemp
        >>> from oddsmith import strategies
        >>> from oddsmith.backtest import run
        >>> from oddsmith.data_loaders import load
        >>> folder = mkdtemp()
        >>> page = run(strategies.get("always_no"), load("simulated", n_markets=20)).save(folder)
        >>> open_run(folder).findings.name
        'always_no'
    """
    return read_run(Path(folder), Result)
