"""The implementation of `oddsmith report` and `explore`."""

from pathlib import Path
from typing import Any

from oddsmith._core.console import show_progress
from oddsmith.reports import explore, report
from oddsmith.reports.archive.writer import CONTENTS


def write_report(runs: list[Path], output_directory: Path, **options: Any) -> None:
    """Call `report` with `options`, and print its output paths, zip contents and notices."""
    with show_progress():
        output_paths = report(runs, output_directory, **options)
    print(*output_paths, sep="\n")
    if options["zip_name"] is not None:
        print((output_directory / CONTENTS).read_text(encoding="utf-8"), end="")
    for notice in output_paths.notices:
        print(notice)


def explore_and_save(
    source: str | None, freq: str | None, assignments: list[str], output_directory: Path
) -> None:
    """Print an overview of `source`, and save it as a page in `output_directory`."""
    from oddsmith.cli.request import load_data

    with show_progress():
        overview = explore(load_data(source, freq, assignments))
        page_path = overview.save(output_directory)
    print(overview.subtitle)
    for exhibit in overview.get_exhibits().values():
        print(f"\n{exhibit.title}. {exhibit.caption}")
        if text := exhibit.to_text():
            print(text)
    print(f"\nPage: {page_path}")
