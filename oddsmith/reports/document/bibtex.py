"""Reduce a BibTeX library to what a list of references shows."""

import re
from collections.abc import Iterable

# Reference managers export private fields under many names, such as annote, note, file and groups.
_PUBLIC_FIELDS = frozenset(
    """address archiveprefix author booktitle chapter crossref date day doi edition editor eid eprint
    eprintclass eprinttype howpublished institution isbn issn issue journal journaltitle location
    month number organization pages primaryclass publisher school series subtitle title translator
    type url urldate version volume year""".split()
)


def extract_entries(bibtex: str, keys: Iterable[str]) -> str:
    """Return the entries with `keys` and what they refer to, without comments or private fields."""
    from bibtexparser.entrypoint import parse_string
    from bibtexparser.model import Entry

    library = parse_string(bibtex, parse_stack=[])
    # The parser sets an entry aside if it repeats a field.
    recovered = (block.ignore_error_block for block in library.failed_blocks)
    entries = [*library.entries, *(block for block in recovered if isinstance(block, Entry))]
    cited_keys = set(keys)
    parent_keys = {
        field.value.strip('{}"')
        for entry in entries
        for field in entry.fields
        if entry.key in cited_keys and field.key.lower() == "crossref"
    }
    blocks = []
    for entry in entries:
        if entry.key in cited_keys or entry.key in parent_keys:
            fields = (field for field in entry.fields if field.key.lower() in _PUBLIC_FIELDS)
            lines = "".join(f"  {field.key} = {field.value},\n" for field in fields)
            blocks.append(f"@{entry.entry_type}{{{entry.key},\n{lines}}}\n")
    for macro in reversed(library.strings):  # A macro can use an earlier one.
        if re.search(rf"[=#]\s*{re.escape(macro.key)}\s*[,#}}]", "".join(blocks), re.IGNORECASE):
            blocks.insert(0, f"@string{{{macro.key} = {macro.value}}}\n")
    return "\n".join(blocks)
