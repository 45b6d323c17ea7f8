"""Keeps each benchmark's latest figures, from which the speed page is built."""

import json
import os
import platform
from pathlib import Path

RESULTS = Path(__file__).with_name("results")


def record(name, *, work, ours, peer=None, peer_seconds=None, target="", note=""):
    """Store one row: `ours` and `peer_seconds` are wall seconds measured in the same run."""
    row = {
        "work": work,
        "ours": round(ours, 3),
        "peer": peer,
        "peer_seconds": peer_seconds and round(peer_seconds, 3),
        "target": target,
        "note": note,
    }
    _store(name, row)


def record_sizes(name, *, work, small, large, note=""):
    """Store one command's or function's time on two inputs, each as its words and wall seconds."""
    sizes = [[words, round(seconds, 3)] for words, seconds in (small, large)]
    _store(f"sizes_{name}", {"work": work, "sizes": sizes, "note": note})


def _store(name, row):
    row["machine"] = (
        f"{os.cpu_count()} {platform.machine()} cores, {platform.system()}, "
        f"Python {platform.python_version()}"
    )
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"{name}.json").write_text(json.dumps(row, indent=2) + "\n", encoding="utf-8")
    print(name, row)
