"""LaTeX formulas. Each is parsed to MathML once, and every output format is rendered from that."""

import html
import re
import unicodedata
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple
from xml.etree.ElementTree import Element, tostring

from oddsmith._core.errors import OddsmithError
from oddsmith.charts.escape import quote_string

_ALLOWED_ATTRIBUTES = {"mathvariant", "stretchy", "fence", "form", "accent", "width", "lspace"}
_ALLOWED_ATTRIBUTES |= {"rspace", "linethickness", "columnalign", "displaystyle"}
_ALLOWED_ATTRIBUTES |= {"minsize", "maxsize"}
_CHILD_COUNTS = {"mfrac": 2, "mroot": 2, "msub": 2, "msup": 2, "munder": 2, "mover": 2}
_CHILD_COUNTS |= {"msubsup": 3, "munderover": 3}
_LEAF_TAGS = ("mi", "mn", "mo", "mtext")
_TYPST_ACCENTS = {"^": "hat", "~": "tilde", "¯": "macron", "―": "overline", "→": "arrow"}
_TYPST_ACCENTS |= {"˙": "dot", "¨": "dot.double", "⏞": "overbrace"}
_TYPST_UNDER_ACCENTS = {"―": "underline", "⏟": "underbrace"}
_TYPST_VARIANTS = {"normal": "upright", "bold": "bold", "double-struck": "bb", "script": "cal"}
_COMBINING_ACCENTS: dict[str | None, str] = {
    "^": "\u0302",
    "~": "\u0303",
    "¯": "\u0304",
    "―": "\u0304",
}
_OPERATORS_WITH_LIMITS = ("min", "max", "lim", "sup", "inf", "argmin", "argmax")
# latex2mathml supports these environments under other names.
_ENVIRONMENT_ALIASES = {"aligned": "align*", "align": "align*", "gathered": "matrix"}


class TextRun(NamedTuple):
    """Part of a formula as text. `script` is −1 for a subscript and 1 for a superscript."""

    text: str
    italic: bool
    script: int


class Formula:
    """A validated LaTeX formula, with its MathML `tree`."""

    def __init__(self, latex: str) -> None:
        self.latex = " ".join(latex.split())
        self.tree = _parse_latex(self.latex)

    @property
    def width(self) -> int:
        """The approximate width in characters."""
        return round(1.1 * _estimate_width(self.tree))

    def to_mathml(self, *, display: bool = False) -> str:
        mode = "block" if display else "inline"
        content = "".join(tostring(child, "unicode") for child in self.tree)
        return f'<math display="{mode}">{content}</math>'

    def to_typst(self) -> str:
        return _render_typst(self.tree)

    def to_text_runs(self) -> list[TextRun]:
        """Linearize the formula, for a format that has scripts and italics but no maths."""
        return list(_iter_text_runs(self.tree, 0))


def _parse_latex(latex: str) -> Element:
    from latex2mathml.converter import convert_to_element

    def make_error(cause: str) -> OddsmithError:
        return OddsmithError(
            f"The formula {latex} {cause}.",
            "use standard LaTeX maths, and write \\$ for a dollar sign.",
        )

    unescaped = re.sub(r"\\.", "", latex)
    if unescaped.count("{") != unescaped.count("}"):
        raise make_error("has unbalanced braces")
    try:
        tree = convert_to_element(_normalize_latex(latex))
    except Exception as error:  # Its exceptions have no common base class, and no message.
        cause = re.sub(r"(?<=.)(?=[A-Z])", " ", type(error).__name__).removesuffix(" Error")
        raise make_error(f"cannot be parsed ({cause.lower()})") from None

    for node in tree.iter():
        node.text = html.unescape(node.text or "")
        node.attrib = {
            name: node.attrib[name] for name in sorted(node.attrib.keys() & _ALLOWED_ATTRIBUTES)
        }
        if node.tag == "mtext":
            node.text = re.sub(r"\\([$%&#_])", r"\1", node.text)
        elif re.match(r"\\[a-zA-Z]", node.text):
            raise make_error(f"has the unknown command {node.text}")
        if len(node) != _CHILD_COUNTS.get(node.tag, len(node)):
            raise make_error("is missing an argument of a fraction, root or script")
        if node.tag in ("mi", "mo") and len(node.text) > 1 and node.text.isalpha():
            node.tag = "mo"
            node.attrib = {"lspace": "0.1em", "rspace": "0.15em"}
        if node.text in ("|", "‖") and node.get("fence") != "true" and not node.get("minsize"):
            node.set("stretchy", "false")
    _combine_negations(tree)
    return tree


def _normalize_latex(latex: str) -> str:
    """Rewrite the constructs that latex2mathml does not support."""
    latex = re.sub(
        r"\\(begin|end)\{(\w+)\}",
        lambda match: f"\\{match[1]}{{{_ENVIRONMENT_ALIASES.get(match[2], match[2])}}}",
        latex,
    )
    # It accepts \text{…} as a script only inside braces.
    latex = re.sub(r"([_^])(\\(?:text|mathrm)\{[^{}]*\})", r"\1{\2}", latex)
    latex = latex.replace("\\operatorname*", "\\operatorname").replace("arg\\,m", "argm")
    latex = re.sub(r"\\(arg|argmin|argmax|Pr)(?![a-zA-Z])", r"\\operatorname{\1}", latex)
    return re.sub(r"(?<=\d)\{,\}(?=\d)", r"\\text{,}", latex)


def _combine_negations(tree: Element) -> None:
    r"""Merge each \not into the next symbol. Few renderers overlay its zero-width slash."""
    for parent in list(tree.iter()):
        for slash, symbol in pairwise(list(parent)):
            if slash.tag == "mpadded" and "".join(slash.itertext()) == "⧸":
                parent.remove(slash)
                symbol.text = unicodedata.normalize("NFC", f"{symbol.text}\u0338")


