"""Start a paper account, step it, and read its status."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, get_args

from oddsmith._core.child_process import call_in_child_process
from oddsmith._core.console import track_stage
from oddsmith._core.errors import OddsmithError, make_unknown_name_error
from oddsmith._core.files import lock_directory, write_atomically
from oddsmith._core.project import Project, ProjectArgument, find_project
from oddsmith._core.serialization import compute_digest, read_text
from oddsmith._core.settings import collect_nested_parameters
from oddsmith._core.signatures import expand_options
from oddsmith._core.user_modules import collect_source_files, is_built_in
from oddsmith.backtest import Costs, Result, RunSettings, Strategy
from oddsmith.backtest.execution import Backtest
from oddsmith.backtest.result import open_run
from oddsmith.data_loaders import MarketData, Source
from oddsmith.paper.evaluation import evaluate_account
from oddsmith.paper.journal import FillMode, FrozenSettings, Journal
from oddsmith.paper.replay import Replay
from oddsmith.paper.snapshot import load_current_data, remove_end_limits
from oddsmith.paper.step_runner import replay_journal, take_step
from oddsmith.reports.run_page import validate_output_directory
from oddsmith.stats.performance import divide_or_none

DirectoryPath = str | PathLike[str]


@expand_options(RunSettings)
def start(
    strategy: Strategy,
    data: MarketData,
    out: DirectoryPath,
    *,
    fills: FillMode | None = None,
    costs: Costs | None = None,
    project: ProjectArgument = None,
    **options: Any,
) -> Result:
    """Freeze a strategy and its code in a new directory, and run its first step from no positions.

    Args:
        strategy: From `strategies.get` or `strategies.find`, so that its code can be frozen.
        data: A backtest on it says what to expect. Each step loads its source again, without an
            end.
        out: The account's directory. It holds the files of a run, and the journal.
        fills: "book" trades against the live order book, and is the default on "polymarket". "bars"
            fills in the next bar, as a backtest does.
        costs: The spread, fees and volume cap. By default the project's, or else `Costs()`.
        project: The team's project. By default, the one that the working directory is in.
        options: Those of `RunSettings`.

    Returns:
        The account's `Result` after its first step.

    Examples:
        >>> from tempfile import mkdtemp
        >>> from oddsmith import strategies
        >>> from oddsmith.data_loaders import load
        >>> data = load("simulated", n_markets=30)
        >>> start(strategies.get("momentum"), data, mkdtemp()).summary["verdict_code"]
        'too_early'
    """
    project = find_project(project)
    directory = Path(out).resolve()
    backtest = Backtest.prepare(strategy, data, costs, options, project)
    fills = _validate_fill_mode(fills, data)
    if backtest.strategy.origin is None:
        raise OddsmithError(
            "This strategy was defined in a script or a notebook, so its code cannot be frozen.",
            'put it in a file that sets `strategy`, and pass strategies.find("strategy.py").',
        )
    validate_output_directory(directory)
    frozen, code = _freeze(backtest, fills, project, directory)
    operation = partial(_create_account, directory, frozen, code, data, project)
    return _run_in_project(operation, frozen, project)


def step(folder: DirectoryPath, *, data: MarketData | None = None) -> Result:
    """Load new data, run the strategy on it, and save. Without a new bar, nothing changes.

    Args:
        folder: The directory that `start` wrote. This runs the code that is frozen in it.
        data: The source as it is now, if it came from frames. Load it with `point_in_time=False`.

    Returns:
        The account's `Result` after the step.

    Examples:
        >>> from tempfile import mkdtemp
        >>> from oddsmith import strategies
        >>> from oddsmith.data_loaders import load
        >>> from oddsmith.paper import start
        >>> folder = mkdtemp()
        >>> data = load("simulated", n_markets=100, end="2023-09-01")
        >>> opened = start(strategies.get("momentum"), data, folder)
        >>> step(folder).findings.data.last_bar > opened.findings.data.last_bar
        False
    """
    journal = Journal.open(Path(folder).resolve())
    return _run_in_project(
        partial(_append_step, journal, data), journal.frozen, _find_account_project(journal)
    )


def status(folder: DirectoryPath) -> Result:
    """Return the account as it was after its last step. Print the result for the verdict.

    Args:
        folder: The directory that `start` wrote.

    Returns:
        The account's `Result`.

    Examples:
        >>> from tempfile import mkdtemp
        >>> from oddsmith import strategies
        >>> from oddsmith.data_loaders import load
        >>> from oddsmith.paper import start
        >>> folder = mkdtemp()
        >>> opened = start(strategies.get("momentum"), load("simulated", n_markets=30), folder)
        >>> status(folder).pnl
        0.0
    """
    folder = Path(folder).resolve()
    journal = Journal.open(folder)
    with lock_directory(folder):
        result = _open_current_result(journal)
    if result is not None:
        return result
    return _run_in_project(
        partial(_refresh_result, journal), journal.frozen, _find_account_project(journal)
    )


def _run_in_project(
    operation: Callable[[], Result], frozen: FrozenSettings, project: Project
) -> Result:
    """Run `operation` so that the account's relative paths resolve against the project root.

    `operation` must take the account's lock itself: a child process can outlive a killed parent.
    """
    source_types = _get_user_source_types(frozen)
    # The loader falls back to the working directory for a path that is missing from the project.
    has_ambiguous_path = any(
        not (project.root / path).exists() for path in frozen.data.list_local_files(Path())
    )
    has_user_code = frozen.code or frozen.data.source_file or source_types
    if not (has_user_code or has_ambiguous_path) or project.root.samefile("."):
        return operation()
    with track_stage("Replaying the account"):
        return call_in_child_process(operation, project.root, source_types)


def _get_user_source_types(frozen: FrozenSettings) -> list[type]:
    """Return the class of the account's source, if the user has defined it in this process."""
    location = frozen.data.location
    if not isinstance(location, dict) or frozen.data.source_file:
        return []
    source_type = Source.get_subclasses_by_kind().get(location["kind"])
    return [] if source_type is None or is_built_in(source_type) else [source_type]


