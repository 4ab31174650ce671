"""The zip's README, which tells its reader how to install the code and repeat each run."""

import tomllib
from collections.abc import Collection, Mapping

import oddsmith
from oddsmith.reports.archive.wheel import WHEEL_NAME
from oddsmith.reports.template_loader import render_template
from oddsmith.results.run_record import RunRecord


def render_readme(
    title: str,
    runs: Mapping[str, RunRecord],
    packed_sources: Collection[str],
    code: Mapping[str, bytes],
    missing_inputs: list[str],
) -> str:
    """Return the README's Markdown.

    Args:
        title: The report's title.
        runs: Each run, by its directory in the zip.
        packed_sources: The paths of the saved source files that are in the zip.
        code: The files in code/.
        missing_inputs: The paths of the inputs that are missing from the zip.
    """
    settings = tomllib.loads(code.get("pyproject.toml", b"").decode("utf-8-sig"))
    return render_template(
        "zip_readme.md",
        title=title,
        wheel=WHEEL_NAME,
        runs={
            directory: (result.findings.trial, _explain_rerun_limit(result, packed_sources))
            for directory, result in runs.items()
        },
        missing_inputs=missing_inputs,
        has_code=bool(code),
        has_requirements="requirements.txt" in code,
        is_package="project" in settings,
    )


def _explain_rerun_limit(result: RunRecord, packed_sources: Collection[str]) -> str | None:
    """Return why `oddsmith rerun` cannot repeat this run, or None if it can."""
    findings = result.findings
    if missing_sources := [path for path in result.sources if path not in packed_sources]:
        return f"Some of its code is not in this zip: {', '.join(missing_sources)}."
    if findings.forward is not None:
        return "It is a paper account, which traded as time passed."
    if findings.trial.strategy["origin"] is None or findings.trial.data.location is None:
        files = f" Its code is in {', '.join(result.sources)}." if result.sources else ""
        return f"To repeat it, run the script or the notebook that made it.{files}"
    if (version := findings.provenance.versions["oddsmith"]) != oddsmith.__version__:
        return f"It was made by oddsmith {version}, which is needed to repeat it."
    return None
