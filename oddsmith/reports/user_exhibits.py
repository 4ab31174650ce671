"""User-defined figures and tables."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from oddsmith._core.errors import OddsmithError, make_unknown_name_error
from oddsmith._core.project import Project
from oddsmith._core.serialization import compute_digest
from oddsmith._core.user_modules import run_file
from oddsmith.charts import Table
from oddsmith.charts.exhibit import Exhibit
from oddsmith.charts.image import AltairChart, MatplotlibFigure
from oddsmith.results.run_record import RunRecord

SECTIONS = ("Question", "Data", "Indicators", "Method", "Results", "Robustness", "Reflection")

ExhibitFunction = Callable[[RunRecord], Any]


@dataclass(frozen=True)
class UserExhibit:
    """A `function` that is decorated with `exhibit`, and the decorator's arguments."""

    function: ExhibitFunction
    section: str
    title: str = ""
    caption: str = ""

    def __call__(self, result: RunRecord) -> Exhibit | None:
        """Call the function on `result`, and convert its return value to an `Exhibit`."""
        output = self.function(result)
        if output is None or isinstance(output, Exhibit):
            return output
        title = self.title or self.function.__name__.replace("_", " ").capitalize()
        caption = self.caption or " ".join((self.function.__doc__ or "").split())
        library = type(output).__module__.partition(".")[0]
        if library == "altair":
            return AltairChart(title, caption, pl.DataFrame(), output.to_dict())
        figure = getattr(output, "figure", output)  # Accepts matplotlib's Axes as well.
        if hasattr(figure, "savefig"):
            return MatplotlibFigure(title, caption, pl.DataFrame(), figure)
        if library in ("polars", "pandas") and hasattr(output, "columns"):
            data = _convert_pandas_frame(output) if library == "pandas" else output
            styles = {
                column.name: _infer_number_format(column)
                for column in data
                if column.dtype.is_numeric()
            }
            return Table(title, caption, data, styles)
        raise OddsmithError(
            f"The exhibit function {self.function.__name__} returned a {type(output).__name__}.",
            "return an Altair chart, a matplotlib figure, a data frame, a Figure or a Table; or "
            "None if it does not apply.",
        )


class BuiltExhibit(NamedTuple):
    """The `definition` of a user-defined exhibit, and its output for the main run."""

    definition: UserExhibit
    exhibit: Exhibit | None

    @property
    def function_name(self) -> str:
        return self.definition.function.__name__


def exhibit(
    *, section: str = "Results", title: str = "", caption: str = ""
) -> Callable[[ExhibitFunction], UserExhibit]:
    """Declare a function of a `Result` as an exhibit, which Markdown can insert by its name.

    The function returns an Altair chart, a matplotlib figure, a data frame, a `Figure` or a
    `Table`. It returns None if the exhibit does not apply to the result.

    Args:
        section: The section that it is appended to if the Markdown does not insert it:
            "Question", "Data", "Indicators", "Method", "Results", "Robustness" or "Reflection".
        title: The title. The default is the function's name.
        caption: The caption. The default is the function's docstring.

    Returns:
        A decorator.

    Examples:
        >>> @exhibit(section="Robustness")
        ... def monthly_pnl(result):
        ...     "The P&L of each month."
        ...     return result.pnl_by("month")
        >>> monthly_pnl.section
        'Robustness'
    """
    if section.capitalize() not in SECTIONS:
        raise make_unknown_name_error("section", section, SECTIONS)
    return lambda function: UserExhibit(function, section.capitalize(), title, caption)


def make_exhibit_name(title: str) -> str:
    """Convert `title` to a name that is valid as a label and as a file stem."""
    normalized = title.lower().replace("p&l", "pnl").replace("²", "2")
    name = re.sub(r"[^a-z0-9]+", "_", normalized).strip("_")
    return name or f"exhibit_{compute_digest(normalized)}"


def collect_user_exhibits(items: Iterable[object], project: Project) -> list[UserExhibit]:
    """Return the distinct exhibits in `items`, each of which is an exhibit or a .py file."""
    definitions = []
    resolved_items = (
        Path(item).resolve() if isinstance(item, str | PathLike) else item for item in items
    )
    for item in dict.fromkeys(resolved_items):
        values = run_file(item, project.root).values() if isinstance(item, Path) else [item]
        item_definitions = [value for value in values if isinstance(value, UserExhibit)]
        if not item_definitions:
            raise OddsmithError(
                f"{getattr(item, '__name__', item)} is not an exhibit, and defines none.",
                'put @exhibit(section="Results") above a function that takes the result.',
            )
        definitions += item_definitions
    return list(dict.fromkeys(definitions))


def build_user_exhibits(
    definitions: Iterable[UserExhibit], result: RunRecord
) -> dict[str, BuiltExhibit]:
    """Call each of `definitions` on `result`. The keys are derived from the exhibits' titles."""
    exhibits: dict[str, BuiltExhibit] = {}
    for definition in definitions:
        output = definition(result)
        name = definition.function.__name__ if output is None else make_exhibit_name(output.title)
        if name in exhibits:
            raise OddsmithError(
                f"Two exhibits would be saved as {name}.", "give one of them another title."
            )
        exhibits[name] = BuiltExhibit(definition, output)
    return exhibits


def _convert_pandas_frame(frame: Any) -> pl.DataFrame:
    """Convert `frame` to polars. Its index becomes columns, unless it is unnamed and integer."""
    if any(frame.index.names):
        frame = frame.reset_index()
    elif frame.index.dtype.kind != "i":
        blank_names = [" " * length for length in range(1, frame.index.nlevels + 1)]
        frame = frame.reset_index(names=blank_names)
    return pl.from_pandas(frame)


def _infer_number_format(column: pl.Series) -> str:
    """Select a format in which a year has no comma, and a small number does not round to 0."""
    magnitudes = column.cast(pl.Float64).abs()
    if column.dtype.is_integer():
        return "," if (magnitudes >= 10_000).any() else "d"
    return ",.5g" if magnitudes.is_between(0, 0.005, closed="none").any() else ",.3f"
