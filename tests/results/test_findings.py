import pytest

from oddsmith import strategies
from oddsmith.backtest import run

# These keys describe the file, the verdict or the target, and `Findings` has records for them.
NON_METRIC_KEYS = {
    *("format_version", "verdict", "verdict_code", "verdict_explanation", "notes", "note_codes"),
    *("target", "label", "target_description", "walk_forward"),
}


@pytest.mark.parametrize(("name", "required_metric"), [("momentum", "sortino"), ("ridge", "r2_os")])
def test_findings_has_attribute_for_each_summary_metric(null_data, name, required_metric):
    result = run(strategies.get(name), null_data)
    metrics = {key: value for key, value in result.summary.items() if key not in NON_METRIC_KEYS}
    assert {"pnl", required_metric} <= metrics.keys()
    assert [key for key in metrics if not hasattr(result.findings, key)] == []
    scalars = {key: value for key, value in metrics.items() if not isinstance(value, dict | list)}
    assert {key: getattr(result.findings, key) for key in scalars} == scalars
    with pytest.raises(AttributeError, match="sharp"):
        _ = result.findings.sharp
