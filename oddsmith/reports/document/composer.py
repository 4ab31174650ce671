"""Assembly of a document: its cover, numbering, cross-references and citations."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from oddsmith._core.errors import OddsmithError, make_unknown_name_error
from oddsmith.charts.exhibit import Exhibit
from oddsmith.reports.context import ReportContext
from oddsmith.reports.document.citations import Bibliography, format_citation
from oddsmith.reports.document.front_matter import FrontMatter
from oddsmith.reports.document.nodes import (
    Block,
    Cover,
    Document,
    Equation,
    Float,
    Heading,
    Image,
    Line,
    ListBlock,
    Numbered,
    Quote,
    References,
    Span,
    SpeakerNotes,
    make_line,
    to_plain_text,
)
from oddsmith.reports.document.placeholders import make_exhibit_block, make_key_metrics
from oddsmith.reports.document.reader import LABEL_PATTERN, MarkdownReader, PendingReference


class MarkdownSource(NamedTuple):
    """A Markdown file. In `body`, blank lines replace the front matter."""

    file: Path
    front_matter: FrontMatter
    body: str


def compose_document(
    source: MarkdownSource, context: ReportContext, *, is_slides: bool = False
) -> Document:
    """Parse `source`, and resolve its placeholders from `context`.

    If `is_slides`, the document keeps its speaker notes and empty sections, and gets no
    automatic list of references.
    """
    reader = MarkdownReader(source.file, context, is_slides)
    cover = _build_cover(source.front_matter, reader, context)
    blocks = _insert_user_exhibits(reader.read_blocks(source.body), context, is_slides=is_slides)

    bibliography = Bibliography(_find_bibliography_file(source))
    citations = [pending for pending in reader.references if not pending.is_cross_reference]
    entries = _resolve_citations(citations, bibliography, source.file)
    if entries and not is_slides and not any(isinstance(block, References) for block in blocks):
        blocks += [Heading(1, [Span("References")], is_numbered=False), References()]
    for block in blocks:
        if isinstance(block, References):
            block.entries = entries
    blocks = [block for block in blocks if not isinstance(block, References) or entries]
    if not is_slides:
        blocks = _remove_empty_sections(blocks)

    blocks_by_label = _number_blocks(blocks)
    # A user-defined exhibit can also be referenced by the name of its function.
    for name, user_exhibit in context.user_exhibits.items():
        blocks_by_label |= {
            f"{prefix}:{user_exhibit.function_name}": blocks_by_label[f"{prefix}:{name}"]
            for prefix in ("fig", "tbl")
            if f"{prefix}:{name}" in blocks_by_label
        }
    cross_references = [pending for pending in reader.references if pending.is_cross_reference]
    _resolve_cross_references(cross_references, blocks_by_label, source.file)

    exhibits: dict[str, Exhibit] = {
        block.name: block.exhibit
        for block in _iter_blocks([*blocks, *filter(None, [cover.logo])])
        if isinstance(block, Image)
    }
    return Document(
        cover,
        blocks,
        context.simulated,
        exhibits,
        files=[file for file in (source.file, *reader.image_files) if file.is_file()],
        omitted_names=[
            f"{name} (line {', '.join(map(str, dict.fromkeys(line_numbers)))})"
            for name, line_numbers in reader.omitted_names.items()
        ],
        bibliography=bibliography.text if entries else "",
        bibliography_file=bibliography.file,
        cited_keys=[item.key for citation in citations for item in citation.items],
    )


def _iter_blocks(blocks: list[Block]) -> Iterator[Block]:
    """Yield `blocks` and their nested blocks, depth first."""
    for block in blocks:
        yield block
        if isinstance(block, ListBlock):
            yield from _iter_blocks([child for item in block.items for child in item])
        elif isinstance(block, Quote):
            yield from _iter_blocks(block.blocks)


def _build_cover(
    front_matter: FrontMatter, reader: MarkdownReader, context: ReportContext
) -> Cover:
    try:
        logo = reader.read_image(front_matter.logo) if front_matter.logo else None
    except OddsmithError as error:
        raise error.with_location(f"{reader.file}, logo") from None
    details = (front_matter.institution, front_matter.course, front_matter.date)
    return Cover(
        title=reader.read_field(front_matter.title) or make_line(context.get_text("name")),
        subtitle=reader.read_field(front_matter.subtitle),
        authors=list(front_matter.authors),
        details=list(filter(None, details)),
        abstract=reader.read_field(front_matter.abstract),
        logo=logo,
        verdict=make_line(context.get_text("verdict")),
        key_metrics=make_key_metrics(context, run=1),
    )


def _find_bibliography_file(source: MarkdownSource) -> Path | None:
    file = source.file.parent / (source.front_matter.bibliography or "references.bib")
    return file if source.front_matter.bibliography or file.exists() else None


def _insert_user_exhibits(
    blocks: list[Block], context: ReportContext, *, is_slides: bool
) -> list[Block]:
    """Append each user-defined exhibit that `blocks` lacks to its section, or as a last slide."""
    included_names = {
        block.label.partition(":")[2] for block in _iter_blocks(blocks) if isinstance(block, Float)
    }
    blocks = list(blocks)
    for name, user_exhibit in context.user_exhibits.items():
        if name in included_names or user_exhibit.exhibit is None:
            continue
        exhibit = context.mark_if_simulated(user_exhibit.exhibit)
        if is_slides:
            heading = Heading(1, make_line(exhibit.title))
            blocks += [heading, make_exhibit_block(name, exhibit.fit_to_slide())]
        else:
            index = _find_section_end(blocks, f"sec:{user_exhibit.definition.section.lower()}")
            blocks.insert(index, make_exhibit_block(name, exhibit))
    return blocks


def _find_section_end(blocks: list[Block], label: str) -> int:
    """Return the index after the top-level section `label`, or len(blocks) if it is absent."""
    is_in_section = False
    for index, block in enumerate(blocks):
        if isinstance(block, Heading) and block.level == 1:
            if is_in_section:
                return index
            is_in_section = block.label == label
    return len(blocks)


def _remove_empty_sections(blocks: list[Block]) -> list[Block]:
    """Drop speaker notes, and each heading that has no content under it."""
    reversed_blocks: list[Block] = []
    for block in reversed(blocks):
        next_block = reversed_blocks[-1] if reversed_blocks else Heading(0, [])
        is_empty_section = (
            isinstance(block, Heading)
            and isinstance(next_block, Heading)
            and next_block.level <= block.level
        )
        if not is_empty_section and not isinstance(block, SpeakerNotes):
            reversed_blocks.append(block)
    return reversed_blocks[::-1]


def _number_blocks(blocks: list[Block]) -> dict[str, Numbered]:
    """Number the sections, figures, tables and equations in place, and return them by label."""
    counts: Counter[str] = Counter()
    section_numbers: list[int] = []
    blocks_by_label: dict[str, Numbered] = {}
    for block in _iter_blocks(blocks):
        if isinstance(block, Heading) and block.is_numbered and block.level <= 3:
            section_numbers = [*section_numbers, 0, 0, 0][: block.level]
            section_numbers[-1] += 1
            block.number = ".".join(map(str, section_numbers)).removeprefix("0.")
        elif isinstance(block, Equation) or (isinstance(block, Float) and block.full_caption):
            counts[block.reference_prefix] += 1
            block.number = str(counts[block.reference_prefix])
        if isinstance(block, Numbered):
            first_block = blocks_by_label.setdefault(block.label, block)
            if first_block is not block:
                block.label = ""  # A repeated label refers to its first block.
    return blocks_by_label


def _resolve_cross_references(
    references: list[PendingReference], blocks_by_label: dict[str, Numbered], file: Path
) -> None:
    """Set the text and the link of each reference's span."""
    for reference in references:
        texts = []
        for item in reference.items:
            label = LABEL_PATTERN.sub(r"\1:\2", item.key)
            if label not in blocks_by_label:
                error = make_unknown_name_error("label", label, filter(None, blocks_by_label))
                raise OddsmithError(
                    f"{file}, line {reference.line_number}: {error.problem}",
                    f"insert that exhibit, or label a block with {{#{label}}}; or {error.hint}",
                )
            block = blocks_by_label[label]
            texts.append(f"{item.prefix}{_format_cross_reference(block)}{item.suffix}")
            reference.span.link = reference.span.link or f"#{block.label}"
        reference.span.text = ", ".join(texts)
        reference.span.citation = ""


def _format_cross_reference(block: Numbered) -> str:
    if block.number:
        return f"{block.reference_prefix}\u00a0{block.number}"
    if isinstance(block, Heading):
        return to_plain_text(block.line)
    return f"the {block.reference_prefix.lower()}"


def _resolve_citations(
    citations: list[PendingReference], bibliography: Bibliography, file: Path
) -> list[Line]:
    """Set the text of each citation's span, and return the entries of the reference list."""
    if not citations:
        return []
    for citation in citations:
        try:
            for item in citation.items:
                bibliography.validate_key(item.key)
        except OddsmithError as error:
            raise error.with_location(f"{file}, line {citation.line_number}") from None
    keys = list(dict.fromkeys(item.key for citation in citations for item in citation.items))
    author_years, entries = bibliography.format_entries(keys)
    for citation in citations:
        citation.span.text = format_citation(
            citation.items, author_years, is_narrative=citation.is_narrative
        )
    return entries
