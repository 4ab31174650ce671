"""The nodes of a document. Their text is unescaped: each output format escapes it."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar

from oddsmith.charts.exhibit import Exhibit
from oddsmith.charts.image import ImageExhibit
from oddsmith.reports.document.formulas import Formula


@dataclass
class Span:
    """A run of inline text in one style. A `text` of "\\n" is a line break.

    Attributes:
        script: −1 for a subscript, 1 for a superscript, and otherwise 0.
        link: A URL, or "#" followed by the label of a block.
        citation: The citation in pandoc's syntax, such as "[@kelly1956]".
    """

    text: str = ""
    bold: bool = False
    italic: bool = False
    code: bool = False
    script: int = 0
    link: str = ""
    formula: Formula | None = None
    footnote: list[Span] | None = None
    citation: str = ""


Line = list[Span]


@dataclass(kw_only=True)
class Numbered:
    """A block that can be cross-referenced by its `label`, which renders as in "Figure 2"."""

    reference_prefix: ClassVar[str]

    label: str = ""
    number: str = ""


@dataclass
class Heading(Numbered):
    reference_prefix = "Section"

    level: int
    line: Line
    is_numbered: bool = True


@dataclass
class Equation(Numbered):
    reference_prefix = "Equation"

    formula: Formula


@dataclass
class Float(Numbered):
    """A figure or table. It is numbered if it has a title or a caption."""

    title: Line
    caption: Line

    @property
    def full_caption(self) -> Line:
        """The title in bold, followed by the caption."""
        title = [replace(span, bold=True) for span in self.title]
        return [*title, *([Span(". ", bold=True)] if title else []), *self.caption]


@dataclass
class Image(Float):
    """A figure.

    Attributes:
        name: The stem of its files in figures/.
        width: Its width as a fraction of the text width.
    """

    reference_prefix = "Figure"

    exhibit: ImageExhibit
    name: str
    width: float


@dataclass
class TableBlock(Float):
    """A table.

    Attributes:
        rows: The cells of each row, starting with the header.
        alignments: "left", "center" or "right" for each column.
    """

    reference_prefix = "Table"

    rows: list[list[Line]]
    alignments: list[str]

    @property
    def column_widths(self) -> list[int]:
        """The approximate width of each column without wrapping, in characters."""

        def measure_cell(cell: Line) -> int:
            return sum(span.formula.width if span.formula else len(span.text) for span in cell)

        columns = zip(*self.rows, strict=True)
        return [min(max(3, *map(measure_cell, column)), 60) for column in columns]

    @property
    def width_fractions(self) -> list[float]:
        """Each column's fraction of the table width. Long text wraps before short cells do."""
        weights = [min(width, 22) + 3 + 0.55 * max(width - 22, 0) for width in self.column_widths]
        return [weight / sum(weights) for weight in weights]


@dataclass
class Paragraph:
    line: Line


@dataclass
class ListBlock:
    """A list. `start` is the number of its first item, or None for a bulleted list."""

    items: list[list[Block]]
    start: int | None = None


@dataclass
class Quote:
    blocks: list[Block]


@dataclass
class Code:
    text: str


@dataclass
class KeyMetrics:
    """The label and the formatted value of each headline metric."""

    metrics: list[tuple[Line, str]]


@dataclass
class References:
    entries: list[Line] = field(default_factory=list)


@dataclass
class SpeakerNotes:
    blocks: list[Block]


@dataclass
class PageBreak:
    """The start of a new page or slide."""


Block = (
    Heading | Paragraph | ListBlock | Quote | Code | Equation | Image | TableBlock | KeyMetrics
    | References | SpeakerNotes | PageBreak
)  # fmt: skip


@dataclass
class Cover:
    """The title page. `details` holds the institution, the course and the date."""

    title: Line
    subtitle: Line = field(default_factory=list)
    authors: list[str] = field(default_factory=list)
    details: list[str] = field(default_factory=list)
    abstract: Line = field(default_factory=list)
    logo: Image | None = None
    verdict: Line = field(default_factory=list)
    key_metrics: KeyMetrics | None = None


@dataclass
class Document:
    """A report, a slide deck or a run's HTML page.

    Attributes:
        exhibits: Its images, by the stem of their files.
        files: Its Markdown file, then its image files.
        omitted_names: The placeholders that do not apply to these runs, with their line numbers.
        bibliography: The BibTeX of every entry that it can cite.
        bibliography_file: The user's BibTeX file, if there is one.
        cited_keys: The BibTeX keys that it cites.
    """

    cover: Cover
    blocks: list[Block]
    simulated: bool
    exhibits: dict[str, Exhibit] = field(default_factory=dict)
    files: list[Path] = field(default_factory=list)
    omitted_names: list[str] = field(default_factory=list)
    bibliography: str = ""
    bibliography_file: Path | None = None
    cited_keys: list[str] = field(default_factory=list)


def make_line(text: str, style: Span | None = None) -> Line:
    """Convert plain `text` to spans in `style`. The "OS" of R²_OS becomes a subscript."""
    parts = re.split(r"(?<=R²)_(OS)", text)
    style = style or Span()
    return [replace(style, text=part, script=-(index % 2)) for index, part in enumerate(parts)]


def to_plain_text(line: Line) -> str:
    """Return the text of `line` without styles, with each formula as LaTeX."""
    return "".join(span.formula.latex if span.formula else span.text for span in line)
