"""Convert `Findings` to and from the content of summary.json."""

from typing import Any

from oddsmith.models import Scores, WalkForward
from oddsmith.models.targets.base import TargetDescription
from oddsmith.results.findings import FLATTENED_RECORDS, Findings, ModelMetrics, Note, Verdict
from oddsmith.results.migrations import migrate_summary

FORMAT_VERSION = 3


def to_summary(findings: Findings) -> dict[str, Any]:
    """Return `findings` as plain data, with every record's fields at the top level."""
    summary = {
        "format_version": FORMAT_VERSION,
        "edge_found": findings.verdict.edge_found,
        "verdict": findings.verdict.text,
        "verdict_code": findings.verdict.code.value,
        "verdict_explanation": findings.verdict.explanation,
        "notes": [note.text for note in findings.notes],
        "note_codes": [note.code.value for note in findings.notes],
    }
    for name in FLATTENED_RECORDS:
        summary |= getattr(findings, name).model_dump(mode="json", exclude={"model"})
    summary |= findings.model_dump(mode="json", include={"intervals", "parts", "forward"})
    if (model := findings.trial.model) is not None:
        target = model.target
        summary |= {
            "target": target.settings["kind"],
            "label": target.settings,
            **model.scores.model_dump(),
            "target_description": target.model_dump(exclude={"settings"}),
            "sample_share": model.sample_share,
            "walk_forward": model.schedule.model_dump(),
        }
    if findings.sweep is not None:
        summary["sweep"] = findings.sweep.model_dump()
    return summary


def from_summary(summary: dict[str, Any]) -> Findings:
    """Return the `Findings` of a `summary` of any format version."""
    summary = migrate_summary(summary)
    model = None
    if "target" in summary:
        model = ModelMetrics(
            target=TargetDescription(**summary["target_description"], settings=summary["label"]),
            schedule=WalkForward(**summary["walk_forward"]),
            scores=Scores.model_validate(summary),
            sample_share=summary.get("sample_share", 1.0),
        )
    notes = zip(summary["note_codes"], summary["notes"], strict=True)
    nested = {
        "verdict": Verdict(
            code=summary["verdict_code"],
            text=summary["verdict"],
            explanation=summary["verdict_explanation"],
        ),
        "notes": [Note(code=code, text=text) for code, text in notes],
        **dict.fromkeys(FLATTENED_RECORDS, summary | {"model": model}),
    }
    return Findings.model_validate(summary | nested)
