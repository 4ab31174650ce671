"""Upgrade saved runs and trial records of earlier format versions.

This is the only module that parses stored sentences, since those versions lack the typed fields.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import fields
from enum import StrEnum
from typing import Any

import numpy as np
import polars as pl

from oddsmith._core.durations import spell_out_durations
from oddsmith.engine.ledger import Ledger
from oddsmith.models import Target, WalkForward
from oddsmith.results import method
from oddsmith.results.bets import create_inputs_table, group_fills_into_bets
from oddsmith.results.findings import NoteCode, VerdictCode

TABLES_ADDED_IN_VERSION_2 = ("bet_inputs", "categories", "calibration")
_VERSION_1_VERDICTS = {
    "Edge found": VerdictCode.EDGE_FOUND,
    "No edge proven": VerdictCode.UNPROVEN,
    "No edge found": VerdictCode.NO_EDGE,
}
_VERSION_1_NOTES = {
    "The data is simulated": NoteCode.SIMULATED,
    "Selection bias": NoteCode.SELECTION_BIAS,
    "This is the held-out": NoteCode.HELD_OUT,
    "(Few|No) trades": NoteCode.FEW_TRADES,
    r"[\d,]+ of [\d,]+ orders": NoteCode.ORDERS_SHORT,
    "Positions still open": NoteCode.OPEN_POSITIONS,
    "Left out": NoteCode.FEATURES_LEFT_OUT,
    "Mostly missing": NoteCode.FEATURES_IMPUTED,
    r"\d+ of \d+ refits": NoteCode.REFITS_SKIPPED,
    "Direction": NoteCode.TARGET,
    "A trial failed": NoteCode.TRIAL_FAILED,
}


def migrate_summary(summary: dict[str, Any]) -> dict[str, Any]:
    """Return the content of a summary.json of any version in the current format."""
    for migrate in (_migrate_version_1, _migrate_version_2)[summary["format_version"] - 1 :]:
        summary = migrate(summary)
    return summary


def migrate_trial_record(record: dict[str, Any]) -> dict[str, Any]:
    """Return the content of a trial record of any version in the current format."""
    if record["format_version"] > 1:
        return record
    return record | {"data": _migrate_data_description(record["data"])}


def migrate_version_1_tables(tables: dict[str, pl.DataFrame]) -> dict[str, pl.DataFrame]:
    """Add the reason for each sale, each bet's decision time, and the tables of version 2."""
    tables = tables | {name: pl.DataFrame() for name in TABLES_ADDED_IN_VERSION_2}
    tables["indicators"] = tables["indicators"].with_columns(
        title="name", latex=pl.lit(""), used=True
    )
    reason = pl.when(pl.col("shares") < 0).then(pl.lit("not recorded"))
    tables["fills"] = tables["fills"].with_columns(reason=reason)
    bets = group_fills_into_bets(
        Ledger(**{field.name: tables[field.name] for field in fields(Ledger)})
    )
    tables["bets"] = tables["bets"].hstack(bets.select("decided_at", "left_by"))
    return tables | {"bet_inputs": create_inputs_table([], np.empty((0, 0)), np.empty((0, 0)))}


def _migrate_version_1(summary: dict[str, Any]) -> dict[str, Any]:
    """Add the codes of the verdict and the notes, and the descriptions of the method."""
    strategy = summary["strategy"]
    added: dict[str, Any] = {
        "verdict_code": _match_code(summary["verdict"], _VERSION_1_VERDICTS),
        "note_codes": [_match_code(note, _VERSION_1_NOTES) for note in summary["notes"]],
        "data": _migrate_data_description(summary["data"]),
        "independent_trials": summary["n_trials"],
        "challenges": [],
    }
    means = "Python callbacks" if "forecaster" in strategy else "a rule"
    sentences = [method.describe_positions(means)]
    if "target" in summary:
        model = strategy.get("forecaster") or strategy
        target = Target.from_kind(summary["label"]).describe()
        schedule = WalkForward(**model["walk_forward"])
        if model is strategy:
            sentences = method.describe_bets(
                model["min_price"], model["max_price"], model["sizing"]["kind"], target
            )
        sentences = [*method.describe_model(model["model"]["kind"], target, schedule), *sentences]
        added["target_description"] = target.model_dump(exclude={"settings"})
        added["walk_forward"] = schedule.model_dump()
    return summary | added | {"method": sentences}


def _match_code(text: str, codes: Mapping[str, StrEnum]) -> StrEnum:
    matches = [code for pattern, code in codes.items() if re.match(pattern, text)]
    return matches[0]


def _migrate_data_description(description: dict[str, Any]) -> dict[str, Any]:
    """Split `selection` from `gated`. Version 1 also took a user's data for complete."""
    selections = {"corrected": "by_volume", "none": "complete", "uncorrected": "unknown"}
    selection = description["selection"]
    is_known = (
        selection != "none"
        or description["simulated"]
        or "polymarket-users" in description["source"]
    )
    return description | {
        "selection": selections[selection] if is_known else "unknown",
        "gated": selection == "corrected",
    }


def _migrate_version_2(summary: dict[str, Any]) -> dict[str, Any]:
    """Add the fields that reports of that version derived from sentences and p-values."""
    explanation = summary["verdict"].partition(": ")[2]
    method_text = spell_out_durations(" ".join(summary["method"]))
    added = {
        "verdict_explanation": re.sub(r" To settle it, .*?\.(?= It also fails|$)", "", explanation),
        "method": re.split(r"(?<=\.) (?=[A-Z])", method_text),
        "challenges": [
            challenge | {"next_step": _extract_next_step(challenge["remedy"])}
            for challenge in summary["challenges"]
        ],
        "effective_trials": _infer_effective_trials(summary),
    }
    if target := summary.get("target_description"):
        added["target_description"] = target | {"subject": spell_out_durations(target["subject"])}
    return summary | added


def _extract_next_step(remedy: str) -> str:
    step = re.split(r"; or, |; if |, and leave | until `", remedy)[0]
    return f"{step[0].upper()}{step[1:]}."


def _infer_effective_trials(summary: dict[str, Any]) -> float:
    """Invert Šidák's correction, where both p-values are precise enough for that."""
    raw_p_value = summary["pnl_p"]
    corrected_p_value = summary["pnl_p_corrected"]
    if summary.get("forward") or not raw_p_value or corrected_p_value >= 1:
        return summary["independent_trials"]
    return max(math.log1p(-corrected_p_value) / math.log1p(-raw_p_value), 1)