def _estimate_width(node: Element) -> float:
    child_widths = [_estimate_width(child) for child in node]
    if node.tag == "mfrac":
        return 0.8 * max(child_widths)
    if node.tag in _CHILD_COUNTS:
        return child_widths[0] + 0.7 * max(child_widths[1:])
    return sum(child_widths) + len(node.text or "") + (0.7 if node.tag == "mo" else 0)


def _render_typst(node: Element) -> str:
    if node.tag in _LEAF_TAGS:
        return _render_typst_leaf(node)
    children = [_render_typst(child) or '""' for child in node]
    accent = node[-1].text if len(node) else None
    match node.tag:
        case "mfrac" if node.get("linethickness") == "0":
            return f"vec(delim: #none, {children[0]}, {children[1]})"
        case "mfrac":
            return f"frac({children[0]}, {children[1]})"
        case "msqrt":
            return f"sqrt({' '.join(children)})"
        case "mroot":
            return f"root({children[1]}, {children[0]})"
        case "mover" if accent in _TYPST_ACCENTS:
            return f"{_TYPST_ACCENTS[accent]}({children[0]})"
        case "munder" if accent in _TYPST_UNDER_ACCENTS:
            return f"{_TYPST_UNDER_ACCENTS[accent]}({children[0]})"
        case "msub" | "msup" | "msubsup" | "munder" | "mover" | "munderover":
            positions = "t" if node.tag in ("msup", "mover") else "bt"
            scripts = ", ".join(
                f"{position}: {script}"
                for position, script in zip(positions, children[1:], strict=False)
            )
            base = children[0] if node.tag.startswith("ms") else f"limits({children[0]})"
            return f"attach({base}, {scripts})"
        case "mtable":
            return _render_typst_table(node)
        case "mspace":
            width = re.fullmatch(r"-?[\d.]+em", node.get("width", ""))
            return f"#h({width[0]})" if width else ""
        case "mphantom":
            return f"std.hide({' '.join(children)})"
    is_fenced = len(node) > 1 and node[0].get("fence") == "true"
    return f"lr({' '.join(children)})" if is_fenced else " ".join(children)


def _render_typst_table(node: Element) -> str:
    alignments = [cell.get("columnalign", "center") for cell in node[0]] if len(node) else []
    rows = [[_render_typst(cell) or '""' for cell in row] for row in node]
    if alignments[:2] == ["right", "left"]:
        lines = "; ".join(
            f"display({' & '.join(row)})".replace(" & ", ") & display(") for row in rows
        )
        return f"mat(delim: #none, {lines})"
    alignment = "left" if "left" in alignments else "center"
    cells = "; ".join(", ".join(row) for row in rows)
    return f"mat(delim: #none, align: #{alignment}, column-gap: #1em, {cells})"


def _render_typst_leaf(node: Element) -> str:
    """Escape the text of `node`, so that Typst never evaluates it."""
    text = node.text or ""
    if node.tag == "mtext":
        return quote_string(text.replace("\u00a0", " "))
    if len(text) > 1 and text.isalpha():
        return f"op({quote_string(text)}, limits: #{str(text in _OPERATORS_WITH_LIMITS).lower()})"
    symbols = " ".join(char if char.isalnum() else f"\\u{{{ord(char):x}}}" for char in text)
    if re.fullmatch(r"\d+(\.\d+)?", text):
        symbols = text
    if text in ("|", "‖") and node.get("fence") != "true":  # Typst would space it as a relation.
        return f'class("normal", {symbols})'
    variant = _TYPST_VARIANTS.get(node.get("mathvariant", ""))
    return f"{variant}({symbols})" if variant and symbols else symbols


def _iter_text_runs(node: Element, script: int) -> Iterator[TextRun]:
    def make_upright(text: str) -> TextRun:
        return TextRun(text, False, script)

    def group_operand(operand: Element) -> list[TextRun]:
        runs = list(_iter_text_runs(operand, script))
        is_single_term = sum(run.script == script for run in runs) == 1
        return runs if is_single_term else [make_upright("("), *runs, make_upright(")")]

    if node.tag in _LEAF_TAGS:
        text = node.text or ""
        is_italic = node.tag == "mi" and node.get("mathvariant") is None and text.isalpha()
        if node.tag == "mo" and text in tuple("=+−<>≤≥≈∈×·") and not script:
            text = f" {text} "
        elif node.tag == "mo" and (text.isalpha() or text == ","):
            text = f"\u200a{text}\u2009"
        yield TextRun(text, is_italic, script)
    elif node.tag == "mfrac":
        yield from [*group_operand(node[0]), make_upright("/"), *group_operand(node[1])]
    elif node.tag in ("msqrt", "mroot"):
        if node.tag == "mroot":
            yield from _iter_text_runs(node[1], 1)
        yield from [make_upright("√"), *group_operand(node[0])]
    elif node.tag == "mover" and node[1].text in _COMBINING_ACCENTS:
        base = "".join(run.text for run in _iter_text_runs(node[0], 0))
        yield TextRun(base + _COMBINING_ACCENTS[node[1].text], True, script)
    elif node.tag in _CHILD_COUNTS:
        for run in _iter_text_runs(node[0], script):
            yield run._replace(text=run.text.rstrip())
        child_scripts = (1,) if node.tag in ("msup", "mover") else (-1, 1)
        for child, child_script in zip(node[1:], child_scripts, strict=False):
            yield from _iter_text_runs(child, child_script)
        if node[0].tag == "mo":
            yield make_upright("\u2009")
    else:
        for child in node:
            yield from _iter_text_runs(child, script)
        if node.tag in ("mspace", "mtd"):
            yield make_upright(" ")
