"""Runs, trial records, accounts, drafts and the live archive of release 0.2.0 still work."""

import re
import shutil
from contextlib import chdir
from pathlib import Path

import polars as pl
import pytest

from oddsmith import paper, strategies
from oddsmith.backtest import run
from oddsmith.data_loaders import load
from oddsmith.reports import report
from oddsmith.research import compare, open_run, rerun, trials
from tests.compatibility.snapshots import (
    assert_table_matches,
    find_differences,
    read_json,
    read_schemas,
)
from tests.compatibility.stored_project import (
    ACCOUNTS,
    LIVE_START,
    NEXT_STEP_DAY,
    RUNS,
    STEP_DAYS,
    STORED_DIRECTORY,
    describe_result,
    find_archive,
    list_exhibits,
    run_new_trial,
    serve_polymarket,
    write_feed,
)

EXPECTED = read_json(STORED_DIRECTORY / "expected.json")
NUMBER_PLACEHOLDERS = "total_return costs stake n_markets n_bars n_features n_refits".split()
TEXT_PLACEHOLDERS = (
    "verdict headline caveats name source freq first_day last_day selection cohort method target "
    "benchmark penalty validation trading_costs placebo trials(run=3)"
).split()
BLOCK_PLACEHOLDERS = "next_steps method_points notes key_figures references".split()


@pytest.fixture
def project(tmp_path):
    """A copy of the stored project, as the working directory."""
    directory = shutil.copytree(STORED_DIRECTORY / "project", tmp_path / "project")
    with chdir(directory):
        yield directory


@pytest.fixture
def server(tmp_path):
    """The fake server at the time of the last stored step, with the stored archive in the cache."""
    cache_directory = tmp_path / "cache"
    with serve_polymarket(STORED_DIRECTORY / "project/bars.parquet", cache_directory) as server:
        server.set_day(STEP_DAYS[-1])
        with chdir(tmp_path):
            server.downloaded_data = load("polymarket", start=LIVE_START)
        assert server.calls["/v2/trades"] > 0
        archive_directory = find_archive(cache_directory)
        shutil.rmtree(archive_directory)
        shutil.copytree(STORED_DIRECTORY / "archive", archive_directory)
        server.calls.clear()
        yield server


@pytest.mark.parametrize("name", [*RUNS, *ACCOUNTS])
def test_open_run_reads_all_stored_values(project, name):
    result = open_run(name)

    assert find_differences(describe_result(result), EXPECTED[name], name) == []
    for table_name in ("fills", "orders", "settlements", "equity", "bets", "markets"):
        stored_table = pl.read_parquet(f"{name}/{table_name}.parquet")
        assert_table_matches(getattr(result, table_name), stored_table)
    market_id = result.bets["market_id"][0]
    assert result.explain(market_id).bets.height == result.bets.filter(market_id=market_id).height


def test_findings_keep_documented_attributes(project):
    findings = open_run("runs/model").findings
    summary = EXPECTED["runs/model"]["summary"]

    assert findings.sharpe == summary["sharpe"]
    assert findings.verdict.code == summary["verdict_code"]
    assert findings.model.scores.r2_os == summary["r2_os"]
    assert {code.value for code in type(findings.verdict.code)} >= {
        "edge_found",
        "unproven",
        "no_edge",
        "too_early",
    }


@pytest.mark.parametrize("name", RUNS)
def test_rerun_reproduces_stored_run(project, name):
    stored = open_run(name)
    result = rerun(name)

    assert result.pnl == pytest.approx(stored.pnl)
    assert_table_matches(result.fills, stored.fills)
    if stored.forecasts is not None:
        assert_table_matches(result.forecasts.table, stored.forecasts.table)
    assert trials().height == len(EXPECTED["trials"])


def test_save_replaces_stored_run_with_same_schemas(project):
    result = rerun("runs/model")
    result.save("runs/model")

    assert find_differences(read_schemas(Path("runs/model")), EXPECTED["runs/model schemas"]) == []
    assert open_run("runs/model").summary == result.summary


def test_trials_lists_stored_records(project):
    assert find_differences(trials().sort("id").to_dicts(), EXPECTED["trials"]) == []
    assert compare(trials()["id"]).width == 1 + len(EXPECTED["trials"])


