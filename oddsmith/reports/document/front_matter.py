"""The YAML front matter of a Markdown file."""

import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator

from oddsmith._core.errors import OddsmithError
from oddsmith._core.settings import Settings


def _to_list(value: Any) -> Any:
    return [value] if isinstance(value, str) and value else value or []


class FrontMatter(Settings):
    """The metadata of a document. Paths are relative to the Markdown file's directory."""

    title: str = ""
    subtitle: str = ""
    authors: Annotated[tuple[str, ...], BeforeValidator(_to_list)] = ()
    institution: str = ""
    course: str = ""
    date: str = ""
    logo: str = ""
    abstract: str = ""
    bibliography: str = ""
    exhibits: Annotated[tuple[str, ...], BeforeValidator(_to_list)] = ()
    template: str = ""


def split_front_matter(markdown: str, file: Path) -> tuple[FrontMatter, str]:
    """Split `markdown` into its front matter and its body. `file` is named in errors.

    Blank lines replace the front matter in the body, which preserves the line numbers.
    """
    import yaml

    match = re.match(r"\s*---[ \t]*\n(.*?\n)?(?:---|\.\.\.)[ \t]*(?:\n|$)", markdown, re.DOTALL)
    if match is None:
        return FrontMatter(), markdown
    try:
        values = yaml.load(match[1] or "", yaml.BaseLoader) or {}  # Loads every scalar as a str.
    except yaml.YAMLError as error:
        line_number = getattr(getattr(error, "problem_mark", None), "line", 0) + 2
        raise OddsmithError(
            f"{file}, line {line_number}: the front matter is not valid YAML.",
            "write name: value, with quotes around a value that has a colon or starts with {: 'A: B'.",
        ) from None
    try:
        if not isinstance(values, dict):
            raise OddsmithError(
                f"expected a mapping of names to values; got a {type(values).__name__}.",
                "write title: Our title.",
            )
        if "author" in values:
            values["authors"] = values.pop("author")
        front_matter = FrontMatter(**values)
    except OddsmithError as error:
        raise error.with_location(f"{file}, front matter") from None
    return front_matter, "\n" * match[0].count("\n") + markdown[match.end() :]
