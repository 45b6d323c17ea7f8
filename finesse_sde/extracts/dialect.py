"""How one delimited file separates and quotes its cells."""

import csv
import io
import itertools
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn, Self

import numpy as np
import polars as pl

from finesse_sde.extracts.header import find_header
from finesse_sde.extracts.lines import NEWLINE, QUOTE, RETURN, Lines, places_of
from finesse_sde.extracts.source import HEADER_SEARCH_ROWS, LINE, matches, refuse

SEPARATORS = ",|;\t"

_CERTAIN_HEADER = 10
_QUOTED = r'"(?:[^"]|"")*"'


@dataclass(frozen=True)
class Dialect:
    path: Path
    separator: str
    header_line: int
    header: list[str]

    @classmethod
    def find(cls, path: Path, lines: pl.DataFrame, known: Collection[str]) -> Self:
        """Return the separator and header that give the most `known` heading keys."""
        head = lines.head(2 * HEADER_SEARCH_ROWS)
        texts = [text.replace("\r", "") for text in head["text"]]
        candidates = []
        for separator in SEPARATORS:
            rows, line_indices = _parse_head(texts, separator, known)
            header = find_header(rows, known)
            header_line = head[LINE][line_indices[header.row_index]]
            candidates.append((header.score, cls(path, separator, header_line, header.headings)))
            if header.score[0] >= _CERTAIN_HEADER:
                break
        return max(candidates, key=lambda candidate: candidate[0])[1]

    @property
    def _escaped(self) -> str:
        return re.escape(self.separator)

    @property
    def _cell(self) -> str:
        return f'(?:{_QUOTED}|[^"{self._escaped}]*)'

    def cell_pattern(self, position: int) -> str:
        """Captures one cell of a regular line, for an engine that has only regular expressions."""
        cell = self._cell
        return rf"^(?:{cell}{self._escaped}){{{position}}}({cell})(?:{self._escaped}|\s*$)"

    @property
    def blank_pattern(self) -> str:
        return rf'^[\s"\x1a{self._escaped}]*$'

    def is_filler(self, lines: Lines, widths: np.ndarray) -> np.ndarray:
        """Whether each line is a blank row, or prose like "(3 rows affected)"."""
        alone = (widths == 1) & (len(self.header) > 1)
        if not alone.any() and lines.data[lines.offsets[:-1]].tobytes().isalnum():
            return alone
        texts = lines.frame["text"]
        is_filler = texts.str.contains(self.blank_pattern).to_numpy(writable=True)
        is_filler[alone] |= texts.filter(alone).str.contains(r"^\s*#|[A-Za-z]:? ").to_numpy()
        return is_filler

    def all_regular(self, lines: Lines) -> bool:
        """Whether every quotation mark opens or closes a cell within one line, or is doubled."""
        if not lines.has_quotes:
            return True
        data, quotes = lines.data, places_of(lines.quote_bits)
        if (quotes.searchsorted(lines.offsets) % 2).any():
            return False
        is_edge = np.isin(np.arange(256), [ord(self.separator), NEWLINE, QUOTE])
        before, after = quotes[::2] - 1, quotes[1::2] + 1
        ends_line = (data[after] == RETURN) & (data.take(after + 1, mode="clip") == NEWLINE)
        return bool(is_edge[data[before]].all() and (is_edge[data[after]] | ends_line).all())

    def empty_cells_at_end(self, text: pl.Expr) -> pl.Expr:
        ending = text.str.extract(rf"((?:{self._escaped} *)*)\s*$")
        return ending.str.count_matches(self._escaped)

    def make_regular(self, lines: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Rewrite rows with stray quotes or line breaks in a cell. The rest is unfinished."""
        texts, end, cell = lines["text"], lines.height, self._cell
        is_regular = texts.str.contains(rf"^{cell}(?:{self._escaped}{cell})*\r?\n$")
        rewritten: dict[int, str | None] = {}
        for start in (~is_regular).arg_true():
            if start in rewritten:
                continue
            following = itertools.chain((texts[n] for n in range(start, lines.height)), [""])
            reader = csv.reader(following, delimiter=self.separator, skipinitialspace=True)
            try:
                cells = next(reader)
            except csv.Error:
                self.refuse_quote(lines[LINE][start])
            if start + reader.line_num > lines.height:
                end = start
                break
            if any(self._holds_rows(cell) for cell in cells):
                self.refuse_quote(lines[LINE][start])
            rewritten |= dict.fromkeys(range(start, start + reader.line_num))
            rewritten[start] = self._join(cells)
        if rewritten:
            texts = texts.clone().scatter(list(rewritten), list(rewritten.values()))
        return lines.with_columns(texts).head(end).drop_nulls(), lines.slice(end)

    def refuse_quote(self, line: int) -> NoReturn:
        problem = "A quotation mark opens a cell and does not close within the row."
        refuse(self.path, problem, "Remove it, or if the file was cut short, copy it again.", line)

    def _holds_rows(self, cell: str) -> bool:
        """Whether an opening quote that was never meant as one has swallowed other rows."""
        return "\n" in cell and cell.count(self.separator) >= len(self.header) - 1

    def _join(self, cells: list[str]) -> str:
        line = io.StringIO()
        writer = csv.writer(line, delimiter=self.separator, lineterminator="\n")
        writer.writerow(re.sub(r"\r?\n|\r", " ", cell) for cell in cells)
        return line.getvalue()


def _parse_head(
    texts: Sequence[str], separator: str, known: Collection[str]
) -> tuple[list[list[str]], list[int]]:
    """Return the rows that may be the header, and the index of each one's last line."""
    rows: list[list[str]] = []
    line_indices = []
    start = 0
    while start < min(len(texts), HEADER_SEARCH_ROWS):
        # A heading may have a line break inside quotes, but a title's quote may never close.
        reader = csv.reader(texts[start:], delimiter=separator, skipinitialspace=True, strict=True)
        try:
            row = next(reader)
            start += reader.line_num
        except csv.Error:
            line = texts[start].rstrip("\n")
            row = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            start += 1
        rows.append([" ".join(cell.split("\n")) for cell in row])
        line_indices.append(start - 1)
        if len(rows) > 1 and matches(rows[-2], known) >= _CERTAIN_HEADER:
            break
    return rows, line_indices
