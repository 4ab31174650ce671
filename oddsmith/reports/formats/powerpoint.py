"""PowerPoint output, with native titles, text boxes, tables and speaker notes."""

import copy
import io
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import batched, groupby
from pathlib import Path
from typing import Any, NamedTuple, cast

from PIL import Image as Bitmap
from pptx.enum.shapes import PP_PLACEHOLDER
from pptx.util import Inches, Pt

from oddsmith.reports.document.formulas import Formula
from oddsmith.reports.document.nodes import (
    Block,
    Cover,
    Document,
    Equation,
    Image,
    KeyMetrics,
    Line,
    Span,
    TableBlock,
    to_plain_text,
)
from oddsmith.reports.formats.powerpoint_template import (
    BODY_TYPES,
    Box,
    Deck,
    find_placeholders,
    open_deck,
)
from oddsmith.reports.formats.powerpoint_text import (
    SlideParagraph,
    add_table,
    estimate_row_heights,
    estimate_text_height,
    iter_paragraphs,
    write_paragraphs,
)
from oddsmith.reports.formats.slides import Slide, split_into_slides

# Each column uses the largest of these sizes at which its content fits.
FONT_SIZES = (22, 20, 18, 16, 14, 12, 10, 8)
# The font size of captions and tables, relative to the body text.
SMALL_FONT_SCALE = 0.8
SHAPE_GAP = Pt(8)


class _TextBox(NamedTuple):
    """Consecutive paragraphs. `font_scale` is relative to the column's font size."""

    paragraphs: list[SlideParagraph]
    font_scale: float = 1.0


_Shape = _TextBox | TableBlock | Image | Equation


def write_powerpoint(document: Document, template: Path | None, output_directory: Path) -> None:
    """Write `document` as slides.pptx in `output_directory`, in the design of `template`."""
    deck = open_deck(template)
    _add_title_slide(deck, document.cover, document.simulated)
    for slide in split_into_slides(document):
        _add_slide(deck, slide, document.simulated)
    deck.presentation.core_properties.title = to_plain_text(document.cover.title)[:250]
    deck.presentation.core_properties.author = ", ".join(document.cover.authors)[:250]
    deck.presentation.save(output_directory / "slides.pptx")


def _add_title_slide(deck: Deck, cover: Cover, is_simulated: bool) -> None:
    pptx_slide = deck.presentation.slides.add_slide(deck.title_layout)
    write_paragraphs(pptx_slide.shapes.title.text_frame, [SlideParagraph(cover.title)], None)
    details = " · ".join([*cover.details, *(["Simulated data"] if is_simulated else [])])
    lines = [cover.subtitle, [Span(", ".join(cover.authors))], [Span(details)]]
    paragraphs = [SlideParagraph(line) for line in lines if to_plain_text(line)]
    for body in find_placeholders(pptx_slide, BODY_TYPES)[:1]:
        write_paragraphs(body.text_frame, paragraphs, 20)
    if cover.logo:
        logo = io.BytesIO(cover.logo.exhibit.render(".png"))
        pptx_slide.shapes.add_picture(logo, Inches(0.7), Inches(0.6), height=Inches(0.9))
    _remove_empty_placeholders(pptx_slide)


def _add_slide(deck: Deck, slide: Slide, is_simulated: bool) -> None:
    pptx_slide = deck.presentation.slides.add_slide(deck.content_layout)
    write_paragraphs(pptx_slide.shapes.title.text_frame, [SlideParagraph(slide.title)], None)
    content_box = Box.from_shape(find_placeholders(deck.content_layout, BODY_TYPES)[0])
    columns = slide.columns
    column_gap = 3 * SHAPE_GAP
    column_width = (content_box.width - column_gap * (len(columns) - 1)) // len(columns)
    for index, blocks in enumerate(columns):
        left = content_box.left + index * (column_width + column_gap)
        column_box = content_box._replace(left=left, width=column_width)
        _fill_column(pptx_slide, list(_iter_shapes(blocks, slide)), column_box)
    _remove_empty_placeholders(pptx_slide)

    if slide.notes:
        notes_frame = pptx_slide.notes_slide.notes_text_frame
        write_paragraphs(notes_frame, list(iter_paragraphs(slide.notes)), None)
    for slide_number in find_placeholders(deck.content_layout, (PP_PLACEHOLDER.SLIDE_NUMBER,)):
        element = copy.deepcopy(slide_number.element)
        element[0][0].set("id", str(max(shape.shape_id for shape in pptx_slide.shapes) + 1))
        pptx_slide.shapes._spTree.append(element)
    if is_simulated:
        footer_box = Box(content_box.left, deck.presentation.slide_height - Pt(34), Pt(200), Pt(24))
        footer_frame = pptx_slide.shapes.add_textbox(*footer_box).text_frame
        write_paragraphs(footer_frame, [SlideParagraph([Span("Simulated data")])], 12)


