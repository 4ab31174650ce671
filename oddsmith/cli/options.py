"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

StrategyArgument = Annotated[
    str, typer.Argument(help="A built-in name, or a .py file that defines `strategy`.")
]
DataOption = Annotated[
    str | None,
    typer.Option(
        metavar="SOURCE",
        help=(
            "quant-bench, polymarket, polymarket-users, simulated, a "
            "Hub id, a directory, a file or a source.py."
        ),
    ),
]
FreqOption = Annotated[
    str | None, typer.Option(help="The bar length: daily (default), hourly, or a duration like 6h.")
]
SetOption = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="KEY=VALUE",
        help="Override a setting of the strategy, or one under data., costs. or run. Repeatable.",
    ),
]
OutOption = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="The output directory. By default, one in runs/."),
]
