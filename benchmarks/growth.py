"""Measure how the time and memory of `oddsmith run elastic_net` grow with the number of bars.

python -m benchmarks.growth
"""

import json
import tempfile

from benchmarks.measure import SCRATCH_DIRECTORY, run_process, write_simulation

SIZES = {"hourly": (0.1, 0.3), "daily": (3, 10)}


def main() -> None:
    print("| Bars | Size | Traded bars | Time | Peak memory |\n|---|---|---|---|---|")
    for freq, scales in SIZES.items():
        for scale in scales:
            command = (
                "oddsmith",
                "run",
                "elastic_net",
                "--data",
                write_simulation(freq, scale),
                "--freq",
                freq,
            )
            with tempfile.TemporaryDirectory() as cache_directory:
                seconds, memory, _ = run_process(
                    *command, "--out", SCRATCH_DIRECTORY / "run", ODDSMITH_CACHE=cache_directory
                )
            bar_count = json.loads((SCRATCH_DIRECTORY / "run/summary.json").read_text())["data"][
                "n_bars"
            ]
            print(
                f"| {freq} | {scale:g}× | {bar_count / 1e6:.2f}M | {seconds:.1f} s | {memory:.2f} GB |",
                flush=True,
            )


if __name__ == "__main__":
    main()
