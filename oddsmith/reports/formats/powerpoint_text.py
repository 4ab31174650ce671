"""Paragraphs and tables as native, editable PowerPoint shapes."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from pptx.enum.text import MSO_ANCHOR, PP_ALIGN
from pptx.oxml import parse_xml
from pptx.oxml.ns import nsdecls
from pptx.util import Pt

from oddsmith.reports.document.nodes import (
    Block,
    Code,
    Equation,
    Heading,
    Line,
    ListBlock,
    Paragraph,
    Quote,
    References,
    Span,
    TableBlock,
)
from oddsmith.reports.formats.powerpoint_template import Box

_ALIGNMENTS = {"left": PP_ALIGN.LEFT, "center": PP_ALIGN.CENTER, "right": PP_ALIGN.RIGHT}
# PowerPoint's table style "No Style, No Grid".
_UNSTYLED_TABLE_ID = "{2D5ABB26-0587-4C30-8999-92F81FD0307C}"
_BORDER_FILL = '<a:solidFill><a:schemeClr val="tx1"/></a:solidFill>'


class SlideParagraph(NamedTuple):
    """A paragraph in a text frame.

    Attributes:
        level: Its indentation level.
        list_start: None outside a list, 0 for a bullet, and otherwise its list's first number.
    """

    line: Line
    level: int = 0
    list_start: int | None = None


def iter_paragraphs(blocks: list[Block], level: int = 0) -> Iterator[SlideParagraph]:
    """Flatten the text in `blocks` to paragraphs, starting at the indentation `level`."""
    for block in blocks:
        match block:
            case Paragraph(line):
                yield SlideParagraph(line, level)
            case Heading(_, line):
                yield SlideParagraph([replace(span, bold=True) for span in line], level)
            case ListBlock(items, start):
                for item in items:
                    paragraphs = list(iter_paragraphs(item[:1], level))
                    paragraphs += iter_paragraphs(item[1:], level + 1)
                    first_paragraph = next(iter(paragraphs), SlideParagraph([]))
                    yield first_paragraph._replace(list_start=start or 0)
                    yield from paragraphs[1:]
            case Quote(children):
                yield from iter_paragraphs(children, level)
            case Code(code):
                for text in code.split("\n"):
                    yield SlideParagraph([Span(text, code=True)], level)
            case Equation(formula):
                yield SlideParagraph([Span(formula=formula)], level)
            case References(entries):
                yield from (SlideParagraph(entry, level) for entry in entries)


def write_paragraphs(
    text_frame: Any, paragraphs: list[SlideParagraph], font_size: float | None
) -> None:
    """Write `paragraphs` to `text_frame`. A `font_size` of None keeps the layout's style."""
    text_frame.word_wrap = True
    for index, (line, level, list_start) in enumerate(paragraphs):
        paragraph = text_frame.add_paragraph() if index else text_frame.paragraphs[0]
        paragraph.level = min(level, 8)
        _write_line(paragraph, line, font_size)
        if font_size is None:
            continue
        paragraph.space_before = Pt(0.45 * font_size if index else 0)
        properties = paragraph._p.get_or_add_pPr()
        indent = Pt(1.2 * font_size)
        hanging_indent = 0 if list_start is None else indent
        properties.attrib.update(
            {"marL": str(level * indent + hanging_indent), "indent": str(-hanging_indent)}
        )
        bullets = {None: "buNone", 0: 'buChar char="•"'}
        bullet = bullets.get(list_start, f'buAutoNum type="arabicPeriod" startAt="{list_start}"')
        properties.append(parse_xml(f"<a:{bullet} {nsdecls('a')}/>"))


def estimate_text_height(lines: list[Line], width: int, font_size: float) -> int:
    """Estimate the height of `lines` wrapped at `width`, in EMU. A character is about 0.5 em."""
    characters_per_line = max((width - Pt(30)) / Pt(0.5 * font_size), 1)
    lengths = (sum(len(span.text) for span in _flatten_line(line)) for line in lines)
    line_count = sum(max(math.ceil(length / characters_per_line), 1) for length in lengths)
    return Pt(font_size * (1.2 * line_count + 0.45 * len(lines)) + 6)


def estimate_row_heights(table: TableBlock, max_width: int, font_size: float) -> list[int]:
    table_width = _estimate_table_width(table, max_width, font_size)
    column_widths = [round(fraction * table_width) + Pt(16) for fraction in table.width_fractions]
    return [
        max(
            estimate_text_height([cell], width, font_size)
            for cell, width in zip(row, column_widths, strict=True)
        )
        for row in table.rows
    ]


def add_table(pptx_slide: Any, table: TableBlock, box: Box, font_size: float) -> None:
    """Add `table` to `pptx_slide`, centred in `box`, with booktabs' three horizontal rules."""
    width = _estimate_table_width(table, box.width, font_size)
    row_heights = estimate_row_heights(table, box.width, font_size)
    left = box.left + (box.width - width) // 2
    pptx_table = pptx_slide.shapes.add_table(
        len(table.rows), len(table.alignments), left, box.top, width, sum(row_heights)
    ).table
    pptx_table._tbl.tblPr[0].text = _UNSTYLED_TABLE_ID
    for column, fraction in zip(pptx_table.columns, table.width_fractions, strict=True):
        column.width = round(fraction * width)
    borders_by_row = {len(table.rows) - 1: {"B": 1.5}} | {0: {"T": 1.5, "B": 0.75}}
    for index, (row, lines) in enumerate(zip(pptx_table.rows, table.rows, strict=True)):
        row.height = row_heights[index]
        for cell, line, alignment in zip(row.cells, lines, table.alignments, strict=True):
            cell.vertical_anchor = MSO_ANCHOR.MIDDLE
            paragraph = cell.text_frame.paragraphs[0]
            paragraph.alignment = _ALIGNMENTS[alignment]
            paragraph.font.size = Pt(font_size)
            spans = [replace(span, bold=span.bold or index == 0) for span in line or [Span(" ")]]
            _write_line(paragraph, spans, font_size)
            for side, points in borders_by_row.get(index, {}).items():
                border = f'<a:ln{side} {nsdecls("a")} w="{Pt(points)}">{_BORDER_FILL}</a:ln{side}>'
                cell._tc.get_or_add_tcPr().append(parse_xml(border))


def _estimate_table_width(table: TableBlock, max_width: int, font_size: float) -> int:
    column_widths = table.column_widths
    return min(max_width, Pt(0.7 * font_size * sum(column_widths) + 26 * len(column_widths)))


def _write_line(paragraph: Any, line: Line, font_size: float | None) -> None:
    for span in _flatten_line(line):
        if span.text == "\n":
            paragraph.add_line_break()
            continue
        run = paragraph.add_run()
        run.text = re.sub(r"[\x00-\x1f]", " ", span.text)
        run.font.bold = span.bold or None
        run.font.italic = span.italic or None
        run.font.size = font_size and Pt(font_size)
        if span.code:
            run.font.name = "Courier New"
        if span.script:
            run.font._element.set("baseline", "30000" if span.script > 0 else "-25000")
        if span.link and span.link[0] != "#":
            run.hyperlink.address = span.link


def _flatten_line(line: Line) -> Iterator[Span]:
    """Convert formulas to text with scripts, and inline footnotes in parentheses."""
    for span in line:
        if span.formula:
            for text, italic, script in span.formula.to_text_runs():
                yield Span(text, italic=italic, script=script)
        elif span.footnote:
            yield from [Span(" ("), *_flatten_line(span.footnote), Span(")")]
        elif span.text:
            yield span
