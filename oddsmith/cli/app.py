"""The top-level commands. Each imports its implementation lazily, so that --help is fast.

Typer derives option names from parameter names: renaming a parameter renames its option.
"""

import atexit
import gc
import io
import sys
from pathlib import Path
from typing import Annotated

import typer

from oddsmith import __version__
from oddsmith._core.errors import OddsmithError
from oddsmith._core.user_modules import find_user_frame
from oddsmith.cli.data import app as data_commands
from oddsmith.cli.options import DataOption, FreqOption, OutOption, SetOption, StrategyArgument
from oddsmith.cli.paper import app as paper_commands

RunArgument = Annotated[Path, typer.Argument(metavar="RUN", help="The directory of a saved run.")]

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.add_typer(data_commands, name="data")
app.add_typer(paper_commands, name="paper")


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print(__version__)
        raise typer.Exit


@app.callback()
def _handle_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Backtest trading strategies on Polymarket, and test whether their profit is significant."""


@app.command("demo")
def run_demo(out: OutOption = None) -> None:
    """Backtest the elastic net offline, on simulated markets with an injected effect."""
    assignments = ["data.n_markets=3000", "data.underreaction=0.3", "sizing.max_stakes=3"]
    run_backtest("elastic_net", "simulated", None, assignments, out)
    print("Try it on markets without the injected effect, where it should find no edge:")
    print("  oddsmith run elastic_net --data simulated")


@app.command("run")
def run_backtest(
    strategy: StrategyArgument,
    data: DataOption = None,
    freq: FreqOption = None,
    assignments: SetOption = None,
    out: OutOption = None,
) -> None:
    """Backtest a strategy, print the verdict and save the report."""
    from oddsmith.cli.request import RunRequest
    from oddsmith.cli.run_commands import run_and_save

    run_and_save(RunRequest.parse(strategy, data, freq, assignments or []), out)


@app.command("check")
def check_look_ahead(
    strategy: StrategyArgument,
    data: DataOption = None,
    freq: FreqOption = None,
    assignments: SetOption = None,
) -> None:
    """Check a strategy for look-ahead bias, by rerunning it on truncated data."""
    from oddsmith.cli.request import RunRequest
    from oddsmith.cli.run_commands import check_strategy

    check_strategy(RunRequest.parse(strategy, data, freq, assignments or []))


@app.command("signals")
def show_signals(
    strategy: StrategyArgument,
    data: DataOption = None,
    freq: FreqOption = None,
    assignments: SetOption = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write a new .csv file.")
    ] = None,
) -> None:
    """Show what a strategy would buy now, starting with no positions."""
    from oddsmith.cli.request import RunRequest
    from oddsmith.cli.run_commands import print_signals

    print_signals(RunRequest.parse(strategy, data, freq, assignments or []), out)


@app.command("sweep")
def run_sweep(
    strategy: StrategyArgument,
    vary: Annotated[
        list[str],
        typer.Option(metavar="KEY=A,B,C", help="The values to test, or LOW..HIGH with --random."),
    ],
    data: DataOption = None,
    freq: FreqOption = None,
    assignments: SetOption = None,
    random: Annotated[
        int | None, typer.Option(help="Sample this many trials at random, instead of a grid.")
    ] = None,
    seed: Annotated[int, typer.Option(help="The seed for --random.")] = 0,
    workers: Annotated[
        int | None, typer.Option(min=1, help="The number of workers. By default, one per core.")
    ] = None,
    cluster: Annotated[str | None, typer.Option(help="The address of a Dask scheduler.")] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="The output directory. An interrupted sweep resumes here."
        ),
    ] = None,
) -> None:
    """Backtest many settings, and evaluate the best with a multiple-testing correction."""
    from oddsmith.cli.request import RunRequest
    from oddsmith.cli.research import sweep_and_save

    request = RunRequest.parse(strategy, data, freq, assignments or [])
    sweep_and_save(request, vary, out, random=random, seed=seed, workers=workers, cluster=cluster)


@app.command("report")
def build_report(
    runs: Annotated[
        list[Path], typer.Argument(metavar="RUN...", help="Saved runs, with the main run first.")
    ],
    formats: Annotated[
        list[str] | None,
        typer.Option("--format", help="pdf, html, rmd, slides or pptx. Repeatable."),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The output directory.")] = Path(
        "report"
    ),
    text: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The report's Markdown. By default, report.md."),
    ] = None,
    slides: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The slides' Markdown. By default, slides.md."),
    ] = None,
    zip_name: Annotated[
        str | None,
        typer.Option("--zip", metavar="NAME", help="Archive the code, report and slides."),
    ] = None,
    include: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATH", help="Add a file, directory or pattern to the zip. Repeatable."
        ),
    ] = None,
) -> None:
    """Build a report, slides, a web page or R Markdown from saved runs and your Markdown."""
    from oddsmith.cli.report_commands import write_report

    write_report(
        runs,
        out,
        formats=formats or ["pdf"],
        text=text,
        slides=slides,
        zip_name=zip_name,
        include=include or (),
    )


@app.command("explore")
def explore_data(
    data: DataOption = None,
    freq: FreqOption = None,
    assignments: SetOption = None,
    out: OutOption = None,
) -> None:
    """Summarise a data set: coverage, categories, lifetimes, volume and calibration."""
    from oddsmith.cli.report_commands import explore_and_save

    explore_and_save(data, freq, assignments or [], out or Path("runs", "explore"))


@app.command("explain")
def explain_bets(
    run_directory: RunArgument,
    market: Annotated[str, typer.Argument(help="The id of a market that the run traded.")],
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also plot it, as a new .png, .svg or .pdf.")
    ] = None,
) -> None:
    """Explain the entry and the exit of each bet in a market."""
    from oddsmith.cli.research import explain_market

    explain_market(run_directory, market, plot)


@app.command("runs")
def list_trials() -> None:
    """List the trials that this project has recorded."""
    from oddsmith.cli.research import print_trials

    print_trials()


@app.command("compare")
def compare_runs(
    runs: Annotated[
        list[str], typer.Argument(metavar="RUN...", help="Run directories or trial ids.")
    ],
) -> None:
    """Compare the results of runs, with the settings in which they differ."""
    from oddsmith.cli.research import print_comparison

    print_comparison(runs)


@app.command("rerun")
def rerun_backtest(run_directory: RunArgument, data: DataOption = None) -> None:
    """Reproduce a saved run from its source code and settings, and verify its results."""
    from oddsmith.cli.research import rerun_and_verify

    rerun_and_verify(run_directory, data)


@app.command("init")
def init_project(directory: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Create a project, with a working example of each stage."""
    from oddsmith.cli.scaffold import write_project

    write_project(directory)
    print(f"Started a project. Next:\n  cd {directory}\n  oddsmith run strategies/starter.py")


