"""PDF output through Typst. User text enters the Typst source only as string literals."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import cast

from oddsmith._core.console import track_stage
from oddsmith._core.errors import OddsmithError, summarize_error
from oddsmith.charts.escape import quote_string, quote_typst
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
    to_plain_text,
)
from oddsmith.reports.formats.slides import Slide, split_into_slides
from oddsmith.reports.template_loader import render_template

# A table that is wider than this many characters fills the text width, and wraps its cells.
MAX_UNWRAPPED_TABLE_WIDTH = 88


def write_report(document: Document, output_directory: Path) -> None:
    """Write `document` as report.typ and report.pdf in `output_directory`."""
    _typeset(output_directory / "report.typ", document, _render_blocks(document.blocks))


def write_slides(document: Document, output_directory: Path) -> None:
    """Write `document` as slides.typ and slides.pdf in `output_directory`."""
    body = "\n\n".join(map(_render_slide, split_into_slides(document)))
    _typeset(output_directory / "slides.typ", document, body)


def _typeset(source_file: Path, document: Document, body: str) -> None:
    """Render the template of the same name to `source_file`, and compile it."""
    import typst

    source = render_template(
        source_file.name,
        document=document,
        cover=document.cover,
        body=body,
        render_line=_render_line,
        render_block=_render_block,
        to_plain_text=to_plain_text,
    )
    source_file.write_text(source, encoding="utf-8")
    try:
        with track_stage(f"Typesetting the {source_file.stem}"):
            typst.compile(str(source_file), str(source_file.with_suffix(".pdf")))
    except typst.TypstError as error:
        raise OddsmithError(
            f"Cannot typeset the {source_file.stem}: {summarize_error(error)}.",
            "look for an unusual formula or image, and simplify it.",
        ) from error


def _render_line(line: Line) -> str:
    """Return `line` as a Typst content block."""
    return f"[{''.join(map(_render_span, line))}]"


def _render_span(span: Span) -> str:
    if span.formula:
        return f"${span.formula.to_typst()}$"
    if span.footnote:
        return f"#footnote{_render_line(span.footnote)};"
    if span.text in ("", "\n"):
        return "#linebreak();" if span.text else ""
    expression = f"raw({quote_string(span.text)})" if span.code else quote_typst(span.text)
    functions = {
        "strong": span.bold,
        "emph": span.italic,
        "sub": span.script < 0,
        "super": span.script > 0,
    }
    for name in (name for name, applies in functions.items() if applies):
        expression = f"{name}({expression})"
    if span.link.startswith("#"):
        expression = f"cross-reference({quote_string(span.link[1:])}, {expression})"
    elif span.link:
        expression = f"link({quote_string(span.link)}, {expression})"
    return f"#{expression};"


def _render_blocks(blocks: list[Block]) -> str:
    return "\n\n".join(map(_render_block, blocks))


def _render_block(block: Block) -> str:
    match block:
        case Paragraph(line):
            return "".join(map(_render_span, line))
        case Heading(level, line):
            number = f"{block.number}#h(0.8em)" if block.number else ""
            label = _render_label(block.label)
            return f"#heading(level: {level})[{number}#{_render_line(line)}]{label}"
        case ListBlock(items, start):
            arguments = ", ".join(f"[{_render_blocks(item)}]" for item in items)
            return f"#list({arguments})" if start is None else f"#enum(start: {start}, {arguments})"
        case Quote(blocks):
            return f"#callout[{_render_blocks(blocks)}]"
        case Code(code):
            return f"#raw(block: true, {quote_string(code)})"
        case Equation(formula):
            arguments = f"{quote_string(block.number)}, $ {formula.to_typst()} $"
            return f"#display-equation({arguments}){_render_label(block.label)}"
        case Image() | TableBlock():
            return _render_float(block) + _render_label(block.label)
        case KeyMetrics(metrics):
            pairs = (f"({_render_line(name)}, {quote_typst(value)})" for name, value in metrics)
            return f"#key-metrics({', '.join(pairs)})"
        case References(entries):
            return f"#references({', '.join(map(_render_line, entries))})"
        case PageBreak():
            return "#pagebreak(weak: true)"
    return ""


def _render_label(label: str) -> str:
    return f"#label({quote_string(label)})" if label else ""


def _render_float(block: Image | TableBlock) -> str:
    caption = "none"
    if block.number:
        prefix = Span(f"{block.reference_prefix} {block.number}: ")
        caption = _render_line([prefix, *block.full_caption])
    if isinstance(block, Image):
        image = f'image("figures/{block.name}.pdf", width: {100 * block.width:g}%)'
        return f"#captioned-image({caption}, {image})"
    row_count = len(block.rows)
    is_long = row_count > 26 or (row_count > 7 and sum(block.column_widths) > 110)
    return f"#captioned-table({caption}, breakable: {str(is_long).lower()}, {_render_table(block)})"


def _render_table(table: TableBlock) -> str:
    column_sizes = ["auto"] * len(table.alignments)
    if sum(table.column_widths) > MAX_UNWRAPPED_TABLE_WIDTH:
        column_sizes = [f"{fraction:.3f}fr" for fraction in table.width_fractions]
    header, *rows = (", ".join(map(_render_cell, row)) for row in table.rows)
    arguments = [
        f"columns: ({', '.join(column_sizes)},)",
        f"align: ({', '.join(f'{alignment} + horizon' for alignment in table.alignments)},)",
        f"({header},)",
        *rows,
    ]
    return "booktabs-table(\n  " + ",\n  ".join(arguments) + ",\n)"


def _render_cell(line: Line) -> str:
    """Use display style for a formula with a fraction that is alone in its cell."""
    if len(line) == 1 and line[0].formula and "frac" in line[0].formula.latex:
        return f"$ {line[0].formula.to_typst()} $"
    return _render_line(line)


def _render_slide(slide: Slide) -> str:
    columns = ", ".join(_render_column(blocks, slide) for blocks in slide.columns)
    return f"#slide({_render_line(slide.title)}, {columns})"


def _render_column(blocks: list[Block], slide: Slide) -> str:
    """Render one column of `slide`. Its images divide the height that its text does not use."""
    rows = []
    for is_image, group in groupby(blocks, key=lambda block: isinstance(block, Image)):
        if is_image:
            rows += [
                f'image-row({_render_line(slide.get_caption(image))}, "figures/{image.name}.pdf")'
                for image in cast(Iterator[Image], group)
            ]
        else:
            text = "\n\n".join(_render_slide_block(block, slide) for block in group)
            rows.append(f"text-row[{text}]")
    return f"column({', '.join(rows)})"


def _render_slide_block(block: Block, slide: Slide) -> str:
    if isinstance(block, TableBlock):
        font_size = 15 if sum(block.column_widths) > 70 else 19
        return (
            f"#slide-caption({_render_line(slide.get_caption(block))})\n"
            f"#align(center, text({font_size}pt, {_render_table(block)}))"
        )
    if isinstance(block, Heading):
        return f"#strong({_render_line(block.line)})"
    return _render_block(block)
