"""Migration of report.toml, in which 0.1.0 stored the user's text, to report.md and slides.md."""

import json
import re
from hashlib import sha256
from pathlib import Path

from pydantic import Field

from oddsmith._core.errors import OddsmithError
from oddsmith._core.serialization import read_toml
from oddsmith._core.settings import Settings
from oddsmith.charts.escape import escape_markdown

_TOML_NAME = "report.toml"
_SECTIONS = ("question", "data", "indicators", "method", "results", "robustness", "reflection")
# The SHA-256 of report.md and slides.md as 0.2.0 created them.
_RELEASED_TEMPLATE_HASHES = (
    "2208c2f42617d544285841f4b29079cf7f34f3c9213063ce829eb668385a45d8",
    "5e257e97826fb79a10f929d7a59182f99bacc341d5a785bb12594359f142dadb",
)


class _TomlSlide(Settings):
    """A user-defined slide. `image` is relative to the directory of report.toml."""

    kind = "slide"

    title: str
    text: str = ""
    image: str | None = None


class _ReportToml(Settings):
    """The content of report.toml."""

    kind = "report"

    title: str = ""
    authors: tuple[str, ...] = ()
    question: str = ""
    data: str = ""
    indicators: str = ""
    method: str = ""
    results: str = ""
    robustness: str = ""
    reflection: str = ""
    exhibits: tuple[str, ...] = ()
    slides: tuple[str, ...] = ()
    slide: dict[str, _TomlSlide] = Field(default_factory=dict)


def merge_report_toml(draft_file: Path, template: str) -> str:
    """Return `template` with the content of the report.toml next to `draft_file`, if it exists.

    `draft_file` is the report.md or slides.md that `template` is for.
    """
    toml_file = draft_file.with_name(_TOML_NAME)
    if not toml_file.exists():
        return template
    try:
        content = _ReportToml(**read_toml(toml_file))
    except OddsmithError as error:
        raise error.with_location(toml_file) from None
    merge = _merge_into_slides if draft_file.stem == "slides" else _merge_into_report
    return merge(template, content)


def reconcile_draft(draft_file: Path, markdown: str, template: str) -> tuple[str, str | None]:
    """Return the Markdown to build from an existing draft, and a notice if one is needed.

    An unedited draft takes the current content of report.toml. An edited draft is used as it
    is, with a notice if report.toml is newer.

    Args:
        draft_file: The path of report.md or slides.md.
        markdown: Its content.
        template: The current template for it.
    """
    toml_file = draft_file.with_name(_TOML_NAME)
    if not toml_file.exists():
        return markdown, None
    if markdown == template or sha256(markdown.encode()).hexdigest() in _RELEASED_TEMPLATE_HASHES:
        return merge_report_toml(draft_file, markdown), None
    is_toml_newer = toml_file.stat().st_mtime > draft_file.stat().st_mtime
    if is_toml_newer and markdown != merge_report_toml(draft_file, template):
        return markdown, (
            f"{toml_file} is newer than {draft_file}, which has replaced it. "
            f"Copy any changes to {draft_file.name}."
        )
    return markdown, None


def _merge_into_report(template: str, content: _ReportToml) -> str:
    markdown = template
    front_matter = {
        "title": escape_markdown(content.title),
        "authors": content.authors,
        "exhibits": content.exhibits,
    }
    for name, value in front_matter.items():
        if value:
            line = f"{name}: {json.dumps(value, ensure_ascii=False)}"
            markdown = re.sub(rf"(?m)^{name}:.*", line.replace("\\", "\\\\"), markdown, count=1)
    for name in _SECTIONS:
        if text := _to_markdown(getattr(content, name)):
            heading = f"\n# {name.capitalize()}\n"
            markdown = markdown.replace(heading, f"{heading}\n{text}\n")
    return markdown


def _merge_into_slides(template: str, content: _ReportToml) -> str:
    user_slides = {
        name: f"# {escape_markdown(slide.title)}\n\n{_to_markdown(slide.text)}\n"
        + (f"\n![](<{slide.image}>)\n" if slide.image else "")
        for name, slide in content.slide.items()
    }
    text_slides = {
        "question": f"# Question\n\n{_to_markdown(content.question)}\n",
        "reflection": f"# Reflection\n\n{_to_markdown(content.reflection)}\n",
        "verdict": "# {{ headline }}\n\n> {{ verdict }}\n\n{{ key_figures }}\n",
        "method": "# Method\n\n{{ method_points }}\n",
    }
    preamble, *default_slides = re.split(r"(?m)^(?=# )", template)
    if content.slides:
        slides_by_name = user_slides | text_slides
        selected_slides = [
            slides_by_name.get(name)
            or f'# {{{{ finding("{name}") }}}}\n\n{{{{ exhibit("{name}") }}}}\n'
            for name in content.slides
        ]
        return "\n".join([preamble.rstrip() + "\n", *selected_slides])
    if content.question.strip():
        default_slides[0] = text_slides["question"] + "\n"
    extra_slides = [text_slides["reflection"]] if content.reflection.strip() else []
    extra_slides += user_slides.values()
    return preamble + "".join(default_slides) + "".join(f"\n{slide}" for slide in extra_slides)


def _to_markdown(text: str) -> str:
    """Escape `text`, in which blank lines separate paragraphs and "- " starts a list item."""
    blocks = []
    for paragraph in re.split(r"\n\s*\n", text.strip()):
        introduction, *items = re.split(r"(?m)^\s*- ", paragraph)
        blocks.append(escape_markdown(introduction))
        blocks.append("\n".join(f"- {escape_markdown(item)}" for item in items))
    return "\n\n".join(filter(None, blocks))