@app.command("indicators")
def list_indicators(
    markdown: Annotated[bool, typer.Option(help="Print a Markdown page.")] = False,
) -> None:
    """List the built-in indicators."""
    from oddsmith.cli.listings import render_indicator_catalogue, render_indicator_list

    print(render_indicator_catalogue() if markdown else render_indicator_list())


@app.command("strategies")
def list_strategies() -> None:
    """List the built-in strategies and their parameters."""
    from oddsmith.cli.listings import render_strategy_list

    print(render_strategy_list())


def main() -> None:
    """Run the command line. Invalid input, or an error in user code, exits with status 2."""
    # Imports allocate a million long-lived objects, which the default threshold scans many times.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(
            stream, io.TextIOWrapper
        ):  # By default, a Windows pipe cannot encode R² or −.
            stream.reconfigure(encoding="utf-8", errors="replace")
    try:
        app()
    except Exception as error:
        location = find_user_frame(error)
        if location is None and not isinstance(error, OddsmithError):
            raise
        message = error if isinstance(error, OddsmithError) else f"{type(error).__name__}: {error}"
        notes = getattr(error, "__notes__", [])
        print(f"Error: {message}", *filter(None, [location]), *notes, sep="\n", file=sys.stderr)
        raise SystemExit(2) from None
