from pathlib import Path


def test_explore_prints_descriptive_statistics(run_cli):
    stdout = run_cli("explore", "--data", "simulated").stdout
    assert "Descriptive statistics (simulated). The median" in stdout


def test_report_combines_two_runs_and_rejects_invalid_arguments(run_cli):
    data_options = "--data", "simulated", "--set", "data.holdout_share=0.3"
    run_cli("run", "always_no", *data_options, "--out", "a")
    run_cli("run", "always_no", *data_options, "--set", "data.cohort=held_out", "--out", "b")
    assert run_cli("report", "a", "b", "--format", "html", "--out", "report").exit_code == 0
    assert "The holdout split" in Path("report/report.html").read_text(encoding="utf-8")
    assert "did you mean 'slides'" in run_cli("report", "a", "--format", "slide").stderr
    assert run_cli("report", "absent").exit_code == 2
