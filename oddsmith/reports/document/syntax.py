"""A Markdown parser with placeholders, and with pandoc's maths, citations and attributes."""

import re
from collections.abc import Callable
from functools import cache

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from markdown_it.tree import SyntaxTreeNode
from mdit_py_plugins.container import container_plugin
from mdit_py_plugins.footnote import footnote_plugin

CITATION_KEY = r"\w(?:[\w:.\-/]*\w)?"
TABLE_CAPTION = re.compile(r"(Table)?: ")
# Each token type with a pattern whose first group is the token's content.
_INLINE_PATTERNS = [
    ("display_maths", r"\$\$((?:\\.|[^$\\])+)\$\$"),
    # As in pandoc, "$5 and $6" is text: no space may be inside a delimiter, and no digit after it.
    ("maths", r"\$(?!\s)((?:\\.|[^$\\])+)(?<!\s)\$(?!\d)"),
    ("placeholder", r"\{\{((?:\"[^\"]*\"|.)*?)\}\}"),
    ("attributes", r"\{((?:#[\w:.-]+|width=[^\s}]+|-|\.unnumbered| )+)\}"),
    ("citation", rf"\[((?:[^\[\]@]*[ ;\n])?-?@{CITATION_KEY}[^\[\]]*)\](?!\()"),
    ("narrative_citation", rf"(?<![\w@./])@({CITATION_KEY})"),
    # LaTeX's delimiters. An environment other than "equation" is part of its formula.
    ("display_maths", r"\\\[(.+?)\\\]"),
    ("display_maths", r"\\begin\{equation\*?\}(.+?)\\end\{equation\*?\}"),
    ("display_maths", r"(\\begin\{(align\*?)\}.+?\\end\{\2\})"),
    ("maths", r"\\\((.+?)\\\)"),
]
_MATHS_BLOCK = re.compile(r"\$\$(?:(?!\$\$).)*(?:\n(?:(?!\$\$).)+)*\n?\$\$.*")


def parse_markdown(markdown: str) -> SyntaxTreeNode:
    return SyntaxTreeNode(_create_parser().parse(markdown))


def count_cells(row: str) -> int:
    """Count the cells in the source line `row`. The parser drops those beyond the header's."""
    return len(re.split(r"(?<!\\)\|", row.strip("> ").strip().strip("|")))


@cache
def _create_parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"typographer": True}).enable(["table", "smartquotes"])
    parser.use(container_plugin, name="notes")
    parser.use(footnote_plugin, inline=False, move_to_end=False, always_match_refs=True)
    parser.disable("lheading")  # --- is a page break, even directly under a line of text.
    for token_type, pattern in _INLINE_PATTERNS:
        rule = _make_inline_rule(token_type, re.compile(pattern, re.DOTALL))
        parser.inline.ruler.before("escape", token_type, rule)
    parser.block.ruler.before("table", "caption", _is_table_caption, {"alt": ["blockquote"]})
    parser.block.ruler.before("table", "maths_block", _parse_maths_block, {"alt": ["paragraph"]})
    return parser


def _make_inline_rule(
    token_type: str, pattern: re.Pattern[str]
) -> Callable[[StateInline, bool], bool]:
    def apply_rule(state: StateInline, silent: bool) -> bool:
        match = pattern.match(state.src, state.pos, state.posMax)
        if match is None:
            return False
        if not silent:
            state.push(token_type, "", 0).content = match[1]
        state.pos = match.end()
        return True

    return apply_rule


def _is_table_caption(state: StateBlock, start_line: int, end_line: int, silent: bool) -> bool:
    """Terminate a table at a caption line. The parser calls terminator rules with `silent`."""
    return silent and TABLE_CAPTION.match(state.src, state.bMarks[start_line]) is not None


def _parse_maths_block(state: StateBlock, start_line: int, end_line: int, silent: bool) -> bool:
    """Parse $$ … $$ as one paragraph, even if a line in it starts like a list or a heading."""
    start = state.bMarks[start_line] + state.tShift[start_line]
    match = _MATHS_BLOCK.match(state.src, start, state.eMarks[end_line - 1])
    # After an odd number of $$ in the paragraph, this one closes a formula.
    if match is None or state.src.count("$$", state.bMarks[state.line], start) % 2:
        return False
    if not silent:
        state.line = start_line + match[0].count("\n") + 1
        state.push("paragraph_open", "p", 1).map = [start_line, state.line]
        inline = state.push("inline", "", 0)
        inline.content = match[0]
        inline.children = []
        inline.map = [start_line, state.line]
        state.push("paragraph_close", "p", -1)
    return True
