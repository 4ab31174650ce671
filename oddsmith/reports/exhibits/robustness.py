"""Exhibits of robustness checks, parameter sensitivity and P&L breakdowns."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from itertools import batched

import polars as pl

from oddsmith.charts import Figure, Table, dollars, labelled_bars, name_axis, number_axis
from oddsmith.charts.layers import (
    make_date_axis,
    make_diverging_colour,
    make_layer,
    make_reference_line,
)
from oddsmith.charts.number_format import format_count, format_number
from oddsmith.reports.exhibits.names import format_setting_key
from oddsmith.reports.exhibits.trading import MARKET_NAME
from oddsmith.results.run_record import RunRecord
from oddsmith.results.summary_text import (
    build_challenge_table,
    build_parts_table,
    format_sweep_metrics,
)

MAX_CATEGORY_BARS = 9
MAX_AXIS_LABELS = 10


def build_robustness_table(result: RunRecord) -> Table | None:
    if not result.findings.evidence.challenges:
        return None
    table = build_challenge_table(result.findings)
    return replace(table, details=("Assumption",))


def build_blend_table(result: RunRecord) -> Table | None:
    return build_parts_table(result.findings) if result.findings.parts else None


def build_sweep_table(result: RunRecord) -> Table | None:
    sweep = result.findings.sweep
    if sweep is None:
        return None
    caption = (
        f"Selecting the parameters walk-forward gives a P&L of {dollars(sweep.walk_forward_pnl)}."
    )
    data = pl.DataFrame(format_sweep_metrics(sweep), ["Metric", "Value"], orient="row")
    return Table("Parameter sweep", caption, data, {"Value": ""})


def iter_sensitivity_figures(result: RunRecord) -> Iterator[Figure]:
    """Yield a heatmap for each pair of swept parameters, and a bar chart for an unpaired one."""
    if result.trials is None or result.findings.sweep is None:
        return
    trials = result.trials.drop_nulls("sharpe")
    best_parameters = result.findings.sweep.best
    varied_keys = [key for key in best_parameters if trials[key].n_unique() > 1]
    best_text = ", ".join(
        f"{format_setting_key(key)} at {value}" for key, value in best_parameters.items()
    )
    finding = f"{(trials['pnl'] > 0).sum()} of {trials.height} trials were profitable"
    caption = f"{finding}. The best has {best_text}."
    for number, keys in enumerate(batched(varied_keys, 2, strict=False), 1):
        title = "Sensitivity" if number == 1 else f"Sensitivity {number}"
        labels, orders = zip(*(_make_axis_labels(trials[key]) for key in keys), strict=True)
        table = pl.DataFrame({**dict(zip("yx", labels, strict=False)), "sharpe": trials["sharpe"]})
        data = table.group_by(pl.exclude("sharpe"), maintain_order=True).mean()
        y_axis = name_axis("y", orders[0], format_setting_key(keys[0]))
        if len(keys) == 1:
            sharpe_axis = number_axis("sharpe", "Mean Sharpe ratio")
            layers = labelled_bars("sharpe", y_axis, sharpe_axis, ".2f")
        else:
            axes = {"x": name_axis("x", orders[1], format_setting_key(keys[1])), "y": y_axis}
            colour_limit = 1.6 * max(*data["sharpe"].abs(), 0.1)
            colour = make_diverging_colour("sharpe", "Mean Sharpe", colour_limit)
            layers = [
                make_layer({"type": "rect", "stroke": "white"}, **axes, color=colour),
                make_layer("text", **axes, text={"field": "sharpe", "format": ".1f"}),
            ]
        height = max(22 * len(orders[0]), 180)
        yield Figure(title, caption, data, layers, 520, height, finding=finding)


def build_monthly_pnl_figure(result: RunRecord) -> Figure | None:
    months = result.pnl_by("month")
    active_months = months.filter(pl.col("pnl").abs() >= 0.005)
    if active_months.is_empty():
        return None
    worst_month, worst_pnl = active_months.sort("pnl").row(0)
    finding = (
        f"{(active_months['pnl'] > 0).sum()} of the {format_count(active_months.height, 'month')} "
        "with a gain or loss made a profit"
    )
    caption = (
        f"{finding}. The worst was {datetime.strptime(worst_month, '%Y-%m'):%B %Y}, "
        f"at {dollars(worst_pnl)}."
    )
    month_start = pl.col("month").str.to_datetime("%Y-%m", time_zone="UTC")
    data = months.select("pnl", time=month_start, until=month_start.dt.offset_by("25d"))
    bar_layer = labelled_bars("pnl", number_axis("pnl", "P&L", "$,f"), make_date_axis(), "")[0]
    bar_layer["encoding"] |= {"x2": {"field": "until"}, "y2": {"datum": 0}}
    layers = [bar_layer, make_reference_line(0)]
    return Figure("P&L by month", caption, data, layers, height=180, finding=finding)


def build_grouped_pnl_figure(group: str, result: RunRecord) -> Figure | None:
    """Plot the P&L of `result` by `group`, which is "price", "category" or "side"."""
    data = result.pnl_by(group).rename({group: "group"})
    if data.height < 2:
        return None
    ranking = data.sort("pnl").select("group", "pnl")
    best_group, best_pnl = ranking.row(-1)
    worst_group, worst_pnl = ranking.row(0)
    caption = (
        f"The best was {best_group} ({dollars(best_pnl)}), "
        f"and the worst {worst_group} ({dollars(worst_pnl)})."
    )
    if group == "category":
        if data.height > MAX_CATEGORY_BARS:
            caption += f" The largest {MAX_CATEGORY_BARS} are shown."
        data = data.top_k(MAX_CATEGORY_BARS, by=pl.col("pnl").abs()).sort("pnl", descending=True)
    group_axis = name_axis("group", data["group"].to_list())
    layers = labelled_bars("pnl", group_axis, number_axis("pnl", "P&L", "$,f"), "$,.0f")
    title = "P&L by entry price" if group == "price" else f"P&L by {group}"
    finding = f"Bets {'entered at' if group == 'price' else 'in'} {best_group} performed best"
    return Figure(title, caption, data, layers, 500, 30 + 22 * data.height, finding=finding)


def build_largest_markets_table(result: RunRecord) -> Table:
    markets = result.markets.sort("pnl", "market_id", descending=True)
    groups = {
        "gains": markets.filter(pl.col("pnl") > 0).head(4),
        "losses": markets.filter(pl.col("pnl") <= 0).tail(4),
    }
    title = f"Largest {' and '.join(name for name, rows in groups.items() if rows.height)}"
    data = pl.concat(groups.values()).select(
        Market=MARKET_NAME, Fills="n_fills", **{"Staked ($)": "bought", "P&L ($)": "pnl"}
    )
    profitable_count = (markets["pnl"] > 0).sum()
    caption = f"{profitable_count:,} of {markets.height:,} traded markets were profitable."
    if (top_five_fraction := result.findings.performance.top_five_share) is not None:
        caption += (
            f" The five best account for {format_number(top_five_fraction, ',.0%')} of the profit."
        )
    return Table(title, caption, data, {"Staked ($)": ",.0f", "P&L ($)": "+,.2f"})


def _make_axis_labels(values: pl.Series) -> tuple[pl.Series, list[str]]:
    """Return a label for each of `values`, and the distinct labels in axis order.

    More than MAX_AXIS_LABELS distinct numbers are binned into quintiles.
    """
    if not values.dtype.is_numeric():
        return values, values.unique(maintain_order=True).to_list()
    value = pl.col("value")
    label = value.round_sig_figs(3).cast(pl.String).str.strip_suffix(".0")
    if values.n_unique() > MAX_AXIS_LABELS:
        quintile = (value.rank("dense") - 1) * 5 // value.n_unique()
        sorted_labels = label.sort_by(value)
        label = pl.format("{}–{}", sorted_labels.first(), sorted_labels.last()).over(quintile)
    table = values.to_frame("value").with_columns(label=label)
    return table["label"], table.sort("value")["label"].unique(maintain_order=True).to_list()