def _iter_shapes(blocks: list[Block], slide: Slide) -> Iterator[_Shape]:
    """Group `blocks` into shapes, from top to bottom. Adjacent text blocks form one shape."""
    standalone_types = TableBlock | Image | Equation | KeyMetrics
    for is_standalone, group in groupby(blocks, lambda block: isinstance(block, standalone_types)):
        if not is_standalone:
            yield _TextBox(list(iter_paragraphs(list(group))))
            continue
        for block in group:
            if isinstance(block, TableBlock | Image) and to_plain_text(slide.get_caption(block)):
                yield _TextBox([SlideParagraph(slide.get_caption(block))], SMALL_FONT_SCALE)
            yield _to_table(block) if isinstance(block, KeyMetrics) else cast(_Shape, block)


def _to_table(block: KeyMetrics) -> TableBlock:
    rows: list[list[Line]] = []
    for metrics in batched(block.metrics, 4, strict=False):
        rows.append([[replace(span, bold=True) for span in name] for name, _ in metrics])
        rows.append([[Span(value)] for _, value in metrics])
    return TableBlock([], [], rows, ["left"] * 4)


def _estimate_height(shape: _Shape, width: int, font_size: float) -> int:
    """Estimate the height of `shape` in EMU. It is 0 for images, which get the remaining space."""
    if isinstance(shape, _TextBox):
        lines = [paragraph.line for paragraph in shape.paragraphs]
        return estimate_text_height(lines, width, font_size * shape.font_scale)
    if isinstance(shape, TableBlock):
        return sum(estimate_row_heights(shape, width, font_size * SMALL_FONT_SCALE))
    if isinstance(shape, Equation):
        pixel_height = Bitmap.open(io.BytesIO(_render_formula(shape.formula))).height
        return Pt(pixel_height * font_size / 100)
    return 0


def _fill_column(pptx_slide: Any, shapes: list[_Shape], column_box: Box) -> None:
    """Stack `shapes` in `column_box`, at the largest font size that fits."""

    def estimate_heights(font_size: float) -> list[int]:
        return [
            _estimate_height(shape, column_box.width, font_size) + SHAPE_GAP for shape in shapes
        ]

    image_count = sum(isinstance(shape, Image) for shape in shapes)
    max_text_height = column_box.height * (0.45 if image_count else 1)
    font_size = next(
        (size for size in FONT_SIZES if sum(estimate_heights(size)) <= max_text_height),
        FONT_SIZES[-1],
    )
    heights = estimate_heights(font_size)
    image_height = max(column_box.height - sum(heights), Pt(40)) // max(image_count, 1)
    top = column_box.top
    for shape, height in zip(shapes, heights, strict=True):
        box = column_box._replace(
            top=top, height=image_height if isinstance(shape, Image) else height - SHAPE_GAP
        )
        top += box.height + SHAPE_GAP
        if isinstance(shape, _TextBox):
            text_frame = _allocate_text_frame(pptx_slide, box)
            write_paragraphs(text_frame, shape.paragraphs, round(font_size * shape.font_scale))
        elif isinstance(shape, TableBlock):
            add_table(pptx_slide, shape, box, round(font_size * SMALL_FONT_SCALE))
        elif isinstance(shape, Image):
            png = shape.exhibit.render(".png", with_title=False)
            _add_image(pptx_slide, png, box, to_plain_text(shape.full_caption))
        else:
            _add_image(pptx_slide, _render_formula(shape.formula), box, shape.formula.latex)


def _allocate_text_frame(pptx_slide: Any, box: Box) -> Any:
    """Return a text frame at `box`. Prefer an empty placeholder, which has the template's style."""
    for placeholder in find_placeholders(pptx_slide, BODY_TYPES):
        if not placeholder.text_frame.text:
            box.apply_to(placeholder)
            return placeholder.text_frame
    return pptx_slide.shapes.add_textbox(*box).text_frame


def _add_image(pptx_slide: Any, png: bytes, box: Box, alt_text: str) -> None:
    """Add `png`, scaled to fit `box` and centred in it."""
    pixel_width, pixel_height = Bitmap.open(io.BytesIO(png)).size
    scale = min(box.width / pixel_width, box.height / pixel_height)
    width = round(scale * pixel_width)
    height = round(scale * pixel_height)
    left = box.left + (box.width - width) // 2
    top = box.top + (box.height - height) // 2
    shape = pptx_slide.shapes.add_picture(io.BytesIO(png), left, top, width, height)
    shape.element.nvPicPr.cNvPr.set("descr", re.sub(r"[\x00-\x1f]", " ", alt_text))


@cache
def _render_formula(formula: Formula) -> bytes:
    """Render `formula` as a PNG with 100 pixels per em."""
    import typst

    preamble = "#set page(width: auto, height: auto, margin: 3pt, fill: none)\n#set text(10pt)"
    return typst.compile(f"{preamble}\n$ {formula.to_typst()} $".encode(), format="png", ppi=720)


def _remove_empty_placeholders(pptx_slide: Any) -> None:
    for shape in list(pptx_slide.placeholders):
        if not (shape.has_text_frame and shape.text_frame.text):
            shape.element.getparent().remove(shape.element)
