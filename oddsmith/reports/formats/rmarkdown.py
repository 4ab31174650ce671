"""R Markdown output, which knits to a PDF like the report's. Only built-in R code is evaluated."""

import re
import textwrap
import unicodedata
from itertools import groupby
from pathlib import Path

from oddsmith.charts.escape import escape_markdown
from oddsmith.reports.document.nodes import (
    Block,
    Code,
    Document,
    Equation,
    Heading,
    Image,
    KeyMetrics,
    Line,
    ListBlock,
    PageBreak,
    Paragraph,
    Quote,
    References,
    Span,
    TableBlock,
)
from oddsmith.reports.template_loader import render_template

_SEPARATOR_FORMATS = {"left": ":{}", "center": ":{}:", "right": "{}:"}


def write_rmarkdown(document: Document, sources: dict[str, str], output_directory: Path) -> None:
    """Write `document` as report.Rmd in `output_directory`.

    `sources` maps the path of each source file in the appendix to its text.
    """
    rmarkdown = render_template(
        "report.Rmd",
        document=document,
        cover=document.cover,
        body=_render_blocks(document.blocks),
        code_chunks={
            _escape_text(path): _render_block(Code(text.rstrip())) for path, text in sources.items()
        },
        render_line=_render_line,
        render_block=_render_block,
        escape_text=_escape_text,
    )
    (output_directory / "report.Rmd").write_text(rmarkdown, encoding="utf-8")


def _escape_text(text: str) -> str:
    """Escape `text` for pandoc, and preserve one space at each end that has whitespace."""
    leading_space = " " if text[:1].isspace() else ""
    trailing_space = " " if text[-1:].isspace() else ""
    if not text.strip():
        return leading_space
    return leading_space + "".join(map(_escape_character, escape_markdown(text))) + trailing_space


def _escape_character(character: str) -> str:
    """Use maths mode for Greek letters and symbols, which LaTeX's text font silently drops."""
    if character in "₀₁₂":
        return f"~{unicodedata.digit(character)}~"
    is_greek = "GREEK" in unicodedata.name(character, "")
    is_symbol = (
        unicodedata.category(character) == "Sm" and ord(character) > 0xFF and character != "−"
    )
    return rf"\({character}\)" if is_greek or is_symbol else character


def _render_line(line: Line) -> str:
    """Wrap adjacent spans of one style in one pair of markers, with whitespace outside them."""
    parts = []
    for (bold, italic), spans in groupby(line, key=lambda span: (span.bold, span.italic)):
        text = "".join(map(_render_span, spans))
        marker = "*" * (2 * bold + italic)
        parts.append(re.sub(r"(?s)\S(.*\S)?", rf"{marker}\g<0>{marker}", text))
    return "".join(parts)


def _render_span(span: Span) -> str:
    if span.formula:
        # A | would end a table cell.
        latex = span.formula.latex.replace("\\|", "\\Vert ").replace("|", "\\vert ")
        return f"\\({_replace_backticks(latex)}\\)"
    if span.footnote:
        return f"^[{_render_line(span.footnote)}]"
    if span.citation:
        return _replace_backticks(span.citation)
    if span.text == "\n":
        return "\\\n"
    # The padding prevents knitr from evaluating a code span that starts with "r ".
    text = f"` {_replace_backticks(span.text)} `" if span.code else _escape_text(span.text)
    if span.script:
        text = f"~{text}~"
    return f"[{text}](<{span.link}>)" if span.link and span.link[0] != "#" else text


def _replace_backticks(text: str) -> str:
    """Prevent knitr from finding inline R code in `text`."""
    return text.replace("`", "'")


def _render_blocks(blocks: list[Block]) -> str:
    return "\n\n".join(filter(None, map(_render_block, blocks)))


def _render_block(block: Block) -> str:
    match block:
        case Paragraph(line):
            return _render_line(line)
        case Heading(level, line):
            return f"{'#' * level} {_render_line(line)}{'' if block.number else ' {-}'}"
        case ListBlock(items, start):
            lines = []
            for index, item in enumerate(items):
                marker = "-" if start is None else f"{start + index}."
                text = textwrap.indent(_render_blocks(item), "    ").lstrip()
                lines.append(f"{marker:<3} {text}")
            return "\n".join(lines)
        case Quote(blocks):
            return textwrap.indent(_render_blocks(blocks), "> ", lambda line: True)
        case Code(code):
            fence = "`" * max([3, *(len(backticks) + 1 for backticks in re.findall("`+", code))])
            chunk_header = "{python, eval = FALSE, echo = TRUE, python.reticulate = FALSE}"
            return f"{fence}{chunk_header}\n{code}\n{fence}"
        case Equation(formula):
            latex = re.sub(r"\{align\*?\}", "{aligned}", _replace_backticks(formula.latex))
            return f"$${latex} \\tag{{{block.number}}}$$"
        case Image():
            caption = _render_line(block.full_caption)
            return f'![{caption}](`r figure("{block.name}")`){{width={100 * block.width:g}%}}'
        case TableBlock():
            return _render_table(block)
        case KeyMetrics(metrics):
            header = [[Span("Metric")], [Span("Value")]]
            rows = [[name, [Span(value)]] for name, value in metrics]
            return _render_table(TableBlock([], [], [header, *rows], ["left", "right"]))
        case References():
            return '<div id="refs"></div>'
    return "\\newpage" if isinstance(block, PageBreak) else ""


def _render_table(table: TableBlock) -> str:
    """Return a pipe table. If a line is long, pandoc sizes the columns by their dash counts."""
    dash_counts = table.column_widths
    if sum(dash_counts) >= 50:
        dash_counts = [max(round(90 * fraction), 3) for fraction in table.width_fractions]
    separator = [
        _SEPARATOR_FORMATS[alignment].format("-" * dash_count)
        for alignment, dash_count in zip(table.alignments, dash_counts, strict=True)
    ]
    header, *rows = (list(map(_render_line, row)) for row in table.rows)
    markdown = "\n".join(f"|{'|'.join(cells)}|" for cells in (header, separator, *rows))
    markdown = f"\\reservelines{{{min(len(table.rows) + 5, 18)}}}\n\n{markdown}"
    if not table.number:
        return markdown
    # LaTeX increments its counter even for a table without a caption.
    counter = f"\\setcounter{{table}}{{{int(table.number) - 1}}}"
    return f"{counter}\n\n{markdown}\n\nTable: {_render_line(table.full_caption)}"
