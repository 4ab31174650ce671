"""Parsing and resolution of {{ … }} placeholders. They are never evaluated as code."""

import ast
import re
from dataclasses import replace
from typing import Any, NamedTuple, cast

from oddsmith._core.errors import OddsmithError, make_unknown_name_error
from oddsmith.charts import Table
from oddsmith.charts.exhibit import Exhibit
from oddsmith.charts.image import ImageExhibit
from oddsmith.charts.number_format import format_number
from oddsmith.reports.context import ReportContext
from oddsmith.reports.document.formulas import Formula
from oddsmith.reports.document.nodes import (
    Block,
    Equation,
    Image,
    KeyMetrics,
    Line,
    References,
    Span,
    TableBlock,
    make_line,
)

# The placeholders that take one positional argument, with their options other than `run`.
_FUNCTION_OPTIONS = {
    "exhibit": ("title", "caption", "width"),
    "finding": (),
    "caption": (),
    "equation": (),
}


class Placeholder(NamedTuple):
    """A parsed placeholder, such as pnl, pnl(run=2):.0f or exhibit("equity", width=0.6)."""

    name: str
    argument: str | None
    options: dict[str, Any]
    format_spec: str

    @classmethod
    def parse(cls, source: str) -> Placeholder:
        """Parse `source`, the text between the double braces."""
        match = re.fullmatch(r"(\w+)\s*(\(.*\))?\s*(?::(\S+))?", source.strip(), re.DOTALL)
        try:
            # A backslash belongs to LaTeX, as in caption="$\beta$", unless it escapes a quote.
            argument_list = re.sub(r'\\(?!")', r"\\\\", match[2] or "()") if match else "()"
            call = ast.parse(f"f{argument_list}", mode="eval").body
            if match is None or not isinstance(call, ast.Call):
                raise ValueError(source)
            arguments = [str(ast.literal_eval(node)) for node in call.args]
            options = {str(node.arg): ast.literal_eval(node.value) for node in call.keywords}
            if len(arguments) != (match[1] in _FUNCTION_OPTIONS):
                raise ValueError(source)
        except SyntaxError, ValueError:
            raise OddsmithError(
                f"Cannot parse the placeholder {{{{{source}}}}}.",
                'write it like {{ pnl }}, {{ pnl(run=2) }} or {{ exhibit("equity") }}, with '
                "straight quotes.",
            ) from None
        allowed_options = ["run", *_FUNCTION_OPTIONS.get(match[1], ())]
        for option in options:
            if option not in allowed_options:
                raise make_unknown_name_error(f"option of {match[1]}:", option, allowed_options)
        return cls(match[1], next(iter(arguments), None), options, match[3] or "")


def resolve_text(placeholder: Placeholder, context: ReportContext) -> str | list[str]:
    """Return the text, or the list items, of a `placeholder` for which there is no block."""
    run = placeholder.options.get("run", 1)
    if placeholder.argument is not None:
        _, exhibit = context.get_exhibit(placeholder.argument, run)
        return exhibit.caption if placeholder.name == "caption" else exhibit.headline
    value, default_format = context.get_value(placeholder.name, run)
    if isinstance(value, str | list):
        return value
    format_spec = placeholder.format_spec or default_format
    if format_spec == "p" and value is not None:  # The user's sentence supplies the "p =".
        return "< 0.001" if value < 0.001 else f"{value:.3f}"
    try:
        return format_number(value, format_spec)
    except ValueError:
        raise OddsmithError(
            f"Invalid format {placeholder.format_spec!r} for {placeholder.name}.",
            "use a Python format specification, such as :,.0f or :.1%.",
        ) from None


def resolve_block(
    placeholder: Placeholder, context: ReportContext, *, is_slides: bool
) -> Block | None:
    """Return the block for `placeholder`, or None if it resolves to text."""
    options = placeholder.options
    run = options.get("run", 1)
    match placeholder.name, placeholder.argument:
        case "references", _:
            return References()
        case "key_figures", _:
            return make_key_metrics(context, run)
        case "equation", str(name):
            return Equation(Formula(context.get_equation(name, run)), label=f"eq:{name}")
        case "exhibit", str(name):
            file_stem, exhibit = context.get_exhibit(name, run)
            overrides = {key: str(options[key]) for key in ("title", "caption") if key in options}
            exhibit = context.mark_if_simulated(replace(exhibit, **overrides))  # type: ignore[arg-type]
            block = make_exhibit_block(file_stem, exhibit.fit_to_slide() if is_slides else exhibit)
            if isinstance(block, Image) and "width" in options:
                block.width = parse_width(options["width"])
            return block
    return None


def make_key_metrics(context: ReportContext, run: object) -> KeyMetrics:
    return KeyMetrics([(make_line(label), value) for label, value in context.get_key_metrics(run)])


def make_exhibit_block(name: str, exhibit: Exhibit) -> Image | TableBlock:
    """Convert `exhibit` to a block with the label fig:`name` or tbl:`name`."""
    title = make_line(exhibit.title)
    caption = make_line(exhibit.caption)
    if isinstance(exhibit, ImageExhibit):
        return Image(title, caption, exhibit, name, exhibit.width_fraction, label=f"fig:{name}")
    table = cast(Table, exhibit)

    def make_cell(text: str) -> Line:
        latex = table.latex.get(text)
        return [Span(formula=Formula(latex))] if latex else make_line(text)

    rows = [list(map(make_cell, row)) for row in (table.data.columns, *table.format_cells())]
    alignments = ["right" if is_numeric else "left" for is_numeric in table.numeric_flags]
    return TableBlock(title, caption, rows, alignments, label=f"tbl:{name}")


def parse_width(width: object) -> float:
    """Convert a `width` such as 0.6 or "60%" to a fraction of the text width."""
    match = re.fullmatch(r"(\d*\.?\d+)(%?)", str(width))
    fraction = float(match[1]) / (100 if match[2] else 1) if match else 0
    if not 0 < fraction <= 1:
        raise OddsmithError(
            f"width must be greater than 0 and at most 100%; got {width}.",
            "give a fraction of the text width, such as 60% or 0.6.",
        )
    return fraction
