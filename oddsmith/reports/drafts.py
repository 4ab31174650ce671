"""The user's Markdown files. oddsmith creates each once, as a draft, and never modifies it."""

from pathlib import Path
from typing import NamedTuple

from oddsmith._core.errors import OddsmithError
from oddsmith._core.files import write_atomically
from oddsmith._core.serialization import read_text
from oddsmith.reports import migrations
from oddsmith.reports.document.citations import BUILTIN_BIBLIOGRAPHY
from oddsmith.reports.document.composer import MarkdownSource
from oddsmith.reports.document.front_matter import split_front_matter
from oddsmith.reports.template_loader import TEMPLATE_DIRECTORY

REPORT_MARKDOWN = "report.md"
SLIDES_MARKDOWN = "slides.md"


class Sources(NamedTuple):
    """The Markdown of the report and of the slides, and messages about those files."""

    report: MarkdownSource
    slides: MarkdownSource
    notices: list[str]

    @property
    def exhibit_files(self) -> list[Path]:
        """The files under `exhibits` in the front matter of either source."""
        return [
            source.file.parent / path
            for source in (self.report, self.slides)
            for path in source.front_matter.exhibits
        ]

    @property
    def template_file(self) -> Path | None:
        """The PowerPoint template of the slides."""
        path = self.slides.front_matter.template
        return self.slides.file.parent / path if path else None


def read_sources(directory: Path, report_file: Path | None, slides_file: Path | None) -> Sources:
    """Read `report_file` and `slides_file`.

    If one is None, report.md or slides.md in `directory` is read instead, and is first created
    if it does not exist.
    """
    for file in (report_file, slides_file):
        if file is not None and file.suffix == ".toml":
            raise OddsmithError(
                f"--text and --slides must name a Markdown file; got {file}.",
                "omit the option, and save that file as report.toml in the project root (outside a "
                "project, in the output directory). The build then creates report.md and "
                "slides.md from it.",
            )
    notices: list[str] = []

    def read_source(file: Path | None, default_name: str) -> MarkdownSource:
        if file is None:
            file = directory / default_name
            markdown = _read_or_create_draft(file, notices)
        else:
            markdown = read_text(file)
        return MarkdownSource(file, *split_front_matter(markdown, file))

    report = read_source(report_file, REPORT_MARKDOWN)
    slides = read_source(slides_file, SLIDES_MARKDOWN)
    return Sources(report, _inherit_front_matter(slides, report), notices)


def _read_or_create_draft(file: Path, notices: list[str]) -> str:
    """Return the Markdown of report.md or slides.md at `file`, and append to `notices`."""
    template = read_text(TEMPLATE_DIRECTORY / file.name)
    if not file.exists():
        _create_file(file, migrations.merge_report_toml(file, template))
        _create_file(file.with_name(BUILTIN_BIBLIOGRAPHY.name), read_text(BUILTIN_BIBLIOGRAPHY))
        notices.append(f"Created the draft {file}. Edit it as you like: oddsmith never changes it.")
    markdown, notice = migrations.reconcile_draft(file, read_text(file), template)
    if notice is not None:
        notices.append(notice)
    return markdown


def _create_file(file: Path, content: str) -> None:
    if not file.exists():
        with write_atomically(file) as temporary_file:
            temporary_file.write_text(content, encoding="utf-8")


def _inherit_front_matter(slides: MarkdownSource, report: MarkdownSource) -> MarkdownSource:
    """Fill the empty front matter fields of `slides` from `report`, and clear the abstract."""
    inherited = {
        name: value
        for name, value in dict(report.front_matter).items()
        if name != "exhibits" and not getattr(slides.front_matter, name)
    }
    for name in ("logo", "bibliography", "template"):  # The files can be in different directories.
        if inherited.get(name):
            inherited[name] = str((report.file.parent / inherited[name]).absolute())
    return slides._replace(front_matter=slides.front_matter.with_params(inherited, abstract=""))
