"""The output of `oddsmith indicators` and `oddsmith strategies`."""

import textwrap
from importlib import import_module

from oddsmith._core.overrides import flatten_settings

LEGEND = "In formulas, p is the close, w the window and x an indicator that is passed in."


def render_indicator_list() -> str:
    """Return the built-in indicators by family, as text for a terminal."""
    from oddsmith.indicators import catalogue

    lines = [LEGEND]
    for (family,), indicators in catalogue().group_by("family", maintain_order=True):
        lines.append(f"\n{family.upper()}")
        for _, _, call, formula, intuition, required_columns in indicators.rows():
            lines += [
                f"  {call}",
                _wrap_with_indent(formula),
                _wrap_with_indent(f"{intuition} Needs: {required_columns or 'x'}."),
            ]
    return "\n".join(lines)


def render_indicator_catalogue() -> str:
    """Return the built-in indicators by family, as a Markdown page."""
    from oddsmith.indicators import catalogue

    lines = [
        "# Catalogue of indicators",
        "",
        f"{LEGEND} `oddsmith indicators --markdown` prints this page.",
    ]
    for (family,), indicators in catalogue().group_by("family", maintain_order=True):
        lines += [
            "",
            f"## {family}",
            "",
            "| Indicator | Formula | Intuition | Needs |",
            "|---|---|---|---|",
        ]
        for _, _, call, *descriptions in indicators.rows():
            cells = (cell.replace("|", "\\|") for cell in (f"`{call}`", *descriptions))
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def render_strategy_list() -> str:
    """Return each built-in strategy's name, summary and settings, as text for a terminal."""
    from oddsmith import strategies

    blocks = []
    for name in strategies.names():
        summary = (import_module(f"oddsmith.strategies.{name}").__doc__ or "").split("\n")[0]
        settings = flatten_settings(strategies.get(name).model_dump(mode="json"))
        assignments = "  ".join(
            f"{key}={value}"
            for key, value in settings.items()
            if value not in (None, {}) and key not in ("name", "origin", "features")
        )
        lines = [name, _wrap_with_indent(summary), _wrap_with_indent(assignments)]
        blocks.append("\n".join(filter(None, lines)))
    return "\n\n".join(blocks)


def _wrap_with_indent(text: str) -> str:
    return textwrap.fill(text, 96, initial_indent="    ", subsequent_indent="    ")
