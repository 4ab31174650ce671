"""Division of a document into slides, and of a slide into columns."""

from dataclasses import dataclass, field

from oddsmith.reports.document.nodes import (
    Block,
    Document,
    Float,
    Heading,
    Image,
    Line,
    PageBreak,
    Paragraph,
    SpeakerNotes,
    make_line,
    to_plain_text,
)

# On a slide with an image, text with more characters than this gets a separate column.
MAX_SINGLE_COLUMN_LENGTH = 200


@dataclass
class Slide:
    title: Line = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    notes: list[Block] = field(default_factory=list)

    @property
    def columns(self) -> list[list[Block]]:
        """The blocks of each column: two images, long text next to images, or a single column."""
        images: list[Block] = [block for block in self.blocks if isinstance(block, Image)]
        text_blocks: list[Block] = [block for block in self.blocks if not isinstance(block, Image)]
        if len(images) == 2 and not text_blocks:
            return [images[:1], images[1:]]
        paragraphs = [block for block in text_blocks if isinstance(block, Paragraph)]
        length = sum(len(to_plain_text(paragraph.line)) for paragraph in paragraphs)
        is_long = len(paragraphs) < len(text_blocks) or length > MAX_SINGLE_COLUMN_LENGTH
        return [text_blocks, images] if images and is_long else [self.blocks]

    def get_caption(self, block: Float) -> Line:
        """Return the caption of `block`, without a first sentence that repeats the slide title."""
        title = to_plain_text(self.title)
        caption = to_plain_text(block.caption)
        if title and caption.startswith(f"{title}."):
            return make_line(caption.removeprefix(f"{title}.").strip())
        return [] if caption == title else block.caption


def split_into_slides(document: Document) -> list[Slide]:
    """Start a slide at each page break, and at each heading of level 1 or 2."""
    slides = [Slide()]
    for block in document.blocks:
        if isinstance(block, Heading) and block.level <= 2:
            slides.append(Slide(block.line))
        elif isinstance(block, PageBreak):
            slides.append(Slide())
        elif isinstance(block, SpeakerNotes):
            slides[-1].notes += block.blocks
        else:
            slides[-1].blocks.append(block)
    return [slide for slide in slides if slide.title or slide.blocks]
