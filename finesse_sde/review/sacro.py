"""Writes a copy of the pack as the folder that SACRO Viewer opens.

The viewer can export its `results.json`, so that holds nothing that is for checkers only.
"""

from typing import Any

from finesse_sde import __version__
from finesse_sde.review.case import Case
from finesse_sde.review.pack import PackFile
from finesse_sde.review.storage import json_bytes

_ACRO_FORMAT = "1.0.2"
"""The viewer reads this as the version of ACRO, not as ours."""


def build_viewer_files(case: Case) -> dict[str, bytes]:
    """Return the content of each file in the viewer's directory, by relative path."""
    files = case.pack.files.values()
    made = case.entries_of("run")[-1]["time"]
    results = {
        "version": _ACRO_FORMAT,
        "tool": {"@type": "SoftwareApplication", "name": "finesse-sde", "version": __version__},
        "results": {file.name: _result(file, made) for file in files},
    }
    contents = {file.name: file.content for file in files}
    contents |= {f"checksums/{file.name}.txt": file.sha256.encode() for file in files}
    contents |= {"results.json": json_bytes(results), "config.json": json_bytes(case.pack.rules)}
    return contents


def _result(file: PackFile, made: str) -> dict[str, Any]:
    facts = file.facts
    return {
        "uid": file.name,
        # The same for every file, since any other status would tell of a hold or a small count.
        "status": "review",
        "type": "table" if file.is_table else "custom",
        "properties": {"method": facts["kind"]},
        "files": [{"name": file.name, "sdc": {}}],
        "outcome": {},
        "command": "finesse run",
        "summary": "review; see the finesse review page for the audit and any hold",
        "timestamp": made,
        "comments": [
            text for key in ("title", "description", "population") if (text := facts[key])
        ],
        "exception": None,
    }
