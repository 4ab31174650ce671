"""Saving of a run with its HTML page, and its display in a notebook."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from html import escape
from pathlib import Path

from oddsmith._core.console import track_stage
from oddsmith._core.errors import OddsmithError, summarize_error
from oddsmith._core.output_directory import check_writable, stage_output
from oddsmith._core.serialization import compute_digest, read_text
from oddsmith.reports.context import NotApplicableError, ReportContext
from oddsmith.reports.document.composer import MarkdownSource, compose_document
from oddsmith.reports.document.front_matter import FrontMatter
from oddsmith.reports.document.nodes import Document, make_line
from oddsmith.reports.formats.page import render_page
from oddsmith.reports.template_loader import TEMPLATE_DIRECTORY
from oddsmith.results.run_record import RunRecord
from oddsmith.results.storage import RUN_FILES, write_run

PAGE_NAME = "report.html"
_ERROR_PAGE = "<!doctype html><title>No report</title><p>This run's report could not be rendered."


def validate_output_directory(output_directory: Path) -> None:
    """Raise before a long run if `save_run` would overwrite user files in `output_directory`."""
    reject_paper_account(output_directory)
    check_writable(output_directory, [PAGE_NAME, *RUN_FILES], subject="a new run")


def reject_paper_account(output_directory: Path) -> None:
    if (output_directory / "journal" / "account.json").exists():
        raise OddsmithError(
            f"{output_directory} is already a paper account.", "choose another output directory."
        )


def compute_runs_digest(results: Sequence[RunRecord]) -> str:
    """Return a digest that identifies `results`, and is unchanged by saving and loading them."""
    return compute_digest([result.summary for result in results])


def save_run(result: RunRecord, output_directory: Path) -> Path:
    """Write the tables and the page of `result` to `output_directory`, and return the page's path.

    If the page cannot be rendered, the tables are saved before the error is raised.
    """
    render_error = None
    with (
        track_stage("Writing the report"),
        stage_output(output_directory, compute_runs_digest([result])) as staging_directory,
        ThreadPoolExecutor(max_workers=1) as executor,
    ):
        tables_future = executor.submit(write_run, result, staging_directory)
        try:
            html = render_page(_compose_run_document(result), result)
        except Exception as error:  # A failing figure must not discard a long run.
            html = _ERROR_PAGE
            render_error = error
        (staging_directory / PAGE_NAME).write_text(html, encoding="utf-8")
        tables_future.result()
    if render_error is not None:
        raise OddsmithError(
            f"The run's tables are saved in {output_directory}, but its report failed: "
            f"{summarize_error(render_error)}.",
            "fix the cause, then build the report with `oddsmith report`.",
        ) from render_error
    return output_directory / PAGE_NAME


def render_notebook_html(result: RunRecord) -> str:
    """Return the summary, P&L and parameter sensitivity of `result` as HTML without scripts."""
    context = ReportContext([result])
    figures = []
    for name in ("pnl_against_the_baselines", "sensitivity", "sensitivity_2"):
        with suppress(NotApplicableError):
            _, exhibit = context.get_exhibit(name)
            figures.append(context.mark_if_simulated(exhibit).to_notebook_html())
    return f"<pre>{escape(str(result))}</pre>{''.join(figures)}"


def _compose_run_document(result: RunRecord) -> Document:
    """Compose the built-in run.md for `result`. Unlike a report's, its verdict includes hints."""
    file = TEMPLATE_DIRECTORY / "run.md"
    source = MarkdownSource(file, FrontMatter(), read_text(file))
    document = compose_document(source, ReportContext([result]))
    document.cover.subtitle = make_line(str(result.findings.trial.data))
    document.cover.verdict = make_line(result.findings.verdict.text)
    return document
