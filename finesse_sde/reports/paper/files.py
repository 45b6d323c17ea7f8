"""Writes every file of the paper pack."""

import codecs
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import polars as pl

from finesse_sde.core.spreadsheet import write_csv
from finesse_sde.reports.document import Block, Figure, Section, Table, exhibit_labels, outline
from finesse_sde.reports.page import render_html
from finesse_sde.reports.paper.figure_files import Picture, picture
from finesse_sde.reports.paper.manuscript import Paper
from finesse_sde.reports.paper.origin import Origin
from finesse_sde.reports.paper.word import render_word

PAGE = "paper.html"
ENTRIES = (
    PAGE,
    "manuscript.docx",
    "supplement.docx",
    "model-card.docx",
    "tripod-ai-checklist.docx",
    "tripod-ai-checklist.csv",
    "legends.csv",
    "tables",
    "figures",
)
"""Everything that a pack may have at its top level."""


def write_pack(paper: Paper, origin: Origin, folder: Path) -> None:
    whole, stamp = paper.whole, origin.stamp
    (folder / PAGE).write_bytes(render_html(whole).encode())
    pictures = _write_exhibits(whole.blocks, stamp, folder)
    if paper.checklist:
        _write_table(paper.checklist, stamp, folder / "tripod-ai-checklist.csv")
    (folder / "manuscript.docx").write_bytes(render_word(paper.manuscript, pictures))
    for name, part in paper.companions.items():
        alone = replace(
            whole, title=part.title, subtitle=whole.title, blocks=[*origin.stamps, *_lifted(part)]
        )
        (folder / f"{name}.docx").write_bytes(render_word(alone, pictures))


def _write_exhibits(blocks: Sequence[Block], stamp: str, folder: Path) -> dict[int, Picture]:
    """Each numbered table and figure, and their legends. Returns the figures, by identity."""
    labels, legends, drawn = exhibit_labels(blocks), [], {}
    with ThreadPoolExecutor(1) as pool:
        for block in outline(blocks):
            if not isinstance(block, Table | Figure) or id(block) not in labels:
                continue
            label = labels[id(block)]
            kind, number = label.lower().split()
            stem = folder / f"{kind}s" / f"{kind}-{number.upper()}"
            stem.parent.mkdir(exist_ok=True)
            legends.append([label, block.caption, " ".join(block.footnotes)])
            if isinstance(block, Table):
                _write_table(block, stamp, stem.with_suffix(".csv"))
            else:
                drawn[id(block)] = stem, picture(block, stamp, number.isdigit(), pool)
    for stem, pending in drawn.values():
        for extension, content in pending.result().files.items():
            stem.with_suffix(f".{extension}").write_bytes(content)
    _write_table(Table("", ["Item", "Caption", "Notes"], legends), stamp, folder / "legends.csv")
    return {key: pending.result() for key, (_, pending) in drawn.items()}


def _lifted(part: Section) -> list[Block]:
    """A part's blocks, for a file of their own in which they keep their numbers."""
    return [
        replace(block, series=part.series) if isinstance(block, Section) else block
        for block in part.blocks
    ]


def _write_table(table: Table, stamp: str, path: Path) -> None:
    """As printed, under one row of headings. Any stamp is the last row."""
    headings = _headings(table)
    rows = [row.cells for row in table.styled_rows] + [[stamp]] * bool(stamp)
    padded = [
        [*(cell or None for cell in row), *[None] * (len(headings) - len(row))] for row in rows
    ]
    write_csv(pl.DataFrame(padded, dict.fromkeys(headings, pl.String), orient="row"), path)
    # Without this mark, Excel garbles the dashes of every interval.
    path.write_bytes(codecs.BOM_UTF8 + path.read_bytes())


def _headings(table: Table) -> Sequence[str]:
    above = [title for title, width in table.spanners for _ in range(width)]
    seen: Counter[str] = Counter()
    headings = []
    for spanner, title in zip(above or [""] * len(table.columns), table.columns, strict=True):
        text = ": ".join(filter(None, [spanner, title])).replace("-\n", "-").replace("\n", " ")
        seen[text] += 1
        headings.append(text + f" ({seen[text]})" * (seen[text] > 1))
    return headings
