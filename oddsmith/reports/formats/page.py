"""HTML output: one self-contained page."""

from html import escape
from importlib.metadata import version

from oddsmith._core.cache import get_or_compute_bytes
from oddsmith.charts.layers import Spec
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
    Numbered,
    PageBreak,
    Paragraph,
    Quote,
    References,
    Span,
    TableBlock,
    to_plain_text,
)
from oddsmith.reports.market_browser import build_market_browser
from oddsmith.reports.template_loader import render_template
from oddsmith.results.run_record import RunRecord


def render_page(
    document: Document, result: RunRecord | None = None, lead_block: Block | None = None
) -> str:
    """Return `document` as HTML.

    Args:
        document: The content.
        result: A run whose traded markets are listed at the end of the page.
        lead_block: A block to show directly below the cover.
    """
    markets = build_market_browser(result) if result is not None and result.markets.height else None
    renderer = _HtmlRenderer()
    return render_template(
        "page.html",
        document=document,
        cover=document.cover,
        lead=renderer.render_block(lead_block) if lead_block else "",
        body=renderer.render_blocks(document.blocks),
        sections=[
            block
            for block in document.blocks
            if isinstance(block, Heading) and block.level == 1 and block.label
        ],
        renderer=renderer,
        to_plain_text=to_plain_text,
        markets=markets,
        vega_bundle=_get_vega_bundle(),
    )


def _get_vega_bundle() -> str:
    def build_bundle() -> bytes:
        import vl_convert

        return vl_convert.javascript_bundle().encode()  # type: ignore[call-arg]

    return get_or_compute_bytes(["vega", version("vl-convert-python")], build_bundle).decode()


class _HtmlRenderer:
    """A renderer of blocks as HTML, which also collects their chart specs and footnotes."""

    def __init__(self) -> None:
        self.chart_specs: dict[str, Spec] = {}
        self.footnotes: list[str] = []

    def render_line(self, line: Line) -> str:
        return "".join(map(self._render_span, line))

    def render_blocks(self, blocks: list[Block]) -> str:
        return "\n".join(map(self.render_block, blocks))

    def render_block(self, block: Block) -> str:
        label = block.label if isinstance(block, Numbered) else ""
        anchor = f' id="{escape(label)}"' if label else ""
        match block:
            case Paragraph(line):
                return f"<p>{self.render_line(line)}</p>"
            case Heading(level, line):
                tag = f"h{min(level + 1, 6)}"
                return f"<{tag}{anchor}>{block.number} {self.render_line(line)}</{tag}>"
            case ListBlock(items, start):
                html = "".join(f"<li>{self.render_blocks(item)}</li>" for item in items)
                return f"<ul>{html}</ul>" if start is None else f'<ol start="{start}">{html}</ol>'
            case Quote(blocks):
                return f"<blockquote>{self.render_blocks(blocks)}</blockquote>"
            case Code(code):
                return f"<pre>{escape(code)}</pre>"
            case Equation(formula):
                mathml = formula.to_mathml(display=True)
                return f'<div class="equation"{anchor}>{mathml}({block.number})</div>'
            case Image() | TableBlock():
                prefix = f"{block.reference_prefix} {block.number}: " if block.number else ""
                caption = self.render_line([Span(prefix), *block.full_caption])
                html = (
                    self._render_image(block)
                    if isinstance(block, Image)
                    else self._render_table(block)
                )
                return f"<figure{anchor}><figcaption>{caption}</figcaption>{html}</figure>"
            case KeyMetrics(metrics):
                html = "".join(
                    f"<div><dt>{self.render_line(name)}</dt><dd>{escape(value)}</dd></div>"
                    for name, value in metrics
                )
                return f"<dl>{html}</dl>"
            case References(entries):
                return "".join(
                    f'<p class="reference">{self.render_line(entry)}</p>' for entry in entries
                )
        return "<hr>" if isinstance(block, PageBreak) else ""

    def _render_image(self, image: Image) -> str:
        spec = image.exhibit.to_interactive_spec()
        if spec is None:
            html = image.exhibit.to_embedded_html()
            return f'<div style="width:{100 * image.width:g}%">{html}</div>'
        element_id = f"figure-{image.name}"
        if element_id in self.chart_specs:
            element_id += f"-{len(self.chart_specs)}"
        self.chart_specs[element_id] = spec
        return f'<div id="{element_id}"></div>'

    def _render_table(self, table: TableBlock) -> str:
        def render_row(tag: str, cells: list[Line]) -> str:
            html = "".join(
                f'<{tag} style="text-align:{alignment}">{self.render_line(cell)}</{tag}>'
                for alignment, cell in zip(table.alignments, cells, strict=True)
            )
            return f"<tr>{html}</tr>"

        header = render_row("th", table.rows[0])
        body = "\n".join(render_row("td", cells) for cells in table.rows[1:])
        return f"<table><thead>{header}</thead><tbody>\n{body}</tbody></table>"

    def _render_span(self, span: Span) -> str:
        if span.formula:
            return span.formula.to_mathml()
        if span.footnote:
            self.footnotes.append(self.render_line(span.footnote))
            return f'<sup><a href="#footnotes">{len(self.footnotes)}</a></sup>'
        html = "<br>" if span.text == "\n" else escape(span.text)
        tags = {"code": span.code, "b": span.bold, "i": span.italic, "sub": span.script < 0}
        for tag in (tag for tag, applies in tags.items() if applies):
            html = f"<{tag}>{html}</{tag}>"
        return f'<a href="{escape(span.link)}">{html}</a>' if span.link else html
