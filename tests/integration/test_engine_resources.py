"""The engine's memory use and compilation cache, each measured in a subprocess."""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import oddsmith

requires_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads memory use from /proc")
PRELUDE = """
import sys, numpy as np, polars as pl
from oddsmith.engine import kernel
from oddsmith.backtest import run
from oddsmith.data_loaders import from_frames
from oddsmith.data_loaders import load
from oddsmith.indicators import momentum
def read_megabytes(field):
    return next(int(line.split()[1]) for line in open("/proc/self/status") if field in line) / 1024
"""


def run_python(code, **options):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code)]
    process = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert process.returncode == 0, process.stderr
    return process.stdout.split()


@requires_linux
def test_memory_scales_with_row_count():
    (growth_megabytes,) = run_python("""
        run(momentum("1d").sign(), load(n_markets=5))
        baseline = read_megabytes("VmRSS")
        rng = np.random.default_rng(0)
        hours = (rng.integers(0, 49_800, (5_000, 1)) + np.arange(200)).ravel()
        bars = pl.DataFrame({
            "market_id": np.repeat(np.arange(5_000), 200),
            "stamp": 1_600_000_000 + 3_600 * hours,
            "close": rng.uniform(0.1, 0.9, len(hours)),
        })
        assert run(momentum("1d").sign(), from_frames(bars, freq="hourly")).fills.height > 10**4
        print(read_megabytes("VmHWM") - baseline)
    """)
    assert float(growth_megabytes) < 1_000  # A single time × market array would take 2,000 MB.


@requires_linux
def test_memory_is_bounded_over_repeated_runs():
    megabytes = run_python("""
        data = load(n_markets=3_000)
        for _ in range(50):
            run(momentum("2d").sign(), data)
            print(read_megabytes("VmRSS"))
    """)
    assert min(map(float, megabytes[-10:])) < max(map(float, megabytes[:20])) + 30


def test_read_only_install_reuses_compiled_kernel_without_importing_vectorbt(tmp_path):
    package = tmp_path / "oddsmith"
    shutil.copytree(
        Path(oddsmith.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    # A regular file with this name prevents even root from creating the cache directory.
    (package / "engine" / "__pycache__").touch()
    env = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    env.pop("NUMBA_CACHE_DIR", None)
    code = """
        run(momentum("1d").sign(), load(n_markets=5))
        print(len(kernel.simulate_signals.stats.cache_misses), "vectorbt" in sys.modules)
    """
    assert run_python(code, cwd=tmp_path, env=env) == ["1", "True"]
    assert run_python(code, cwd=tmp_path, env=env) == ["0", "False"]
