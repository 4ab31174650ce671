"""Exhibits of trading performance, costs and baselines."""

import math

import polars as pl

from oddsmith.charts import Figure, Table, dollars, labelled_bars, name_axis, number_axis, theme
from oddsmith.charts.layers import make_date_axis, make_layer, make_line_layer, make_reference_line
from oddsmith.charts.number_format import format_number
from oddsmith.results.labels import get_label
from oddsmith.results.run_record import RunRecord
from oddsmith.stats.performance import compute_drawdown

MARKET_NAME = pl.coalesce("question", "Market " + pl.col("market_id"))


def describe_pnl(pnl: float) -> str:
    """Return `pnl` as a verb phrase, such as "made $120" or "lost $45"."""
    return f"{'lost' if pnl < 0 else 'made'} ${abs(pnl):,.0f}"


def build_equity_figure(result: RunRecord) -> Figure:
    trial = result.findings.trial
    caption = (
        f"Equity went from {dollars(trial.initial_cash)} to {dollars(trial.final_equity)}, "
        f"after {dollars(trial.pnl_before_costs - trial.pnl)} of spread and fees."
    )
    y_axis = number_axis("equity", "Equity", "$,f", zero=False)
    layers = [
        make_layer("line", x=make_date_axis(), y=y_axis),
        make_reference_line(trial.initial_cash),
    ]
    finding = f"The strategy {describe_pnl(trial.pnl)} after costs"
    return Figure("Equity", caption, result.daily.drop("cash"), layers, height=220, finding=finding)


def build_baseline_figure(result: RunRecord) -> Figure:
    findings = result.findings
    total_stake = result.get_total("bought")
    baselines = {key: row for key, row in findings.evidence.baselines.items() if row.bought}
    curves = result.daily.select(
        "time",
        (pl.col("equity") - findings.trial.initial_cash).alias("this strategy"),
        *(
            (result.baselines[key] * (total_stake / baseline.bought)).alias(get_label(key))
            for key, baseline in baselines.items()
        ),
    )
    better_returns = {
        get_label(key): baseline.return_per_dollar or 0
        for key, baseline in baselines.items()
        if (baseline.return_per_dollar or 0) > (findings.performance.return_per_dollar or 0) + 1e-9
    }
    caption = f"Each baseline is scaled to the strategy's total stake of ${total_stake:,.0f}. "
    if better_returns:
        caption += f"These had a higher return on stake: {', '.join(better_returns)}."
        finding = f"A baseline did better: {max(better_returns, key=better_returns.__getitem__)}"
    else:
        caption += "None had a higher return on stake."
        finding = "No baseline did better"
    if findings.trial.data.selection != "complete" and not findings.trial.data.gated:
        caption += " Selection bias in the source may overstate the return of longshots."
    data = curves.unpivot(index="time", variable_name="bet", value_name="pnl")
    y_axis = number_axis("pnl", "Cumulative P&L", "$,f")
    line_layer = make_line_layer(make_date_axis(), y_axis, "bet", curves.columns[1:])
    is_strategy = "datum.bet == 'this strategy'"
    line_layer["encoding"]["size"] = {"condition": {"test": is_strategy, "value": 4}, "value": 1.5}
    layers = [line_layer, make_reference_line(0)]
    return Figure("P&L against the baselines", caption, data, layers, 500, 220, finding=finding)


def build_baseline_table(result: RunRecord) -> Table | None:
    baselines = {key: row for key, row in result.findings.evidence.baselines.items() if row.bought}
    if not baselines:
        return None
    total_stake = result.get_total("bought")
    rows = [
        (
            get_label(key),
            baseline.bought,
            baseline.pnl,
            baseline.return_per_dollar,
            baseline.pnl * total_stake / baseline.bought,
            baseline.p,
        )
        for key, baseline in baselines.items()
    ]
    styles = {
        "Staked ($)": ",.0f",
        "P&L ($)": "+,.0f",
        "Return": "+.1%",
        "Scaled P&L ($)": "+,.0f",
        "p": "p",
    }
    best_key = max(baselines, key=lambda key: baselines[key].return_per_dollar or 0)
    caption = (
        f"The best baseline was {get_label(best_key)}, with a return on stake of "
        f"{format_number(baselines[best_key].return_per_dollar, '+.1%')}. "
        f"The scaled P&L is for the strategy's total stake of ${total_stake:,.0f}."
    )
    data = pl.DataFrame(rows, ["Baseline", *styles], orient="row")
    return Table("Naive baselines", caption, data, styles)


