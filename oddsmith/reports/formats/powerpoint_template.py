"""The empty presentation that slides are added to: a user's template, or the default one."""

import io
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile, ZipFile

from pptx import Presentation
from pptx.enum.shapes import PP_PLACEHOLDER
from pptx.util import Inches

from oddsmith._core.errors import OddsmithError
from oddsmith.charts import theme

TITLE_TYPES = (PP_PLACEHOLDER.TITLE, PP_PLACEHOLDER.CENTER_TITLE)
BODY_TYPES = (PP_PLACEHOLDER.BODY, PP_PLACEHOLDER.OBJECT, PP_PLACEHOLDER.SUBTITLE)


class Box(NamedTuple):
    """A rectangle on a slide, in English Metric Units (EMU)."""

    left: int
    top: int
    width: int
    height: int

    @classmethod
    def from_shape(cls, shape: Any) -> Box:
        return cls(shape.left, shape.top, shape.width, shape.height)

    def apply_to(self, shape: Any) -> None:
        shape.left, shape.top, shape.width, shape.height = self


class Deck(NamedTuple):
    """A presentation, with the layout of its title slide and that of all other slides."""

    presentation: Any
    title_layout: Any
    content_layout: Any


def open_deck(template: Path | None) -> Deck:
    """Return an empty deck from the .pptx or .potx file `template`, or with the default design."""
    presentation = _create_default_presentation() if template is None else _load_template(template)
    layouts = [
        layout for layout in presentation.slide_layouts if find_placeholders(layout, TITLE_TYPES)
    ]
    title_layouts = [
        layout for layout in layouts if find_placeholders(layout, (PP_PLACEHOLDER.CENTER_TITLE,))
    ]
    content_layouts = [
        layout
        for layout in layouts
        if layout not in title_layouts
        and len(find_placeholders(layout, BODY_TYPES)) == 1
        # Office's built-in templates include layouts with vertical text.
        and not layout.element.xpath(".//p:ph[@orient='vert']")
    ]
    if not content_layouts:
        raise OddsmithError(
            f"{template} has no layout with a title and one content placeholder.",
            "add one in PowerPoint, under View, Slide Master.",
        )
    tallest_layout = max(
        content_layouts, key=lambda layout: find_placeholders(layout, BODY_TYPES)[0].height
    )
    return Deck(presentation, next(iter(title_layouts), tallest_layout), tallest_layout)


def find_placeholders(owner: Any, types: tuple[Any, ...]) -> list[Any]:
    """Return the placeholder shapes of `types` on `owner`, which is a slide, layout or master."""
    return [shape for shape in owner.placeholders if shape.placeholder_format.type in types]


def _load_template(template: Path) -> Any:
    """Open `template`, and remove its slides."""
    buffer = io.BytesIO()
    try:
        with ZipFile(template) as source, ZipFile(buffer, "w") as target:
            for name in source.namelist():
                content = source.read(name)
                if name == "[Content_Types].xml":  # A .potx differs only in its content type.
                    content = content.replace(b"template.main", b"presentation.main")
                target.writestr(name, content)
        presentation = Presentation(buffer)
    except (OSError, BadZipFile, KeyError, ValueError) as error:
        raise OddsmithError(
            f"Cannot read the template {template}.",
            "set template to a .pptx or .potx file, relative to the Markdown file.",
        ) from error
    slide_ids = presentation.slides._sldIdLst  # python-pptx has no public API to remove a slide.
    for slide_id in list(slide_ids):
        presentation.part.drop_rel(slide_id.rId)
        slide_ids.remove(slide_id)
    return presentation


def _create_default_presentation() -> Any:
    """Adapt python-pptx's default template to 16:9, two layouts and blue titles."""
    presentation = Presentation()
    presentation.slide_width = Inches(13.333)
    presentation.slide_height = Inches(7.5)
    for layout in list(presentation.slide_layouts)[2:]:
        presentation.slide_layouts.remove(layout)
    title_layout = presentation.slide_layouts[0]
    master = presentation.slide_master
    positions = [
        (master, TITLE_TYPES, (0.6, 0.35, 12.1, 1.0)),
        (master, BODY_TYPES, (0.6, 1.45, 12.1, 5.5)),
        (master, (PP_PLACEHOLDER.DATE,), (0.6, 7.0, 3, 0.35)),
        (master, (PP_PLACEHOLDER.FOOTER,), (4.7, 7.0, 4, 0.35)),
        (master, (PP_PLACEHOLDER.SLIDE_NUMBER,), (11.7, 7.0, 1, 0.35)),
        (title_layout, TITLE_TYPES, (0.6, 2.0, 12.1, 1.9)),
        (title_layout, BODY_TYPES, (0.6, 4.0, 12.1, 2.2)),
    ]
    for owner, types, inches in positions:
        Box(*map(Inches, inches)).apply_to(find_placeholders(owner, types)[0])
    for paragraph_style in (
        *master.element.xpath("//p:titleStyle/a:lvl1pPr"),
        *title_layout.element.xpath("//a:lvl1pPr"),
    ):
        paragraph_style.set("algn", "l")
    title_font = master.element.xpath("//p:titleStyle/a:lvl1pPr/a:defRPr")[0]
    title_font.attrib.update({"sz": "2800", "b": "1"})
    colour = title_font[0][0]
    colour.tag = colour.tag.replace("schemeClr", "srgbClr")
    colour.set("val", theme.BLUE.removeprefix("#"))
    return presentation
