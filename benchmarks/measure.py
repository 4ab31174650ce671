"""Shared by the benchmarks: simulated data, timers, and Markdown table output."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from oddsmith.data_loaders import Simulation

SCRATCH_DIRECTORY = Path(tempfile.gettempdir(), "oddsmith-benchmarks")
os.environ["ODDSMITH_CACHE"] = str(SCRATCH_DIRECTORY / "cache")


def write_simulation(freq: str = "daily", scale: float = 1) -> Path:
    """Write `scale` times as many simulated markets as Quant Bench has, and return the directory.

    The injected effect gives the models something to fit, and the engine something to trade.
    """
    directory = SCRATCH_DIRECTORY / f"{freq}-{scale:g}"
    simulation = Simulation.quant_bench_size()
    if not (directory / "polymarket").exists():
        changes = {"n_markets": round(simulation.n_markets * scale), "underreaction": 0.2}
        # A subprocess keeps this process's peak memory low.
        code = f"from oddsmith.data_loaders import *; {simulation.with_params(changes)!r}"
        subprocess.run(
            [sys.executable, "-c", f"{code}.write({str(directory)!r}, {freq!r})"], check=True
        )
    return directory


def run_process(*arguments: object, **environment: str) -> tuple[float, float, str]:
    """Run `python -m ARGUMENTS`, and return its seconds, peak gigabytes and output. Linux only."""
    command = [sys.executable, "-m", *map(str, arguments)]
    start_time = time.perf_counter()
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        env=os.environ | environment,
    ) as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"Failed: {' '.join(command)}")
    return time.perf_counter() - start_time, usage.ru_maxrss / 1e6, output


def measure_best(repeat_count: int, task):
    """Call `task` `repeat_count` times, and return the shortest duration and the last result."""
    durations = []
    for _ in range(repeat_count):
        result = None  # Free the previous result before computing the next.
        start_time = time.perf_counter()
        result = task()
        durations.append(time.perf_counter() - start_time)
    return min(durations), result


def print_row(
    task: str,
    oddsmith_value: float,
    baseline_value: float,
    unit: str,
    target: float | None,
    agreement: str = "",
) -> None:
    target_text = (
        ""
        if target is None
        else f"{target:g}× {'met' if baseline_value / oddsmith_value >= target else 'MISSED'}"
    )
    cells = (
        task,
        f"{oddsmith_value:.3g} {unit}",
        f"{baseline_value:.3g} {unit}",
        f"{baseline_value / oddsmith_value:.1f}×",
        target_text,
        agreement,
    )
    print(f"| {' | '.join(cells)} |", flush=True)


def print_header() -> None:
    print("| Task | oddsmith | Baseline | Ratio | Target | Agreement |\n|---|---|---|---|---|---|")
