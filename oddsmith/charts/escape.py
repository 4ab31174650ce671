"""Escaping of arbitrary text for LaTeX, Markdown, Typst, YAML and spreadsheets."""

import re
import unicodedata

_LATEX_ESCAPES = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "−": "$-$",
    "√": r"$\surd$",
    "Δ": r"$\Delta$",
    "Σ": r"$\Sigma$",
    "₂": "$_2$",
    "→": r"$\to$",
    "λ": r"$\lambda$",
    "β": r"$\beta$",
}


def collapse_whitespace(text: str) -> str:
    """Replace each run of whitespace in `text` by one space, and strip both ends."""
    return " ".join(text.split())


def escape_latex(text: str) -> str:
    """Escape `text` for pdfLaTeX. It fails on emoji and non-Latin scripts, so those are named."""

    def escape_character(character: str) -> str:
        if character in _LATEX_ESCAPES or ord(character) < 0x180 or character in "–—‘’“”…€":
            return _LATEX_ESCAPES.get(character, character)
        return f"{{[}}{unicodedata.name(character, 'symbol').lower()}]"

    escaped = "".join(map(escape_character, collapse_whitespace(text)))
    return escaped.replace("R²\\_OS", r"$R^2_\mathrm{OS}$")


def escape_markdown(text: str) -> str:
    """Escape `text` for Markdown and R Markdown."""
    escaped = re.sub(
        r"[\\*_{}\[\]<>#|$&~^@!]|^[-+=:]|(?<=^\d)[.)]|(?<=^\d\d)[.)]",
        r"\\\g<0>",
        collapse_whitespace(text),
    )
    # Use HTML entities where a backslash fails: knitr executes inline code even between escaped
    # backticks, and R Markdown reads \[ as the start of a formula.
    return escaped.replace("`", "&#96;").replace("\\[", "&#91;").replace("\\]", "&#93;")


def quote_string(text: str) -> str:
    """Return `text` as a string literal of Typst or YAML."""
    return '"' + re.sub(r'[\\"]', r"\\\g<0>", text) + '"'


def quote_typst(text: str) -> str:
    """Return `text` as a one-line Typst string literal, with no-break spaces inside p-values."""
    single_line = re.sub(r"[ \t\r\n]+", " ", text)
    return quote_string(re.sub(r"\bp ([<=]) (?=\d)", "p\u00a0\\1\u00a0", single_line))


def escape_spreadsheet(text: str) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
