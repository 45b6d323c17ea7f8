"""Writes the speed page from the recorded figures. `--measure` runs every benchmark first."""

import json
import statistics
import subprocess
import sys
from pathlib import Path

from benchmarks.record import RESULTS

FOLDER = Path(__file__).parent
INTRODUCTION = """\
# Speed

`make bench` measures these and writes this page. Each peer runs beside us in the same script under
`benchmarks/`, which says how to install it. The ratio is the peer's wall time over ours, so above 1
we are faster. All data are synthetic. Absolute times drift, so compare within a row.

| Work | Ours | Peer | Its time | Ratio | Aim | Notes |
|---|---|---|---|---|---|---|
"""
SIZES = """
## Each command and function at two sizes

Commands are timed from the shell, start-up included.

| Work | Small input | Time | Large input | Time | Notes |
|---|---|---|---|---|---|
"""


def table_row(row):
    theirs = row["peer_seconds"]
    peer = (
        [row["peer"], f"{theirs:.3g} s", f"**{float(format(theirs / row['ours'], '.2g')):g}x**"]
        if theirs
        else [""] * 3
    )
    cells = [row["work"], f"{row['ours']:.3g} s", *peer, row["target"], row["note"]]
    return f"| {' | '.join(cells)} |\n"


def sizes_row(row):
    timings = [cell for words, seconds in row["sizes"] for cell in (words, f"{seconds:.3g} s")]
    return f"| {' | '.join([row['work'], *timings, row['note']])} |\n"


def measure():
    scripts = [path for path in sorted(FOLDER.glob("*.py")) if path.stem != "page"]
    for script in (path for path in scripts if b"__main__" in path.read_bytes()):
        if subprocess.run([sys.executable, "-m", f"benchmarks.{script.stem}"]).returncode:
            print(f"{script.name} failed, so its rows keep their earlier figures.")


if __name__ == "__main__":
    if "--measure" in sys.argv:
        measure()
    rows = [json.loads(path.read_bytes()) for path in sorted(RESULTS.glob("*.json"))]
    machine = statistics.mode(row["machine"] for row in rows)
    for row in rows:
        if row["machine"] != machine:
            row["note"] += f" Measured on: {row['machine']}."
    ratios = "".join(table_row(row) for row in rows if "sizes" not in row)
    sizes = "".join(sizes_row(row) for row in rows if "sizes" in row)
    page = f"{INTRODUCTION}{ratios}{SIZES}{sizes}\nMeasured on: {machine}, unless a row says not.\n"
    (FOLDER.parent / "docs/reference/speed.md").write_text(page, encoding="utf-8")
