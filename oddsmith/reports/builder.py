"""`report`, which builds documents from runs and the user's Markdown."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from oddsmith._core.console import track_progress
from oddsmith._core.errors import OddsmithError, make_unknown_name_error
from oddsmith._core.output_directory import check_writable, list_unmanaged_files, stage_output
from oddsmith._core.project import Project, ProjectArgument, find_project
from oddsmith.charts.exhibit import Exhibit
from oddsmith.reports.context import ReportContext
from oddsmith.reports.document.bibtex import extract_entries
from oddsmith.reports.document.composer import compose_document
from oddsmith.reports.document.nodes import Document
from oddsmith.reports.document.placeholders import make_exhibit_block
from oddsmith.reports.drafts import REPORT_MARKDOWN, Sources, read_sources
from oddsmith.reports.formats import page, pdf
from oddsmith.reports.formats.rmarkdown import write_rmarkdown
from oddsmith.reports.run_page import compute_runs_digest, reject_paper_account
from oddsmith.reports.user_exhibits import (
    UserExhibit,
    build_user_exhibits,
    collect_user_exhibits,
)
from oddsmith.results.run_record import RunRecord
from oddsmith.results.storage import read_run

if TYPE_CHECKING:
    from oddsmith.reports.archive.writer import Archive

# The output file of each format.
REPORT_FORMATS = {"html": "report.html", "pdf": "report.pdf", "rmd": "report.Rmd"}
SLIDE_FORMATS = {"slides": "slides.pdf", "pptx": "slides.pptx"}
FORMATS = REPORT_FORMATS | SLIDE_FORMATS
ZIP_FORMATS = ("pdf", "rmd", "slides", "pptx")
# The zip includes the files of these types that the user added to or edited in the output directory.
DOCUMENT_SUFFIXES = (".pdf", ".pptx", ".rmd", ".docx", ".html")

PathArgument = str | PathLike[str]
RunArgument = RunRecord | PathArgument


class ReportFiles(list[Path]):
    """The paths of the documents. `notices` reports new drafts and omitted content."""

    notices: list[str]


class _Documents(NamedTuple):
    """The composed report and slides. Each is None unless a requested format needs it."""

    report: Document | None
    slides: Document | None

    def to_list(self) -> list[Document]:
        return [document for document in self if document is not None]


def report(
    runs: RunArgument | Sequence[RunArgument],
    out: PathArgument,
    *,
    formats: str | Iterable[str] = ("pdf",),
    text: PathArgument | None = None,
    slides: PathArgument | None = None,
    exhibits: Iterable[UserExhibit | PathArgument] = (),
    zip_name: str | None = None,
    include: PathArgument | Iterable[PathArgument] = (),
    project: ProjectArgument = None,
) -> ReportFiles:
    """Write a report or slides about one or more runs, and export each figure and table.

    Args:
        runs: Results, or directories of saved runs. The first is the main run.
        out: The output directory.
        formats: Any of "pdf", "html" and "rmd" for the report, and "slides" and "pptx" for slides.
        text: The report's Markdown file. The default is report.md in the project root, or in
            `out` outside a project; a draft is created if it does not exist. If `formats` has
            only slide formats, `text` can name the slides' Markdown file instead.
        slides: The slides' Markdown file. The default is slides.md, located in the same way.
        exhibits: Functions decorated with `exhibit`, or .py files that define them, in addition
            to those in the front matter.
        zip_name: The name of a zip to write, with the code, the Markdown, both PDFs, the
            R Markdown and the PowerPoint file.
        include: Further files for the zip: paths or glob patterns, relative to the project root.
        project: The project. The default is the one that contains the working directory.

    Returns:
        A list of the paths of the documents, followed by that of the zip. Its attribute `notices`
        has a message for each new draft, and for content that was omitted.

    Examples:
        >>> from tempfile import mkdtemp
        >>> from oddsmith import strategies
        >>> from oddsmith.backtest import run
        >>> from oddsmith.data_loaders import load
        >>> result = run(strategies.get("always_no"), load("simulated", n_markets=30))
        >>> [file.name for file in report(result, mkdtemp(), formats=["pdf", "pptx"])]
        ['report.pdf', 'slides.pptx']
    """
    project = find_project(project)
    output_directory = Path(out)
    has_zip = zip_name is not None
    edited_files = _list_edited_documents(output_directory)
    formats = _select_formats(formats, has_zip, edited_files)
    patterns = _parse_include_patterns(include, has_zip)
    file_names = [FORMATS[name] for name in formats]
    if zip_name is not None:
        file_names.append(_parse_zip_name(zip_name))
    run_names, results = _load_runs(runs)
    runs_digest = compute_runs_digest(results)
    reject_paper_account(output_directory)
    check_writable(output_directory, file_names, runs_digest)

    draft_directory = project.root if project.is_declared else output_directory
    sources = _resolve_sources(draft_directory, text, slides, formats)
    user_exhibits = collect_user_exhibits([*sources.exhibit_files, *exhibits], project)
    context = ReportContext(results, run_names, build_user_exhibits(user_exhibits, results[0]))
    documents = _compose_documents(sources, context, formats, has_zip)

    # These two steps scan for secrets, so they run before any output is written.
    archive = None
    if has_zip:
        archive = _assemble_zip(
            context, sources, documents, edited_files, patterns, project, output_directory
        )
    appendix = _select_appendix(results, project.root) if "rmd" in formats else {}

    with stage_output(output_directory, runs_digest) as staging_directory:
        _export_exhibits(context, documents, staging_directory)
        if documents.report is not None:
            _write_report(documents.report, formats, context, appendix, staging_directory)
            if "rmd" in formats or has_zip:  # A zip can hold a user-edited report.Rmd.
                _write_bibliography(documents.report, staging_directory)
        if documents.slides is not None:
            _write_slides(documents.slides, formats, sources.template_file, staging_directory)
        if archive is not None:
            archive.write(staging_directory, file_names[-1])

    files = ReportFiles(output_directory / name for name in file_names)
    files.notices = sources.notices + _describe_omissions(context, documents)
    files.notices += archive.notices if archive else []
    return files


def _list_edited_documents(output_directory: Path) -> list[Path]:
    files = list_unmanaged_files(output_directory)
    return [file for file in files if file.suffix.lower() in DOCUMENT_SUFFIXES]


def _select_formats(
    formats: str | Iterable[str], has_zip: bool, edited_files: list[Path]
) -> list[str]:
    """Validate `formats`, add those that a zip needs, and return them in the order of FORMATS."""
    names = [formats] if isinstance(formats, str) else list(formats)
    for name in names:
        if name not in FORMATS:
            raise make_unknown_name_error("format", name, FORMATS)
    if has_zip:  # The zip uses an edited document instead of rebuilding it.
        edited_names = {file.name for file in edited_files}
        names = [name for name in (*names, *ZIP_FORMATS) if FORMATS[name] not in edited_names]
    return [name for name in FORMATS if name in names]


def _parse_include_patterns(
    include: PathArgument | Iterable[PathArgument], has_zip: bool
) -> list[str]:
    patterns = list(map(str, [include] if isinstance(include, str | PathLike) else include))
    if patterns and not has_zip:
        raise OddsmithError(
            "--include lists files for a zip, but --zip is missing.", "add --zip NAME."
        )
    return patterns


def _parse_zip_name(zip_name: str) -> str:
    if not zip_name or Path(zip_name).name != zip_name:
        raise OddsmithError(
            f"--zip must be a file name without a directory; got {zip_name!r}.",
            "set its directory with --out.",
        )
    return zip_name.removesuffix(".zip") + ".zip"


def _load_runs(runs: RunArgument | Sequence[RunArgument]) -> tuple[list[str], list[RunRecord]]:
    """Return the names and results of `runs`. A saved run is named after its directory."""
    names = []
    results = []
    for run in [runs] if isinstance(runs, RunRecord | str | PathLike) else runs:
        if isinstance(run, RunRecord):
            names.append(run.findings.trial.name)
            results.append(run)
        else:
            names.append(Path(run).resolve().name)
            results.append(read_run(Path(run), RunRecord))
    if not results:
        raise OddsmithError("runs is empty.", "pass at least one result or run directory.")
    return names, results


def _resolve_sources(
    draft_directory: Path,
    text: PathArgument | None,
    slides: PathArgument | None,
    formats: list[str],
) -> Sources:
    """Read the Markdown files that the arguments `text` and `slides` select for `formats`."""
    slides_file = None if slides is None else Path(slides)
    if text is None:
        return read_sources(draft_directory, None, slides_file)
    report_file = Path(text)
    if not SLIDE_FORMATS.keys() & formats:
        slides_file = report_file  # Avoids creating a slides.md that no format needs.
    elif not REPORT_FORMATS.keys() & formats and report_file.name != REPORT_MARKDOWN:
        slides_file = slides_file or report_file
    return read_sources(report_file.parent, report_file, slides_file)


def _compose_documents(
    sources: Sources, context: ReportContext, formats: list[str], has_zip: bool
) -> _Documents:
    needs_report = has_zip or REPORT_FORMATS.keys() & formats
    needs_slides = SLIDE_FORMATS.keys() & formats
    return _Documents(
        compose_document(sources.report, context) if needs_report else None,
        compose_document(sources.slides, context, is_slides=True) if needs_slides else None,
    )


def _assemble_zip(
    context: ReportContext,
    sources: Sources,
    documents: _Documents,
    edited_files: list[Path],
    patterns: list[str],
    project: Project,
    output_directory: Path,
) -> Archive:
    from oddsmith.reports.archive.assembly import assemble_archive

    _reject_outdated_documents(edited_files, sources)
    return assemble_archive(
        list(zip(context.run_names, context.results, strict=True)),
        documents.to_list(),
        document_inputs=[*sources.exhibit_files, *filter(None, [sources.template_file])],
        edited_documents=edited_files,
        include=patterns,
        project=project,
        output_directory=output_directory,
    )


def _reject_outdated_documents(edited_files: list[Path], sources: Sources) -> None:
    """Raise if an edited document is older than its Markdown, since the zip would hold both."""
    source_files = dict.fromkeys(REPORT_FORMATS.values(), sources.report.file)
    source_files |= dict.fromkeys(SLIDE_FORMATS.values(), sources.slides.file)
    for file in edited_files:
        source_file = source_files.get(file.name)
        if source_file is not None and file.stat().st_mtime < source_file.stat().st_mtime:
            raise OddsmithError(
                f"Your edited {file} is older than {source_file.name}.",
                "move it elsewhere to rebuild it, or save it again to include it unchanged.",
            )


def _select_appendix(results: list[RunRecord], project_root: Path) -> dict[str, str]:
    """Return the saved source files that the R Markdown prints."""
    from oddsmith.reports.archive.saved_sources import check_saved_sources, select_saved_sources

    saved_sources = select_saved_sources(results, project_root)
    check_saved_sources(saved_sources, project_root)
    return saved_sources


def _export_exhibits(context: ReportContext, documents: _Documents, directory: Path) -> None:
    exhibits: dict[str, Exhibit] = context.get_all_exhibits()
    for document in documents.to_list():
        exhibits |= document.exhibits
    for subdirectory in ("figures", "tables"):
        (directory / subdirectory).mkdir()
    for name, exhibit in track_progress(list(exhibits.items()), "Rendering figures"):
        for path, content in exhibit.export_files(name).items():
            (directory / path).write_bytes(content)


def _write_report(
    document: Document,
    formats: list[str],
    context: ReportContext,
    appendix: dict[str, str],
    directory: Path,
) -> None:
    if "pdf" in formats:
        pdf.write_report(document, directory)
    if "rmd" in formats:
        write_rmarkdown(document, appendix, directory)
    if "html" in formats:
        equity = context.get_all_exhibits().get("equity")
        lead = None if equity is None else replace(make_exhibit_block("equity", equity), label="")
        html = page.render_page(document, context.results[0], lead)
        (directory / "report.html").write_text(html, encoding="utf-8")


def _write_bibliography(document: Document, directory: Path) -> None:
    """Write the entries that `document` cites to report.bib, which the R Markdown reads."""
    if document.bibliography:
        entries = extract_entries(document.bibliography, document.cited_keys)
        (directory / "report.bib").write_text(entries, encoding="utf-8")


def _write_slides(
    document: Document, formats: list[str], template_file: Path | None, directory: Path
) -> None:
    if "slides" in formats:
        pdf.write_slides(document, directory)
    if "pptx" in formats:
        from oddsmith.reports.formats.powerpoint import write_powerpoint

        write_powerpoint(document, template_file, directory)


def _describe_omissions(context: ReportContext, documents: _Documents) -> list[str]:
    notices = [
        f"Omitted from {document.files[0].name}, as not applicable to these runs: "
        f"{', '.join(document.omitted_names)}."
        for document in documents.to_list()
        if document.omitted_names
    ]
    return notices + [
        f"The exhibit function {user_exhibit.function_name} returned None."
        for user_exhibit in context.user_exhibits.values()
        if user_exhibit.exhibit is None
    ]