def build_drawdown_figure(result: RunRecord) -> Figure:
    daily = result.daily
    data = daily.select("time", drawdown=compute_drawdown(daily["equity"]))
    trough_time, min_drawdown = data.sort("drawdown", "time").row(0)
    caption = (
        f"The maximum drawdown was {-min_drawdown:.2%}, on {trough_time:%Y-%m-%d}."
        if min_drawdown < 0
        else "Equity never fell below an earlier peak."
    )
    y_axis = number_axis("drawdown", "Drawdown", "%", domain=[min_drawdown or -0.01, 0], nice=True)
    mark = {"type": "area", "color": theme.RED, "opacity": 0.6}
    layers = [make_layer(mark, x=make_date_axis(), y=y_axis)]
    return Figure("Drawdown", caption, data, layers, height=200)


def build_performance_table(result: RunRecord) -> Table:
    trial = result.findings.trial
    performance = result.findings.performance
    intervals = result.findings.intervals
    finding = f"{format_number(performance.win_rate, '.0%')} of the bets were profitable"
    caption = f"{finding}."
    excess_hit_rate = None
    if performance.hit_rate is not None and performance.implied_hit_rate is not None:
        excess_hit_rate = performance.hit_rate - performance.implied_hit_rate
        caption += (
            f" The outcome bought won {performance.hit_rate:.1%} of the time, where prices implied "
            f"{performance.implied_hit_rate:.1%}."
        )
    capital_label = f"Return on peak capital of ${performance.capital_used:,.0f}"
    metrics = [
        ("P&L", trial.pnl, intervals.pnl, "$"),
        ("Return on stake", performance.return_per_dollar, intervals.return_per_dollar, "+.1%"),
        ("Hit rate minus implied rate", excess_hit_rate, intervals.hit_rate_less_implied, "+.1%"),
        ("Sharpe ratio", trial.sharpe, intervals.sharpe, ".2f"),
        ("Sortino ratio", performance.sortino, None, ".2f"),
        ("Total return", trial.total_return, None, "+.2%"),
        (capital_label, performance.return_on_capital, None, "+.1%"),
        ("Annual turnover", performance.turnover, None, ".0%"),
        ("Mean exposure", performance.exposure, None, ".1%"),
        ("Mean holding period (days)", performance.days_locked, None, ".1f"),
    ]
    rows = [
        (
            label,
            format_number(value, style),
            " to ".join(format_number(bound, style) for bound in interval or []),
        )
        for label, value, interval, style in metrics
        if value is not None
    ]
    data = pl.DataFrame(rows, ["Metric", "Value", "95% interval"], orient="row")
    if intervals.pnl is None:
        data = data.drop("95% interval")
        caption += " There are too few bets for confidence intervals."
    return Table("Performance", caption, data, {"Value": "", "95% interval": ""}, finding=finding)


def build_cost_attribution_figure(result: RunRecord) -> Figure:
    metrics = result.findings.cost_metrics
    finding = _describe_cost_attribution(metrics.cost_ladder)
    caption = f"{finding}."
    if (half_spread := metrics.break_even_half_spread) is not None:
        caption += f" The break-even half-spread is {100 * half_spread:.2f} cents."
    caption += (
        f" {format_number(metrics.unfilled_share, '.1%')} of the shares ordered were not filled."
    )
    labels = list(map(get_label, metrics.cost_ladder))
    data = pl.DataFrame({"step": labels, "pnl": list(metrics.cost_ladder.values())})
    pnl_axis = number_axis("pnl", "P&L of the same trades", "$,f")
    layers = labelled_bars("pnl", name_axis("step", labels), pnl_axis, "$,.0f")
    return Figure("Cost attribution", caption, data, layers, 460, 150, finding=finding)


def build_funnel_table(result: RunRecord) -> Table:
    counts = result.findings.evidence.funnel
    first_stage = next(iter(counts))
    caption = f"{counts[first_stage]:,} {get_label(first_stage)} led to {counts['fills']:,} fills."
    data = pl.DataFrame({"Stage": list(map(get_label, counts)), "Count": list(counts.values())})
    return Table("Signal funnel", caption, data)


def _describe_cost_attribution(pnl_by_step: dict[str, float]) -> str:
    gross_pnl = pnl_by_step["at the price obtainable"]
    net_pnl = pnl_by_step["after fees"]
    if gross_pnl <= 0:
        return "The trades were unprofitable even before the spread and fees"
    if math.isclose(net_pnl, gross_pnl):
        return "No spread or fee was charged"
    if pnl_by_step["after the spread"] <= 0:
        return "The spread exceeded the gross profit"
    if net_pnl <= 0:
        return "Fees exceeded the profit that remained after the spread"
    return f"{net_pnl / gross_pnl:.0%} of the gross profit remained after costs"
