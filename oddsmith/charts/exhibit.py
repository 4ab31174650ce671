"""The base class of figures and tables."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar, Self

import polars as pl

from oddsmith._core.console import make_printable
from oddsmith._core.errors import OddsmithError


@dataclass(frozen=True, eq=False, repr=False)
class Exhibit(ABC):
    """A figure or a table, with a title and a caption.

    Attributes:
        title: The subject of the exhibit.
        caption: Its conclusion, in one sentence.
        data: The values that it shows.
        finding: Its conclusion in a few words, for the title of a slide.
        kind: "figure" or "table". Templates select a layout by it.
    """

    kind: ClassVar[str]

    title: str
    caption: str
    data: pl.DataFrame
    finding: str = field(default="", kw_only=True)

    def __post_init__(self) -> None:
        if not isinstance(self.data, pl.DataFrame):
            raise OddsmithError(
                f"data of {self.title!r} must be a polars DataFrame; got {type(self.data).__name__}.",
                "pass a title, a caption and a polars DataFrame, in that order.",
            )

    @property
    def headline(self) -> str:
        """The `finding`, or the `title` if there is none."""
        return self.finding or self.title

    @abstractmethod
    def export_files(self, name: str) -> dict[str, bytes]:
        """Return the content in each export format, by relative path. `name` is the file stem."""

    @abstractmethod
    def to_notebook_html(self) -> str:
        """Return HTML without scripts, including the title and the caption."""

    @abstractmethod
    def to_text(self) -> str:
        """Return plain text for a terminal, without the title and the caption."""

    @abstractmethod
    def fit_to_slide(self) -> Self:
        """Return a version that is small enough to be legible on a slide."""

    def __repr__(self) -> str:
        return make_printable(f"{type(self).__name__}({self.title}: {self.caption})")
