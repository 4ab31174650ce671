"""Citations and the reference list. Typst formats them once for all output formats."""

import re
from dataclasses import dataclass
from html import unescape
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from oddsmith._core.errors import OddsmithError, make_unknown_name_error, summarize_error
from oddsmith._core.serialization import read_text
from oddsmith.charts.escape import quote_string
from oddsmith.reports.document.nodes import Line, Span
from oddsmith.reports.document.syntax import CITATION_KEY

BUILTIN_BIBLIOGRAPHY = Path(__file__).parents[1] / "templates" / "references.bib"
_ENTRY_KEY = re.compile(r"^\s*@(?!comment|string|preamble)\w+\s*[{(]\s*([^,\s]+)\s*,", re.I | re.M)
_CITATION_ITEM = re.compile(rf"(.*?)(-?)@({CITATION_KEY})(.*)", re.DOTALL)


class CitationItem(NamedTuple):
    """One work in a citation, such as "see @kelly1956, p. 3"."""

    prefix: str
    suppress_author: bool
    key: str
    suffix: str


@dataclass
class Bibliography:
    """The entries of the user's BibTeX `file`, and the built-in entries for all other keys."""

    file: Path | None

    def __post_init__(self) -> None:
        user_bibtex = read_text(self.file) if self.file else ""
        user_keys = set(_ENTRY_KEY.findall(user_bibtex))
        builtin_entries = [
            entry
            for entry in read_text(BUILTIN_BIBLIOGRAPHY).split("\n\n")
            if user_keys.isdisjoint(_ENTRY_KEY.findall(entry))
        ]
        self.text = "\n\n".join([user_bibtex, *builtin_entries])
        self.keys = _ENTRY_KEY.findall(self.text)

    def validate_key(self, key: str) -> None:
        if key not in self.keys:
            error = make_unknown_name_error("citation key", key, self.keys)
            raise OddsmithError(
                error.problem,
                f"add it to {self.file or 'references.bib'}, or write \\@ for a literal @; "
                f"or {error.hint}",
            )

    def format_entries(self, keys: list[str]) -> tuple[dict[str, tuple[str, str]], list[Line]]:
        """Return the authors and year of each of `keys`, and the reference list in APA style."""
        import typst

        cite_calls = (
            f'#html.elem("cite", cite(label({quote_string(key)}), form: "prose"))' for key in keys
        )
        bibtex = quote_string(_normalize_bibtex(self.text))
        bibliography_call = f'#bibliography(bytes({bibtex}), title: none, style: "apa")'
        source = "\n".join([*cite_calls, bibliography_call])
        try:
            html = typst.compile(source.encode(), format="html").decode()
        except typst.TypstError as error:
            raise OddsmithError(
                f"Cannot read {self.file}: {summarize_error(error)}.",
                "check that each entry closes its braces, has commas between fields, and has a "
                "unique key.",
            ) from None
        citations = map(_strip_html, re.findall(r"<cite>(.*?)</cite>", html, re.DOTALL))
        author_years = [citation.removesuffix(")").rpartition(" (")[::2] for citation in citations]
        entries = re.findall(r"<li[^>]*>(.*?)</li>", html, re.DOTALL)
        # Typst can list 2006b before 2006a.
        sorted_entries = [
            entry
            for _, group in groupby(entries, key=_get_authors_and_year)
            for entry in sorted(group, key=_strip_html)
        ]
        return dict(zip(keys, author_years, strict=True)), list(map(_parse_entry, sorted_entries))


def parse_citation(citation: str) -> list[CitationItem]:
    """Parse the text between the brackets of a citation, such as "see @a, p. 3; @b"."""
    matches = [_CITATION_ITEM.fullmatch(part.strip()) for part in citation.split(";")]
    if not all(matches):
        raise OddsmithError(
            f"The citation [{citation}] has an item without a key.", "write [@first; @second]."
        )
    return [
        CitationItem(match[1], bool(match[2]), match[3], match[4]) for match in matches if match
    ]


def format_citation(
    items: list[CitationItem], author_years: dict[str, tuple[str, str]], *, is_narrative: bool
) -> str:
    """Return "Kelly (1956)" if `is_narrative`, and otherwise "(see Kelly, 1956, p. 3; …)"."""
    if is_narrative:
        return "{} ({})".format(*author_years[items[0].key])
    texts = []
    for item in items:
        authors, year = author_years[item.key]
        work = year if item.suppress_author else f"{authors}, {year}"
        texts.append(f"{item.prefix}{work}{item.suffix}")
    return f"({'; '.join(texts)})"


def _normalize_bibtex(bibtex: str) -> str:
    """Map the fields that Google Scholar exports to those that Typst's APA style prints."""
    bibtex = re.sub(r"(?i)howpublished\s*=\s*\{\\url(\{[^}]*\})\}", r"url = \1", bibtex)
    bibtex = re.sub(r"(?i)\b(school|institution|howpublished)(?=\s*=)", "publisher", bibtex)
    return re.sub(r"``(.*?)''", r"“\1”", bibtex)


def _get_authors_and_year(entry_html: str) -> str:
    return re.split(r"(?<=\(\d{4})", _strip_html(entry_html))[0]


def _strip_html(html: str) -> str:
    text = unescape(re.sub(r"<[^>]*>", "", html))
    return re.sub(r"(?<=\d),\)", ")", re.sub(r"& others\.?", "et al.", text))


def _parse_entry(entry_html: str) -> Line:
    parts = re.split(r"</?em>", entry_html)
    return [Span(_strip_html(part), italic=index % 2 == 1) for index, part in enumerate(parts)]
