"""Time a paper account's step over 2,000 open markets: python -m benchmarks.paper_step"""

import os
import subprocess
import sys
import tempfile
import time

from oddsmith.data_loaders import load
from tests.fakes.polymarket import FakePolymarket, run_fake_server

START_DAY = 90
MIN_OPEN_MARKETS = 2_000
STRATEGIES = {
    "momentum": [],
    "elastic_net": ["--set", "walk_forward.min_train=45d", "--set", "walk_forward.refit_every=15d"],
}


def main() -> None:
    server = FakePolymarket(load("simulated", n_markets=9_000, days=180, underreaction=0.6))
    server.set_day(START_DAY)
    open_market_count = sum(
        market.created <= server.now < market.closes for market in server.markets
    )
    assert open_market_count >= MIN_OPEN_MARKETS, open_market_count
    with run_fake_server(server) as address:
        for name, options in STRATEGIES.items():
            with tempfile.TemporaryDirectory() as directory:
                environment = os.environ | {
                    "ODDSMITH_POLYMARKET": address,
                    "ODDSMITH_CACHE": directory,
                }
                commands = [
                    [
                        "start",
                        name,
                        "--data",
                        "polymarket",
                        "--set",
                        "data.start=2020-01-01",
                        "--set",
                        "data.max_calls=1000000",
                        *options,
                        "--out",
                    ],
                    *[["step"]] * 3,
                ]
                for day, command in enumerate(commands, START_DAY):
                    server.set_day(day)
                    server.calls.clear()
                    start_time = time.perf_counter()
                    start_cpu_time = time.process_time()
                    arguments = [sys.executable, "-m", "oddsmith", "paper", *command, "account"]
                    subprocess.run(
                        arguments, cwd=directory, env=environment, check=True, capture_output=True
                    )
                    total_seconds = time.perf_counter() - start_time
                    server_seconds = time.process_time() - start_cpu_time
                    print(
                        f"{name}, {command[0]}, {open_market_count:,} open markets: "
                        f"{total_seconds:.1f} s, in which the "
                        f"fake server spent {server_seconds:.1f} s on {server.calls.total()} calls"
                    )


if __name__ == "__main__":
    main()
