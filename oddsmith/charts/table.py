"""A table with a caption, and its export to text, CSV, Markdown, LaTeX and HTML."""

import html
from dataclasses import dataclass, field, replace
from decimal import Decimal
from itertools import accumulate
from textwrap import shorten
from typing import Any, Self

import polars as pl

from oddsmith.charts.escape import escape_latex, escape_markdown, escape_spreadsheet
from oddsmith.charts.exhibit import Exhibit

MAX_SLIDE_LINES = 12


@dataclass(frozen=True, eq=False)
class Table(Exhibit):
    """A table with a title and a caption. A notebook displays it as HTML.

    Attributes:
        title: The subject of the table.
        caption: Its conclusion, in one sentence.
        data: The frame to show.
        finding: Its conclusion in a few words, for the title of a slide.
        styles: The format of each numeric column, by name: a Python format specification,
            "p" for p-values, or "" to leave the values unformatted.
        details: The columns to omit on a slide.
        latex: The LaTeX source of the cells that are formulas, by the cell's text.

    Examples:
        >>> import polars as pl
        >>> table = Table("P&L", "We lost.", pl.DataFrame({"pnl": [-1234.5]}), {"pnl": "+,.2f"})
        >>> table.format_cells()
        [['−1,234.50']]
    """

    kind = "table"

    styles: dict[str, str] = field(default_factory=dict)
    details: tuple[str, ...] = ()
    latex: dict[str, str] = field(default_factory=dict)

    @property
    def numeric_flags(self) -> list[bool]:
        """Whether each column is numeric, and so right-aligned."""
        return [column.dtype.is_numeric() or column.name in self.styles for column in self.data]

    @property
    def column_widths(self) -> list[int]:
        """The length of each column's longest cell, clipped to between 3 and 60 characters."""
        columns = zip(*self._format_rows_with_header(), strict=True)
        return [min(max(3, *map(len, column)), 60) for column in columns]

    def format_cells(self) -> list[list[str]]:
        """Return the rows as text. A null is a dash."""
        return [
            [self._format_cell(column_name, value) for column_name, value in row.items()]
            for row in self.data.iter_rows(named=True)
        ]

    def export_files(self, name: str) -> dict[str, bytes]:
        return {
            # Without a byte-order mark, Excel misreads non-ASCII characters.
            f"tables/{name}.csv": self.to_csv().encode("utf-8-sig"),
            f"tables/{name}.tex": self.to_latex().encode(),
            f"tables/{name}.md": self.to_markdown().encode(),
        }

    def fit_to_slide(self) -> Self:
        table = replace(self, data=self.data.drop(self.details, strict=False))
        # Truncating only one or two rows would look like a mistake.
        nearly_fits = table.data.height <= MAX_SLIDE_LINES + 2
        max_lines = MAX_SLIDE_LINES + 2 if nearly_fits else MAX_SLIDE_LINES
        cumulative_lines = accumulate(1 + sum(map(len, row)) // 120 for row in table.format_cells())
        row_count = max(sum(line_count <= max_lines for line_count in cumulative_lines), 1)
        if row_count >= table.data.height:
            return table
        caption = f"{table.caption} The report lists them all."
        return replace(table, data=table.data.head(row_count), caption=caption)

    def to_text(self) -> str:
        """Return aligned columns for a terminal. Long cells are truncated."""
        rows = [
            [shorten(cell, 44, placeholder=" …") for cell in row] for row in self.format_cells()
        ]
        rows.insert(0, self.data.columns)
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        format_specs = [
            f"{'>' if is_numeric else '<'}{width}"
            for is_numeric, width in zip(self.numeric_flags, widths, strict=True)
        ]
        lines = ("  ".join(map(format, row, format_specs, strict=False)) for row in rows)
        return "\n".join(line.rstrip() for line in lines)

    def to_csv(self) -> str:
        """Return CSV, with the numbers in full precision."""
        escaped_columns = pl.selectors.string().map_elements(escape_spreadsheet, pl.String)
        return self.data.with_columns(escaped_columns).rename(escape_spreadsheet).write_csv()

    def to_markdown(self) -> str:
        """Return a Markdown pipe table."""
        header, *body = (list(map(escape_markdown, row)) for row in self._format_rows_with_header())
        # pandoc derives the relative column widths from the lengths of the separators.
        separators = [
            "-" * width + ":" if is_numeric else ":" + "-" * width
            for is_numeric, width in zip(self.numeric_flags, self.column_widths, strict=True)
        ]
        return "".join(f"| {' | '.join(row)} |\n" for row in (header, separators, *body))

    def to_latex(self) -> str:
        """Return a LaTeX table. It requires the booktabs package, and amsmath for formulas."""
        header, *body = (
            " & ".join(map(self._format_latex_cell, row)) + r" \\"
            for row in self._format_rows_with_header()
        )
        widths = self.column_widths
        column_specs = []
        for is_numeric, width in zip(self.numeric_flags, widths, strict=True):
            if is_numeric:
                column_specs.append("r")
            elif width > 30:
                column_specs.append(f"p{{{0.85 * width / sum(widths):.2f}\\linewidth}}")
            else:
                column_specs.append("l")
        lines = [
            r"\begin{table}\centering\small",
            f"\\caption{{{escape_latex(f'{self.title}. {self.caption}')}}}",
            f"\\begin{{tabular}}{{{''.join(column_specs)}}}",
            *(r"\toprule", header, r"\midrule", *body, r"\bottomrule"),
            r"\end{tabular}\end{table}",
        ]
        return "\n".join(lines) + "\n"

    def to_html(self) -> str:
        """Return a `<table>` element, without the title and the caption."""
        alignments = ["right" if is_numeric else "left" for is_numeric in self.numeric_flags]

        def render_row(tag: str, cells: list[str]) -> str:
            elements = (
                f'<{tag} style="text-align:{alignment}">{html.escape(cell)}</{tag}>'
                for alignment, cell in zip(alignments, cells, strict=True)
            )
            return f"<tr>{''.join(elements)}</tr>"

        header = render_row("th", self.data.columns)
        body = "\n".join(render_row("td", cells) for cells in self.format_cells())
        return f"<table><thead>{header}</thead><tbody>\n{body}</tbody></table>"

    def to_notebook_html(self) -> str:
        # The CSS classes stop MathJax from typesetting "$5 and $6" as a formula.
        heading = f"<p><b>{html.escape(self.title)}.</b> {html.escape(self.caption)}</p>"
        return f'<div class="tex2jax_ignore mathjax_ignore">{heading}{self.to_html()}</div>'

    def _repr_html_(self) -> str:
        return self.to_notebook_html()

    def _format_rows_with_header(self) -> list[list[str]]:
        return [self.data.columns, *self.format_cells()]

    def _format_cell(self, column_name: str, value: Any) -> str:
        if value is None:
            return "–"
        if isinstance(value, bool) or not isinstance(value, int | float | Decimal):
            return str(value)
        style = self.styles.get(column_name, ",")
        if style == "p":
            return "< 0.001" if value < 0.001 else f"{value:.3f}"
        return format(value, style).replace("-", "−")

    def _format_latex_cell(self, cell: str) -> str:
        return f"${self.latex[cell]}$" if cell in self.latex else escape_latex(cell)
