"""Regression tables, computed from the sample of labelled rows that a run stores."""

import io
from collections.abc import Callable
from functools import partial
from hashlib import sha256

import numpy as np
import polars as pl

from oddsmith._core.cache import get_or_compute_bytes, hash_package_source
from oddsmith._core.console import hide_progress
from oddsmith._core.errors import OddsmithError
from oddsmith.charts import Table
from oddsmith.charts.number_format import format_count
from oddsmith.models import Forecasts
from oddsmith.models.analysis.regressions import fit_in_sample_regressions
from oddsmith.models.walk_forward.labelled_rows import LabelledRows
from oddsmith.reports.exhibits.forecasts import get_benchmark_name
from oddsmith.reports.exhibits.inputs import describe_sample
from oddsmith.reports.exhibits.names import apply_feature_titles
from oddsmith.results.run_record import RunRecord
from oddsmith.stats.significance import SIGNIFICANCE_LEVEL

_WELCH_GOYAL_COLUMNS = {
    "Predictor": "predictor",
    "In-sample t": "in_sample_t",
    "R²_OS": "r2_os",
    "Clark-West p": "clark_west_p",
    "Holm p": "holm_p",
}


def build_in_sample_table(result: RunRecord, forecasts: Forecasts) -> Table | None:
    sample = forecasts.sample
    if sample is None or not (label_count := sample.rows["label"].is_not_nan().sum()):
        return None
    compute = partial(fit_in_sample_regressions, sample, forecasts.target)
    table = _get_or_compute_table("regressions", forecasts, sample, compute)
    data = apply_feature_titles(table, result).with_columns(pl.col("alone", "jointly") * 100)
    styles = {
        "Univariate slope": "+.3f",
        "Univariate t": "+.2f",
        "Joint slope": "+.3f",
        "Joint t": "+.2f",
    }
    data.columns = ["Indicator", *styles]
    significant_count = int((data["Univariate t"].abs() > 1.96).sum())
    finding = (
        f"In sample, {significant_count} of {format_count(data.height, 'indicator')} "
        "have a univariate |t| > 1.96"
    )
    caption = (
        f"{finding}. A slope is 100 times the change in the label for one standard deviation, and "
        f"t is clustered by event. The regressions use {label_count:,} "
        f"bars{describe_sample(forecasts)}."
    )
    return Table("In-sample regressions", caption, data, styles, finding=finding)


def build_welch_goyal_table(result: RunRecord, forecasts: Forecasts) -> Table | None:
    sample = forecasts.sample
    if sample is None or forecasts.r2_os is None:
        return None
    compute = partial(_compute_welch_goyal, sample, forecasts)
    try:
        table = _get_or_compute_table("welch_goyal", forecasts, sample, compute)
    except OddsmithError:  # Least squares needs more rows than the penalised model did.
        return None
    # The last two rows combine the predictors.
    univariate = table.head(-2).sort("r2_os", descending=True, nulls_last=True, maintain_order=True)
    data = apply_feature_titles(pl.concat([univariate, table.tail(2)]), result, "predictor")
    beats_benchmark = univariate["r2_os"] > 0
    significant_count = int((beats_benchmark & (univariate["holm_p"] < SIGNIFICANCE_LEVEL)).sum())
    finding = (
        f"Individually, {int(beats_benchmark.sum())} of "
        f"{format_count(univariate.height, 'indicator')} beat {get_benchmark_name(forecasts)} "
        "out of sample"
    )
    caption = (
        f"{finding}, and {significant_count} of those significantly after Holm's correction. Each "
        f"row is a walk-forward least-squares forecast{describe_sample(forecasts)}."
    )
    styles = {"In-sample t": "+.2f", "R²_OS": "+.3%", "Clark-West p": "p", "Holm p": "p"}
    data = data.select(**_WELCH_GOYAL_COLUMNS)
    return Table("Welch-Goyal table", caption, data, styles, finding=finding)


def _compute_welch_goyal(sample: LabelledRows, forecasts: Forecasts) -> pl.DataFrame:
    from oddsmith.models.analysis.feature_analysis import compute_welch_goyal_table

    refit_times = forecasts.refits["time"].to_physical().to_numpy()
    with hide_progress():
        return compute_welch_goyal_table(sample, forecasts.target, forecasts.schedule, refit_times)


def _get_or_compute_table(
    name: str, forecasts: Forecasts, sample: LabelledRows, compute: Callable[[], pl.DataFrame]
) -> pl.DataFrame:
    """Cache `compute` on disk. It takes a second or more, and users rebuild after every edit."""
    data_hash = sha256()
    for column in (*sample.features, *sample.rows, forecasts.refits["time"].to_physical()):
        data_hash.update(column.name.encode())
        data_hash.update(np.ascontiguousarray(column.to_numpy()).data)
    settings = [forecasts.target.model_dump_json(), forecasts.schedule.model_dump_json()]
    cache_key = [name, hash_package_source(), data_hash.hexdigest(), *settings]
    content = get_or_compute_bytes(cache_key, lambda: compute().write_ipc(None).getvalue())
    return pl.read_ipc(io.BytesIO(content))