def test_run_corrects_for_stored_trials(project):
    result = run_new_trial()

    assert result.summary["n_trials"] == 6
    assert find_differences(describe_result(result), EXPECTED["new trial"]) == []


def test_run_counts_stored_holdout_access(project):
    summary = run(strategies.get("momentum"), load("bars.parquet", cohort="held_out")).summary
    notes = dict(zip(summary["note_codes"], summary["notes"], strict=True))

    # The count of accesses is public only in this note.
    assert re.findall(r"\d+", notes["held_out"]) == ["2"]


def test_load_reads_stored_archive_without_fetching_trades(server, tmp_path):
    with chdir(tmp_path):
        data = load("polymarket", start=LIVE_START)

    assert server.calls["/v2/trades"] == 0
    assert_table_matches(data.to_frame(), server.downloaded_data.to_frame())


@pytest.mark.parametrize("name", ACCOUNTS)
def test_step_continues_stored_account(server, project, name):
    stored = paper.status(name)
    assert find_differences(describe_result(stored), EXPECTED[name], name) == []

    write_feed(load("bars.parquet", holdout_share=0), NEXT_STEP_DAY)
    server.set_day(NEXT_STEP_DAY)
    result = paper.step(name)

    assert find_differences(describe_result(result), EXPECTED[f"{name} next step"], name) == []
    assert result.fills.height > stored.fills.height
    assert_table_matches(result.fills.head(stored.fills.height), stored.fills)
    assert find_differences(read_schemas(Path(name)), EXPECTED[f"{name} schemas"]) == []


def test_report_builds_stored_drafts_in_every_format(project):
    drafts = {name: Path(name).read_bytes() for name in ("report.md", "slides.md")}

    paths = report([*RUNS, *ACCOUNTS], "report", formats=["html", "pdf", "rmd", "slides", "pptx"])

    names = {"report.html", "report.pdf", "report.Rmd", "slides.pdf", "slides.pptx"}
    assert {path.name for path in paths if path.stat().st_size > 1000} == names
    assert set(list_exhibits(Path("report"))) >= set(EXPECTED["exhibits"])
    assert {name: Path(name).read_bytes() for name in drafts} == drafts


@pytest.mark.parametrize("name", ["runs/sweep", "paper/live"])
def test_report_builds_stored_drafts_for_other_subjects(project, name):
    report(name, "report", formats=["html", "pdf", "rmd", "slides", "pptx"])

    pnl = EXPECTED[name]["summary"]["pnl"]
    assert f"{abs(pnl):,.2f}" in Path("report/report.Rmd").read_text(encoding="utf-8")


def test_report_resolves_released_placeholders(project):
    summary = EXPECTED["runs/model"]["summary"]
    inline_placeholders = [
        *(name for name, value in summary.items() if type(value) in (int, float)),
        *NUMBER_PLACEHOLDERS,
        *TEXT_PLACEHOLDERS,
        'finding("equity")',
        'caption("equity")',
        'pnl(run="held_out")',
    ]
    block_placeholders = [
        *BLOCK_PLACEHOLDERS,
        *(f'equation("{name}")' for name in ("model", "target", "kelly", "r2_os")),
        *(f'exhibit("{name}")' for name in EXPECTED["documented exhibits"]),
        'exhibit("equity", run=2, title="Title", caption="Caption", width=0.5)',
    ]
    paragraphs = [
        "Formatted {{ n_fills:.3f }}",
        *(f"Inline{index} {{{{ {name} }}}}" for index, name in enumerate(inline_placeholders)),
        *(f"{{{{ {name} }}}}" for name in block_placeholders),
    ]
    Path("placeholders.md").write_text("\n\n".join(paragraphs), encoding="utf-8")

    # An unknown name raises, and a paragraph whose name does not apply is omitted.
    report([*RUNS, *ACCOUNTS], "report", formats=["rmd"], text="placeholders.md")

    text = Path("report/report.Rmd").read_text(encoding="utf-8")
    assert f"Formatted {summary['n_fills']}.000" in text.replace("\\", "")
    omitted = [
        name
        for index, name in enumerate(inline_placeholders)
        if not re.search(rf"Inline{index} \S", text)
    ]
    assert omitted == []
    assert "equity_2" in list_exhibits(Path("report"))
