from pathlib import Path


def test_research_commands_work_after_source_change(run_cli, run_module):
    run_cli("init", "project")

    def run_command(command_line):
        return run_module("project", "oddsmith", *command_line.split())

    sweep_output = run_command(
        "sweep strategies/starter.py --vary target.horizon=3d,5d --vary run.stake=10..99 "
        "--random 3 --out a"
    )
    assert "allowing for 3 trials" in " ".join(sweep_output.split())
    indicator_file = Path("project/indicators/rebound.py")
    source = indicator_file.read_text(encoding="utf-8")
    indicator_file.write_text(source.replace("_min", "_max"), encoding="utf-8")
    run_command("run strategies/starter.py --out b")
    assert "run.stake" in run_command("compare a b")
    assert run_command("rerun a").startswith("The same numbers")
    assert "Trials: 4. Holdout accesses: 0." in run_command("runs")
