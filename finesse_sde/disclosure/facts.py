"""What the checkers and the ledger need to know about a pack. None of it may leave."""

import json
from pathlib import Path
from typing import Any

from finesse_sde.core.files import sha256_file, write_json, write_text
from finesse_sde.disclosure.checkpoint import Checkpoint
from finesse_sde.disclosure.gate import REPORT, Export, Pack
from finesse_sde.disclosure.pack_format import CLAIMS, FACTS, FORMAT_VERSION, PEOPLE
from finesse_sde.results.tables import INDEX


def write_facts(pack: Pack, review: Path, folder: Path) -> None:
    released = [export for export in pack.exports if export.table is not None]
    files = [_table_facts(export) for export in released]
    tables = [file["file"] for file in files]
    files += [
        _facts(INDEX, "Index", "The tables' titles and footnotes. It holds no figure.", []),
        _facts(REPORT, "Report", "Drawn from the exported tables alone.", tables),
    ]
    facts = {
        "format_version": FORMAT_VERSION,
        "cohort": pack.sets.fingerprint,
        "rules": pack.rules.model_dump(),
        "files": [file | {"sha256": sha256_file(review / file["file"])} for file in files],
        "withheld": [
            {"name": export.info.name, "title": export.info.title, "reason": export.info.notes}
            for export in pack.exports
            if export.table is None
        ],
    }
    write_json(folder / FACTS, facts)
    write_text(folder / CLAIMS, json.dumps(pack.claims.to_json()))
    keys = sorted({key for file in files for key in file["sets"]})
    pack.sets.people(keys).write_parquet(folder / PEOPLE)


def _facts(file: str, title: str, description: str, sources: list[str]) -> dict[str, Any]:
    lists = ("rules_applied", "repairs", "flags", "curve_gaps", "sets")
    about = {"file": file, "kind": title, "title": title, "description": description}
    about |= {"result": "", "population": ""}
    return about | {"sources": sources, "audit": None} | {key: [] for key in lists}


def _table_facts(export: Export) -> dict[str, Any]:
    info, checkpoint = export.info, export.checkpoint
    repairs = [*checkpoint.repairs, *checkpoint.audit.repairs]
    return _facts(f"{info.name}.csv", info.title, info.description, []) | {
        "kind": info.kind,
        "result": checkpoint.sets.source,
        "population": info.population,
        "rules_applied": checkpoint.applied,
        "repairs": list(dict.fromkeys(repairs)),
        "flags": checkpoint.flags,
        "audit": _audit_facts(checkpoint),
        "curve_gaps": checkpoint.curve_gaps if info.name.endswith("_curves") else [],
        "sets": list(dict.fromkeys(checkpoint.sets.keys)),
    }


def _audit_facts(checkpoint: Checkpoint) -> dict[str, Any] | None:
    record = checkpoint.audit
    if not (record.findings or record.repairs):
        return None
    ranges = [
        {
            "quantity": finding.secret.name,
            "low": finding.values[0],
            "high": finding.values[-1],
            "candidates": len(finding.values),
        }
        for finding in record.findings
    ]
    return {
        "status": "repaired" if record.repairs else "passed",
        "checked": len(ranges),
        "required": checkpoint.rules.min_candidates,
        "ranges": ranges,
    }
