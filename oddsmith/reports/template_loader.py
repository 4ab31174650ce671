"""Rendering of the Jinja templates in templates/."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from oddsmith.charts import escape

TEMPLATE_DIRECTORY = Path(__file__).parent / "templates"


def render_template(template_name: str, **variables: Any) -> str:
    """Render `template_name` with `variables`. Only HTML is autoescaped: others use filters."""
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=template_name.endswith(".html"),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
        comment_start_string="{##",
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {
        "quote_typst": escape.quote_typst,
        "quote_string": escape.quote_string,
        "escape_markdown": escape.escape_markdown,
    }
    return environment.get_template(template_name).render(**variables)
