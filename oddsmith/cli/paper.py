"""The subcommands of `oddsmith paper`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from oddsmith._core.console import show_progress
from oddsmith.cli.options import DataOption, FreqOption, SetOption, StrategyArgument

if TYPE_CHECKING:
    import polars as pl

MAX_PRINTED_ROWS = 10
AccountArgument = Annotated[Path, typer.Argument(metavar="DIR", help="The account's directory.")]

app = typer.Typer(no_args_is_help=True, help="Paper-trade a frozen strategy on new data.")


@app.command("start")
def start_account(
    strategy: StrategyArgument,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new directory for the account.")],
    data: DataOption = None,
    freq: FreqOption = None,
    assignments: SetOption = None,
    fills: Annotated[
        Literal["book", "bars"] | None,
        typer.Option(help="Fill against the live order book (on polymarket), or in the next bar."),
    ] = None,
) -> None:
    """Freeze a strategy and its code, and run its first step."""
    from oddsmith import paper
    from oddsmith.cli.request import RunRequest

    request = RunRequest.parse(strategy, data, freq, assignments or [])
    market_data = request.data.load_and_explain()
    with show_progress():
        result = paper.start(request.strategy, market_data, out, fills=fills, **request.options)
    _print_rows("Orders", result.orders)
    print(f"Started. After each bar, run:\n  oddsmith paper step {out}")


@app.command("step")
def step_account(directory: AccountArgument) -> None:
    """Load the new bars, and run the strategy on them. Without a new bar, nothing changes."""
    from oddsmith import paper

    with show_progress():
        previous_result = paper.status(directory)
        result = paper.step(directory)
    if result.findings.forward == previous_result.findings.forward:
        print("There is no new bar, so nothing has changed.")
    for table_name in ("fills", "settlements", "orders"):
        previous_row_count = getattr(previous_result, table_name).height
        _print_rows(f"New {table_name}", getattr(result, table_name).slice(previous_row_count))
    label = "[SIMULATED] " if result.findings.trial.simulated else ""
    print(label + result.findings.verdict.text)


@app.command("status")
def show_status(directory: AccountArgument) -> None:
    """Compare the account with its backtest, by a test that stays valid when repeated."""
    from oddsmith import paper

    result = paper.status(directory)
    print(f"{result}\n")
    open_positions = result.bets.filter(left_by="still open").sort("bought", descending=True)
    _print_rows("Open positions", open_positions)
    print(f"Report: {directory / 'report.html'}")


def _print_rows(title: str, rows: pl.DataFrame) -> None:
    from oddsmith.charts import Table

    if rows.is_empty():
        return
    styles = {"shares": ",.2f", "price": ".3f", "payout": "g", "bought": ",.2f", "pnl": "+,.2f"}
    columns = [name for name in ("market_id", "outcome", *styles, "status") if name in rows]
    table = Table(title, "", rows.select(columns).head(MAX_PRINTED_ROWS), styles)
    note = f" (showing the first {MAX_PRINTED_ROWS})" if rows.height > MAX_PRINTED_ROWS else ""
    print(f"{title}: {rows.height:,}{note}\n{table.to_text()}\n")
