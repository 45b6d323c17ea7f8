"""Cells found by counting bits, against the standard library's parser."""

import csv
import io
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from finesse_sde.extracts.cells import Cells
from finesse_sde.extracts.dialect import Dialect
from finesse_sde.extracts.lines import Lines

# Runs of empty cells fill whole words with separators, and long cells leave words with none.
CELL = st.sampled_from(["", "", "", "7", "9990000018\u00a0", "x" * 70, "a|b", "|" * 66])
ROW = st.lists(CELL, min_size=1, max_size=150)


def lines_of(text):
    return Lines.split(np.frombuffer(text.encode(), np.uint8), 1)


@given(st.lists(ROW, min_size=1, max_size=8), st.sampled_from(["\n", "\r\n"]), st.integers(0, 150))
def test_each_line_has_the_width_and_cell_that_were_written(rows, ending, position):
    text = io.StringIO()
    csv.writer(text, delimiter="|", lineterminator=ending).writerows(rows)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("finesse_sde.extracts.lines._PIECE_BYTES", 128)
        cells = Cells(lines_of(text.getvalue()), "|")
    assert cells.widths.tolist() == [len(row) for row in rows]
    for place in (0, position, len(rows[0]) - 1):
        assert cells.at(place).to_list() == ["".join(row[place : place + 1]) for row in rows]


@given(st.lists(st.text('a|"\r', max_size=7), min_size=1, max_size=3))
def test_lines_are_regular_exactly_when_each_is_a_row_of_whole_cells(texts):
    cell = '(?:"(?:[^"]|"")*"|[^"|]*)'
    expected = all(re.fullmatch(rf"{cell}(?:\|{cell})*\r?", text) for text in texts)
    dialect = Dialect(Path("f"), "|", 0, ["a", "b"])
    assert dialect.all_regular(lines_of("\n".join(texts) + "\n")) == expected
