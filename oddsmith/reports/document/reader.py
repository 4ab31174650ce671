"""Conversion of a Markdown syntax tree to blocks and spans, with its placeholders resolved."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple, cast
from urllib.parse import unquote

from markdown_it.tree import SyntaxTreeNode as Node

from oddsmith._core.errors import OddsmithError
from oddsmith._core.serialization import compute_digest
from oddsmith.charts.image import ImageFile
from oddsmith.reports.context import NotApplicableError, ReportContext
from oddsmith.reports.document.citations import CitationItem, parse_citation
from oddsmith.reports.document.formulas import Formula
from oddsmith.reports.document.nodes import (
    Block,
    Code,
    Equation,
    Float,
    Heading,
    Image,
    Line,
    ListBlock,
    Numbered,
    PageBreak,
    Paragraph,
    Quote,
    Span,
    SpeakerNotes,
    TableBlock,
    make_line,
    to_plain_text,
)
from oddsmith.reports.document.placeholders import (
    Placeholder,
    parse_width,
    resolve_block,
    resolve_text,
)
from oddsmith.reports.document.syntax import TABLE_CAPTION, count_cells, parse_markdown

LABEL_PATTERN = re.compile(r"(fig|tbl|eq|sec)[:-](.+)")
_HTML_COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)


class PendingReference(NamedTuple):
    """A citation or cross-reference. Its `span` gets its text after the document is parsed.

    Attributes:
        is_narrative: Whether it is written as @key, without brackets.
    """

    span: Span
    items: list[CitationItem]
    is_narrative: bool
    line_number: int

    @property
    def is_cross_reference(self) -> bool:
        return all(LABEL_PATTERN.fullmatch(item.key) for item in self.items)


class _TableCaption(TableBlock):
    """A paragraph that starts with "Table:", before it is attached to its table."""


@dataclass
class MarkdownReader:
    """A reader of one Markdown file.

    It omits each paragraph or slide with a placeholder that does not apply to the runs.

    Attributes:
        references: The citations and cross-references read so far.
        image_files: The image files read so far.
        omitted_names: The line numbers of each placeholder that does not apply.
    """

    file: Path
    context: ReportContext
    is_slides: bool = False
    references: list[PendingReference] = field(default_factory=list)
    image_files: list[Path] = field(default_factory=list)
    omitted_names: dict[str, list[int]] = field(default_factory=dict)
    _footnotes: dict[str, Node] = field(default_factory=dict)
    _user_labels: list[str] = field(default_factory=list)
    _source_lines: list[str] = field(default_factory=list)
    _line_number: int = 1

    def read_blocks(self, markdown: str) -> list[Block]:
        """Convert `markdown`, the body of the file, to blocks."""
        nodes = parse_markdown(markdown).children
        self._source_lines = markdown.split("\n")
        self._user_labels = re.findall(r"(?:\{#|\\label\{)(?:fig|tbl|eq)[:-]([\w.-]+)", markdown)
        self._footnotes = {
            node.meta["label"]: node for node in nodes if node.type == "footnote_reference"
        }
        with self._locate_errors():
            self._validate_unique_labels(nodes)
            if not self.is_slides:
                return self._convert_blocks(nodes)
            return [
                block
                for slide in _split_slides(nodes)
                for block in self._convert_or_omit(partial(self._convert_slide, slide))
            ]

    def read_field(self, markdown: str) -> Line:
        """Convert `markdown`, a front matter value such as the abstract, to spans."""
        self._line_number = 1
        with self._locate_errors():
            return self._parse_inline(markdown)

    def read_image(self, path: str, caption: Line | None = None) -> Image:
        """Load the image at `path`, which is relative to the Markdown file."""
        image = ImageFile.read(self.file.parent / unquote(path).replace("\\", "/"))
        self.image_files.append(image.path)
        name = f"{re.sub(r'[^A-Za-z0-9]+', '_', image.path.stem)}_{compute_digest(path)[:6]}"
        return Image([], caption or [], image, name, image.width_fraction)

    @contextmanager
    def _locate_errors(self) -> Iterator[None]:
        try:
            yield
        except OddsmithError as error:
            raise error.with_location(f"{self.file}, line {self._line_number}") from None

    def _update_line_number(self, node: Node) -> None:
        if node.map:
            self._line_number = node.map[0] + 1

    def _validate_unique_labels(self, nodes: list[Node]) -> None:
        labels = set()
        for inline in (inline for node in nodes for inline in _find_inline_nodes(node)):
            self._update_line_number(inline)
            attributes = (child.content for child in inline.children if child.type == "attributes")
            for label in re.findall(r"#\S+", " ".join(attributes)):
                if label in labels:
                    raise OddsmithError(f"The label {label} is used twice.", "rename one of them.")
                labels.add(label)

    def _convert_or_omit[T](
        self, convert: Callable[[], list[T]], *, is_in_slide: bool = False
    ) -> list[T]:
        """Return the result of `convert`, or [] if one of its placeholders does not apply."""
        reference_count = len(self.references)
        try:
            return convert()
        except NotApplicableError as error:
            if is_in_slide and error.is_exhibit:  # A missing exhibit omits its entire slide.
                raise
            self.omitted_names.setdefault(error.name, []).append(self._line_number)
            del self.references[reference_count:]
            return []

    def _parse_inline(self, markdown: str) -> Line:
        # The leading newlines make the nodes' line numbers match the file's.
        tree = parse_markdown("\n" * (self._line_number - 1) + markdown)
        return _join_lines(
            [
                self._convert_or_omit(partial(self._convert_spans, inline))
                for inline in _find_inline_nodes(tree)
            ]
        )

    def _convert_slide(self, nodes: list[Node]) -> list[Block]:
        return self._convert_block(nodes[0]) + self._convert_blocks(nodes[1:])

    def _convert_blocks(self, nodes: list[Node]) -> list[Block]:
        blocks: list[Block] = []
        for node in nodes:
            convert = partial(self._convert_block, node)
            blocks += self._convert_or_omit(convert, is_in_slide=self.is_slides)
        return _attach_table_captions(blocks)

    def _convert_block(self, node: Node) -> list[Block]:
        self._update_line_number(node)
        match node.type:
            case "heading":
                heading = Heading(int(node.tag[1]), [])
                heading.line = self._convert_spans(node.children[0], heading)
                slug = re.sub(r"\W+", "-", to_plain_text(heading.line).lower()).strip("-")
                heading.label = heading.label or f"sec:{slug}"
                return [heading]
            case "paragraph":
                return self._convert_paragraph(node.children[0])
            case "bullet_list" | "ordered_list":
                all_items = (self._convert_blocks(item.children) for item in node.children)
                items = list(filter(None, all_items))
                start = int(node.attrs.get("start", 1)) if node.type == "ordered_list" else None
                return [ListBlock(items, start)] if items else []
            case "blockquote":
                return [Quote(self._convert_blocks(node.children))]
            case "container_notes":
                return [SpeakerNotes(self._convert_blocks(node.children))]
            case "fence" | "code_block":
                return [Code(node.content.rstrip("\n"))]
            case "hr":
                return [PageBreak()]
            case "table":
                rows = [row for section in node.children for row in section.children]
                alignments = [
                    str(cell.attrs.get("style", ":left")).split(":")[1] for cell in rows[0].children
                ]
                return [TableBlock([], [], list(map(self._convert_row, rows)), alignments)]
            case "html_block":  # Comments are dropped, and other HTML is shown as literal text.
                html = _HTML_COMMENT.sub("", node.content).strip()
                return [Paragraph(self._parse_inline(html.replace("<", "\\<")))] if html else []
        return []

    def _convert_row(self, row: Node) -> list[Line]:
        """Convert a table row. A cell is empty if one of its placeholders does not apply."""
        self._update_line_number(row)
        cell_count = count_cells(self._source_lines[self._line_number - 1])
        if cell_count > len(row.children):
            raise OddsmithError(
                f"This row has more cells ({cell_count}) than the header ({len(row.children)}).",
                "remove the extra cells, or write | as \\| in text and as \\vert in a formula.",
            )
        return [
            self._convert_or_omit(partial(self._convert_spans, cell.children[0]))
            for cell in row.children
        ]

    def _convert_paragraph(self, inline: Node) -> list[Block]:
        """Convert a paragraph, and split it around its equations and exhibits."""
        if TABLE_CAPTION.match(inline.content):
            caption = _TableCaption([], [], [], [])
            caption.caption = self._convert_spans(inline, caption)
            caption.caption[0].text = caption.caption[0].text.partition(": ")[2]
            return [caption]
        blocks: list[Block] = []
        elements = self._convert_inline(inline)
        for is_text, group in groupby(elements, key=lambda element: isinstance(element, Span)):
            if not is_text:
                blocks += cast(Iterator[Block], group)
            elif line := _strip_line(cast(Line, list(group))):
                blocks.append(Paragraph(line))
        return blocks

    def _convert_spans(self, inline: Node, owner: Numbered | None = None) -> Line:
        """Convert `inline`, which must contain no block. Its attributes apply to `owner`."""
        elements = self._convert_inline(inline, owner)
        if not all(isinstance(element, Span) for element in elements):
            raise OddsmithError(
                "A heading, cell or caption cannot contain an exhibit, image, list or $$ formula.",
                "move it to a separate paragraph.",
            )
        return _strip_line(cast(Line, elements))

    def _convert_inline(self, inline: Node, owner: Numbered | None = None) -> list[Span | Block]:
        """Convert `inline`. Its attributes apply to `owner`, or else to the preceding block."""
        self._update_line_number(inline)
        elements: list[Span | Block] = []

        def visit(node: Node, style: Span) -> None:
            if node.type in ("strong", "em", "link"):
                emphasis = {"strong": {"bold": True}, "em": {"italic": True}}
                overrides: Any = emphasis.get(node.type) or {"link": node.attrs["href"]}
                for child in node.children:
                    visit(child, replace(style, **overrides))
            elif node.type == "attributes":
                blocks = (element for element in elements[::-1] if isinstance(element, Numbered))
                if block := owner or next(blocks, None):
                    _apply_attributes(node.content, block)
                else:
                    elements.append(Span(f"{{{node.content}}}"))
            else:
                line_number = self._line_number
                elements.extend(self._convert_leaf(node, style))
                newline_count = node.type.endswith("break") + node.content.count("\n")
                self._line_number = line_number + newline_count

        for child in inline.children:
            visit(child, Span())
        return elements

    def _convert_leaf(self, node: Node, style: Span) -> Sequence[Span | Block]:
        match node.type:
            case "softbreak":
                return [replace(style, text=" ")]
            case "hardbreak":
                return [Span("\n")]
            case "code_inline":
                return [replace(style, text=node.content, code=True)]
            case "maths":
                return [Span(formula=self._parse_formula(node.content))]
            case "display_maths":
                match = re.search(r"\\label\{(?:eq[:-])?([^}]*)\}", node.content)
                latex = node.content.replace(match[0], "") if match else node.content
                label = f"eq:{match[1]}" if match else ""
                return [Equation(self._parse_formula(latex), label=label)]
            case "image":
                caption = self._convert_spans(node) if node.children else []
                return [self.read_image(str(node.attrs["src"]), caption)]
            case "placeholder":
                return self._resolve_placeholder(Placeholder.parse(node.content), style)
            case "citation" | "narrative_citation":
                return [self._add_reference(node, style)]
            case "footnote_ref":
                return [Span(footnote=self._convert_footnote(node.meta["label"]))]
        text = _HTML_COMMENT.sub("", node.content).replace("---", "—").replace("--", "–")
        if re.search(r"\{\{|\$\$", text) and "\\" not in node.markup:
            _reject_unclosed_delimiter(node)
        if command := re.search(r"\\[a-zA-Z]+\{", text):
            raise OddsmithError(
                f"{command[0]}…}} is LaTeX, which is supported only inside a formula.",
                "write Markdown, such as [@key], @fig:name or **bold**; or put it between backticks.",
            )
        return make_line(text, style)

    def _resolve_placeholder(self, placeholder: Placeholder, style: Span) -> Sequence[Span | Block]:
        block = resolve_block(placeholder, self.context, is_slides=self.is_slides)
        if isinstance(block, Float) and "caption" in placeholder.options:
            block.caption = self._parse_inline(str(placeholder.options["caption"]))
        if block is not None:
            return [block]
        value = resolve_text(placeholder, self.context)
        if isinstance(value, list):
            return [ListBlock([[Paragraph(make_line(item))] for item in value])]
        return make_line(value, style)

    def _parse_formula(self, latex: str) -> Formula:
        def substitute_number(match: re.Match[str]) -> str:
            text = str(resolve_text(Placeholder.parse(match[1]), self.context)).replace("−", "-")
            if not re.fullmatch(r"[-+<$\d,.% ]+", text):
                raise OddsmithError(
                    f"A placeholder in a formula must be a number; {match[0]} is {text!r}.",
                    "move it outside the formula.",
                )
            return re.sub(r"[$%]", r"\\\g<0>", text).replace(",", "{,}")

        # Spaces inside the braces distinguish a placeholder from LaTeX's own double braces.
        return Formula(re.sub(r"\{\{ ([a-z]\w+[^{}]*?) \}\}", substitute_number, latex))

    def _add_reference(self, node: Node, style: Span) -> Span:
        """Register a citation or cross-reference, and return its span, which is still empty."""
        is_narrative = node.type == "narrative_citation"
        source = f"@{node.content}" if is_narrative else node.content
        items = parse_citation(source)
        for label in filter(None, (LABEL_PATTERN.fullmatch(item.key) for item in items)):
            if label[2] not in self._user_labels:
                self.context.validate_reference(*label.groups())
        span = replace(style, citation=source if is_narrative else f"[{source}]")
        self.references.append(PendingReference(span, items, is_narrative, self._line_number))
        return span

    def _convert_footnote(self, label: str) -> Line:
        if label not in self._footnotes:
            raise OddsmithError(
                f"The footnote [^{label}] has no definition.", f"add a line [^{label}]: …"
            )
        footnote = self._footnotes.pop(label)  # Prevents infinite recursion on a self-reference.
        line = _join_lines([self._convert_spans(node) for node in _find_inline_nodes(footnote)])
        self._footnotes[label] = footnote
        return line


def _find_inline_nodes(root: Node) -> list[Node]:
    return [node for node in root.walk() if node.type == "inline"]


def _join_lines(lines: list[Line]) -> Line:
    return [span for line in lines for span in (Span(" "), *line)][1:]


def _reject_unclosed_delimiter(node: Node) -> None:
    """Raise for the {{ or $$ in the text `node`, unless its paragraph escapes one."""
    source = node.parent.content if node.parent and node.parent.type == "inline" else ""
    if not re.search(r"\\[{$]", source):
        raise OddsmithError(
            "A {{ or a $$ is not closed within its paragraph.",
            "close it, or write \\{{ or \\$$ for the literal characters.",
        )


def _attach_table_captions(blocks: list[Block]) -> list[Block]:
    """Attach each caption to the preceding table, or else to the following one."""
    output_blocks: list[Block] = []
    for index, block in enumerate(blocks):
        if not isinstance(block, _TableCaption):
            output_blocks.append(block)
            continue
        tables = [
            neighbour
            for neighbour in (*output_blocks[-1:], *blocks[index + 1 : index + 2])
            if isinstance(neighbour, TableBlock) and not neighbour.full_caption
        ]
        if tables:
            tables[0].caption = block.caption
            tables[0].label = block.label
        else:
            output_blocks.append(Paragraph([Span("Table: "), *block.caption]))
    return output_blocks


def _apply_attributes(attributes: str, block: Numbered) -> None:
    """Apply pandoc `attributes`, such as "#fig:name width=60%" or "-", to `block`."""
    for attribute in attributes.split():
        if attribute.startswith("#"):
            block.label = LABEL_PATTERN.sub(r"\1:\2", attribute[1:])
        elif attribute.startswith("width=") and isinstance(block, Image):
            block.width = parse_width(attribute.removeprefix("width=").strip("\"'"))
        elif isinstance(block, Heading):
            block.is_numbered = False


def _strip_line(line: Line) -> Line:
    """Remove leading and trailing whitespace from `line`."""
    content_indices = [
        index
        for index, span in enumerate(line)
        if span.text.strip() or span.formula or span.citation or span.footnote
    ]
    if not content_indices:
        return []
    line = line[content_indices[0] : content_indices[-1] + 1]
    line[0].text = line[0].text.lstrip()
    line[-1].text = line[-1].text.rstrip()
    return line


def _split_slides(nodes: list[Node]) -> list[list[Node]]:
    """Split `nodes` at each heading of level 1 or 2, and at each horizontal rule."""
    slides: list[list[Node]] = []
    for node in nodes:
        if node.type == "hr" or node.tag in ("h1", "h2") or not slides:
            slides.append([])
        slides[-1].append(node)
    return [slide for slide in slides if [node.type for node in slide] != ["hr"]]
