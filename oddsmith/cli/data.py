"""The subcommands of `oddsmith data`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from oddsmith._core.console import show_progress
from oddsmith._core.durations import DAY
from oddsmith._core.errors import OddsmithError
from oddsmith._core.files import write_atomically
from oddsmith.cli.options import FreqOption, SetOption

if TYPE_CHECKING:
    from oddsmith.data_loaders import MarketData

SourceArgument = Annotated[
    str, typer.Argument(help="A source's name, a Hub id, or a local directory or file.")
]

app = typer.Typer(no_args_is_help=True, help="Download, list, check and convert data.")


@app.command("download")
def download_source(
    source: SourceArgument, freq: FreqOption = None, assignments: SetOption = None
) -> None:
    """Download the tables that a run with these settings needs, for offline use."""
    print(f"Ready for offline use: {_load_source(source, freq, assignments)}")


@app.command("cached")
def list_cached_data() -> None:
    """List the Hub data sets in the local cache."""
    from oddsmith.data_loaders.sources.hub_download import list_downloaded_files

    sizes_by_table: dict[tuple[str, str], list[int]] = {}
    for repo_id, sizes_by_file in sorted(list_downloaded_files().items()):
        for file_name, size in sorted(sizes_by_file.items()):
            table_name = file_name.removeprefix("polymarket/").split("/")[0]
            sizes_by_table.setdefault((repo_id, table_name), []).append(size)
    for (repo_id, table_name), sizes in sizes_by_table.items():
        print(f"{repo_id}  {table_name}  {len(sizes):,} files  {sum(sizes) / 1e6:,.1f} MB")
    print("`hf cache rm` removes a data set." if sizes_by_table else "Nothing has been downloaded.")


@app.command("probe")
def probe_api() -> None:
    """Call each endpoint of Polymarket's public API, and report which of them work."""
    from oddsmith.data_loaders.sources.live import health_check

    has_failure = False
    for endpoint, is_healthy, detail in health_check.probe_endpoints():
        print(f"{'works' if is_healthy else 'FAILS'}  {endpoint:<12} {detail}", flush=True)
        has_failure |= not is_healthy
    raise typer.Exit(int(has_failure))


@app.command("check")
def check_source(
    source: SourceArgument, freq: FreqOption = None, assignments: SetOption = None
) -> None:
    """List the rows that loading a source merges, drops or flags as suspect, with examples."""
    data = _load_source(source, freq, assignments)
    print(data, *data.reading, sep="\n")
    for unit, reason, count in data.exclusions.rows():
        print(f"\n{count:>12,} {unit}: {reason}")
        for example in data.examples.get((unit, reason), []):
            print(f"{'':13}{example}")
    if data.exclusions.is_empty():
        print("\nNothing was dropped or is suspect.")
    unresolved_count = data.resolutions["payout"].null_count()
    print(f"\nUnresolved markets, without a payout: {unresolved_count:,}.")


@app.command("convert")
def convert_source(
    source: SourceArgument,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A new .parquet or .csv file.")],
    freq: FreqOption = None,
    assignments: SetOption = None,
) -> None:
    """Export a source as one cleaned table of bars, which oddsmith can load directly."""
    from oddsmith.charts import Table

    if out.suffix not in (".parquet", ".csv") or out.exists():
        raise OddsmithError(
            f"--out must be a new .parquet or .csv file; got {out}.",
            "pass a .parquet or .csv path that does not exist yet.",
        )
    data = _load_source(source, freq, assignments)
    bars = data.to_frame()
    with write_atomically(out) as temporary_path:
        if out.suffix == ".csv":
            temporary_path.write_bytes(Table("", "", bars).to_csv().encode("utf-8-sig"))
        else:
            bars.write_parquet(temporary_path)
    print(f"Wrote {bars.height:,} bars to {out}.", *_iter_conversion_notes(data), sep="\n")


def _load_source(source: str, freq: str | None, assignments: list[str] | None) -> MarketData:
    from oddsmith.cli.request import load_data

    with show_progress():
        return load_data(source, freq, assignments or [])


def _iter_conversion_notes(data: MarketData) -> Iterator[str]:
    """Yield what an export of `data` omits, and the options that reproduce a run from it."""
    settings = data.settings
    if settings.cohort == "held_out":
        yield "It includes the holdout split. Load it with the same data.cohort and holdout options."
    elif settings.holdout_share or settings.holdout_after:
        yield "It excludes the holdout split. To include that, convert outside the project."
    if not settings.point_in_time:
        yield "Load it with --set data.point_in_time=false, as here."
    if data.bar_length != DAY:
        yield f"Load it with --freq {settings.freq}."
    if data.legs["one_winner"].any():
        yield "It does not record which events have one winner. Load it with data.event_table."
    if settings.extra_columns:
        yield "Load it with the same data.extra_columns."
