from oddsmith import strategies


def test_indicators_lists_default_parameters(run_cli):
    assert 'rsi(window="14d")' in run_cli("indicators").stdout


def test_strategies_lists_all_names_with_settings(run_cli):
    stdout = run_cli("strategies").stdout
    assert all(f"{name}\n" in stdout for name in strategies.names())
    assert "model.alpha=auto" in stdout
    assert "stop_loss=0.05" in stdout