def _create_account(
    directory: Path,
    frozen: FrozenSettings,
    code: dict[str, str],
    data: MarketData,
    project: Project,
) -> Result:
    with lock_directory(directory):
        validate_output_directory(directory)  # Another start may have got the lock first.
        has_end_limit = data.location is not None and data.settings != remove_end_limits(
            data.settings
        )
        latest = load_current_data(data.describe(), project, gated=True) if has_end_limit else data
        with write_atomically(directory / "journal") as temporary_directory:
            journal = Journal.create(temporary_directory, frozen, code)
            take_step(journal, latest)
            replay = replay_journal(journal)  # One that cannot repeat itself fails now.
        return _save_result(Journal.open(directory), replay)


def _append_step(journal: Journal, data: MarketData | None) -> Result:
    with lock_directory(journal.directory.parent):
        latest = (
            _reload_source(journal.frozen, _find_account_project(journal)) if data is None else data
        )
        return _save_result(journal, take_step(journal, latest))


def _refresh_result(journal: Journal) -> Result:
    with lock_directory(journal.directory.parent):
        return _save_result(journal, None)


def _open_current_result(journal: Journal) -> Result | None:
    """Return the saved run, or None if it is missing or behind the journal."""
    step_count = len(journal.read_steps())
    with suppress(OddsmithError):
        result = open_run(journal.directory.parent)
        if result.findings.forward is not None and result.findings.forward.steps == step_count:
            return result
    return None


def _reload_source(frozen: FrozenSettings, project: Project) -> MarketData:
    try:
        return load_current_data(frozen.data, project, gated=False)
    except OddsmithError as error:
        if not isinstance(frozen.data.location, str):
            raise
        raise OddsmithError(
            error.problem,
            f"an account's source and options are frozen, so put it back as it was, at "
            f"{project.root / frozen.data.location}. For a run, the hint would be: {error.hint}",
        ) from error


def _save_result(journal: Journal, replay: Replay | None) -> Result:
    """Return the account's result, and rewrite its run files if they are behind the journal."""
    if replay is None:
        if (saved_result := _open_current_result(journal)) is not None:
            return saved_result
        replay = replay_journal(journal)
    steps = journal.read_steps()
    code = Project(journal.verify_code())
    sources = {path: read_text(code.root / path) for path in journal.frozen.code}
    result = evaluate_account(
        replay.backtest, replay.execution, journal.frozen, steps, code, sources
    )
    result.save(journal.directory.parent)
    return result


def _find_account_project(journal: Journal) -> Project:
    root = (journal.directory.parent / journal.frozen.home).resolve()
    return Project(root if root.is_dir() else journal.directory.parent)


def _freeze(
    backtest: Backtest, fills: FillMode, project: Project, directory: Path
) -> tuple[FrozenSettings, dict[str, str]]:
    ledger = backtest.execute().ledger
    data = backtest.data
    sources = collect_source_files(backtest.strategy.origin, project.root)
    # An account inside the project can move with it.
    is_inside = directory.is_relative_to(project.root)
    frozen = FrozenSettings(
        strategy=backtest.strategy.model_dump(mode="json", fallback=repr)
        | {"origin": sources.origin},
        indicator_parameters=collect_nested_parameters(backtest.strategy),
        code={name: compute_digest(text) for name, text in sources.texts.items()},
        costs=backtest.costs,
        run=backtest.run_settings,
        fills=fills,
        data=data.describe().model_copy(update={"settings": remove_end_limits(data.settings)}),
        extra_columns=data.extra_columns,
        home="../" * len(directory.relative_to(project.root).parts)
        if is_inside
        else str(project.root),
        daily_pnl=ledger.get_total("pnl") / ledger.days.height,
        return_per_dollar=divide_or_none(ledger.get_total("pnl"), ledger.get_total("bought")),
    )
    return frozen, sources.texts


def _validate_fill_mode(fills: FillMode | None, data: MarketData) -> FillMode:
    if fills is None:
        return "book" if data.is_live else "bars"
    if fills not in get_args(FillMode):
        raise make_unknown_name_error("kind of fills", fills, get_args(FillMode))
    if fills == "book" and not data.is_live:
        raise OddsmithError(
            f"{data.source} has no order books.", "use --fills bars, or --data polymarket."
        )
    return fills
