"""Time `oddsmith run elastic_net`, as a complete process, against the baseline pipeline.

python -m benchmarks.end_to_end
"""

import json
import shutil
import tempfile

from benchmarks.measure import (
    SCRATCH_DIRECTORY,
    print_header,
    print_row,
    run_process,
    write_simulation,
)


def run_oddsmith(
    freq: str, *, is_cached: bool = False, **environment: str
) -> tuple[float, float, str]:
    """Run the command. Unless `is_cached`, it reads the Parquet files, as the baseline does."""
    if not is_cached:
        shutil.rmtree(SCRATCH_DIRECTORY / "cache/data", ignore_errors=True)
    shutil.rmtree(SCRATCH_DIRECTORY / "run", ignore_errors=True)
    command = "oddsmith", "run", "elastic_net", "--data", write_simulation(freq), "--freq", freq
    return run_process(*command, "--out", SCRATCH_DIRECTORY / "run", **environment)


def main() -> None:
    with tempfile.TemporaryDirectory() as numba_cache:
        first_run_seconds = run_oddsmith("daily", NUMBA_CACHE_DIR=numba_cache)[0]
    seconds, memory, _ = min(run_oddsmith("daily") for _ in range(3))
    cached_seconds = min(run_oddsmith("daily", is_cached=True)[0] for _ in range(2))
    r2_os = json.loads((SCRATCH_DIRECTORY / "run/summary.json").read_text())["r2_os"]
    baseline_seconds, baseline_memory, output = min(
        run_process("benchmarks.baseline_pipeline", write_simulation()) for _ in range(2)
    )
    uncached_hourly_seconds = run_oddsmith("hourly")[0]
    hourly_seconds, hourly_memory, _ = min(run_oddsmith("hourly", is_cached=True) for _ in range(2))
    print_header()
    print_row(
        "Daily",
        seconds,
        baseline_seconds,
        "s",
        4,
        f"R²_OS {r2_os:.2%} and {float(output.split()[0]):.2%}",
    )
    print_row("Daily, cached data", cached_seconds, baseline_seconds, "s", 8)
    print_row("Daily, first run ever (compiles)", first_run_seconds, baseline_seconds, "s", None)
    print_row("Daily, memory", memory, baseline_memory, "GB", 3)
    print_row(
        "Hourly, against the baseline's daily", uncached_hourly_seconds, baseline_seconds, "s", 1
    )
    print_row("Hourly, cached data", hourly_seconds, baseline_seconds, "s", 2)
    print_row("Hourly, memory against a limit", hourly_memory, 2.5, "GB", 1)


if __name__ == "__main__":
    main()
