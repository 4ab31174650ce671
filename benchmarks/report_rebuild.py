"""Time a report's first build, and its rebuild after an edit: python -m benchmarks.report_rebuild"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.measure import write_simulation
from oddsmith import strategies
from oddsmith.backtest import run
from oddsmith.data_loaders import load


def measure_report(directory: Path, formats: str) -> float:
    """Return the seconds that `oddsmith report` takes, with a cache inside `directory`."""
    command = [sys.executable, "-m", "oddsmith", "report", "run"]
    command += [f"--format={name}" for name in formats.split()]
    environment = os.environ | {"ODDSMITH_CACHE": str(directory / "cache")}
    start_time = time.perf_counter()
    subprocess.run(command, cwd=directory, env=environment, check=True, capture_output=True)
    return time.perf_counter() - start_time


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        run(strategies.get("elastic_net"), load(write_simulation("daily"))).save(directory / "run")
        first_build_seconds = measure_report(directory, "pdf")
        print(f"first build, pdf: {first_build_seconds:.2f} s")
        for formats in ("pdf", "slides", "pptx", "html", "pdf html rmd slides pptx"):
            durations = []
            for edit_index in range(3):
                for name in ("report.md", "slides.md"):
                    with (directory / "report" / name).open("a", encoding="utf-8") as file:
                        file.write(f"\nEdit {edit_index}, with $x^{edit_index}$.\n")
                durations.append(measure_report(directory, formats))
            print(
                f"rebuild, {formats}: {min(durations):.2f} s, "
                f"{first_build_seconds / min(durations):.1f}× as fast"
            )


if __name__ == "__main__":
    main()
