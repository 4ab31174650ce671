"""Real prices whose selection bias cannot be corrected: no band of longshots may be an edge."""

from itertools import product

from oddsmith import strategies
from oddsmith.backtest import run
from oddsmith.data_loaders import load
from oddsmith.models import OLS

BANDS = list(product((0.01, 0.02, 0.03, 0.05), (0.10, 0.15, 0.20, 0.30)))
MODELS = ("elastic_net", "lasso", "ridge", "logistic_direction", "logistic_outcome")


def print_report(directory: str) -> None:
    data = load(directory)
    longshots = strategies.get("buy_longshots")
    has_edge = [
        run(longshots.with_params(low=low, high=high), data).edge_found for low, high in BANDS
    ]
    print(f"`buy_longshots` is an edge in {sum(has_edge)} of {len(has_edge)} bands.\n")
    models = {name: strategies.get(name) for name in MODELS}
    models["ols"] = models["ridge"].with_params(model=OLS())
    print("| Model | R²_OS | Minimum cash ($) |\n|---|---|---|")
    for name, strategy in models.items():
        result = run(strategy, data)
        print(f"| `{name}` | {result.summary['r2_os']:+.2%} | {result.equity['cash'].min():,.0f} |")
