"""Repeat a saved run, and verify its results."""

from os import PathLike
from pathlib import Path

from oddsmith import strategies
from oddsmith._core.errors import OddsmithError
from oddsmith._core.files import list_visible
from oddsmith._core.project import Project, ProjectArgument, find_enclosing_project, find_project
from oddsmith._core.user_modules import isolate_imports
from oddsmith.backtest import Result, Strategy
from oddsmith.backtest.evaluation import evaluate_backtest, execute_trial
from oddsmith.backtest.execution import Backtest
from oddsmith.data_loaders import MarketData
from oddsmith.data_loaders.loader import reload
from oddsmith.research.result_collector import PNL_TOLERANCE
from oddsmith.results.storage import get_source_directory, read_findings


@isolate_imports()
def rerun(
    folder: str | PathLike[str],
    *,
    strategy: Strategy | None = None,
    data: MarketData | str | None = None,
    project: ProjectArgument = None,
) -> Result:
    """Repeat a saved run with its settings, and raise an error unless the results agree.

    Args:
        folder: The directory of the saved run. The code in its `source` directory is executed.
        strategy: Required if the strategy was defined in a script or a notebook.
        data: Required if the data came from frames, or has moved.
        project: The team's project. By default, the one that contains the run, or else the one
            that contains the working directory.

    Returns:
        The new `Result`, which has the saved run's P&L and number of fills.

    Examples:
        >>> from tempfile import mkdtemp
        >>> from oddsmith import strategies
        >>> from oddsmith.backtest import run
        >>> from oddsmith.data_loaders import load
        >>> result = run(strategies.get("always_no"), load("simulated", n_markets=20))
        >>> directory = mkdtemp()
        >>> page = result.save(directory)
        >>> rerun(directory).pnl == result.pnl
        True
    """
    run_directory = Path(folder)
    findings = read_findings(run_directory)
    saved_trial = findings.trial
    versions = findings.provenance.versions
    project = find_project(project or find_enclosing_project(run_directory))
    if findings.forward is not None:
        raise OddsmithError(
            f"{folder} is a paper account.", "each `oddsmith paper step` replays it."
        )
    if strategy is None:
        strategy = strategies.restore_strategy(
            saved_trial.strategy,
            findings.provenance.indicator_parameters,
            _select_code_root(run_directory, project),
        )
    if not isinstance(data, MarketData):
        location = saved_trial.data.resolve_location(data)
        data = reload(location, dict(saved_trial.data.settings), project)
    if data.fingerprint != saved_trial.data.fingerprint:
        raise OddsmithError(
            f"The data has changed: its fingerprint is {data.fingerprint}, and was "
            f"{saved_trial.data.fingerprint}.",
            "pass the original data with --data, and restore any table of winners or events. It "
            f"was read by oddsmith {versions['oddsmith']}; the changelog says what later versions "
            "read differently.",
        )
    # The saved settings are complete, so the project's current defaults must not apply.
    backtest = Backtest.prepare(
        strategy, data, saved_trial.costs, dict(saved_trial.run), Project(project.root)
    )
    context = execute_trial(backtest, project, earlier=findings.evidence)
    result = evaluate_backtest(context, project).to_result()
    fill_count = result.fills.height
    if abs(result.pnl - saved_trial.pnl) > PNL_TOLERANCE or fill_count != saved_trial.n_fills:
        input_files = ", ".join(findings.provenance.input_files) or "the strategy's outside data"
        raise OddsmithError(
            f"The rerun made {result.pnl:,.2f} in {fill_count:,} fills, and the saved run "
            f"{saved_trial.pnl:,.2f} in {saved_trial.n_fills:,}.",
            f"check for edits to {input_files}, then the versions. The saved run used {versions}.",
        )
    return result


def _select_code_root(run_directory: Path, project: Project) -> Path:
    """Return the project root if its code equals the saved code, or else the saved copy.

    The project is preferred because its code may read data files relative to its own path.
    """
    source_directory = get_source_directory(run_directory)
    for saved_file in list_visible(source_directory, "**/*.py"):
        current_file = project.root / saved_file.relative_to(source_directory)
        if (
            not current_file.is_file()
            or current_file.read_bytes().splitlines() != saved_file.read_bytes().splitlines()
        ):
            return source_directory
    return project.root if source_directory.is_dir() else source_directory
