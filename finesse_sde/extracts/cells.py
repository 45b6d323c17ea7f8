"""Finds one cell of every line, without parsing the others.

A CSV parser visits each of a national extract's billion cells. Here a separator is one bit, so a
line's separators are counted 64 bytes at a time, and only the wanted one is looked for.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from finesse_sde.extracts.lines import QUOTE, RETURN, Lines, bits_of, text_between

_HALVINGS = np.array([32, 16, 8, 4, 2, 1], np.uint8)


class Cells:
    """Of regular lines: those in which each quoted cell closes."""

    def __init__(self, lines: Lines, separator: str) -> None:
        self._lines = lines
        self._words = bits_of(ord(separator), lines.data)
        if lines.has_quotes:
            self._words &= ~_inside(lines.quote_bits)
        self._totals = np.cumsum(np.bitwise_count(self._words), dtype=np.int64)
        self._before = self._count_before(lines.offsets)
        self.widths = np.diff(self._before) + 1

    def at(self, position: int) -> pl.Series:
        """Each line's cell at a position, without its quotes. It is empty if the line is short."""
        data, offsets, earlier = self._lines.data, self._lines.offsets, self._before[:-1]
        line_ends = offsets[1:] - 1
        line_ends -= data[line_ends - 1] == RETURN
        bounds = np.zeros(2 * len(earlier) + 1, np.int64)
        starts = self._place_of(earlier + position - 1) + 1 if position else offsets[:-1]
        bounds[1::2] = np.minimum(starts, line_ends)
        bounds[2::2] = np.minimum(self._place_of(earlier + position), line_ends)
        cells = pl.Series(text_between(bounds, data).take(np.arange(1, len(bounds), 2)))
        is_quoted = self._lines.has_quotes and (data.take(bounds[1::2]) == QUOTE).any()
        return cells.str.strip_chars('"') if is_quoted else cells

    def _count_before(self, places: np.ndarray) -> np.ndarray:
        word = places >> 6
        from_there = self._words[word] >> (places & 63).astype(np.uint64)
        return self._totals[word] - np.bitwise_count(from_there)

    def _place_of(self, counts: np.ndarray) -> np.ndarray:
        """Where the separator is that has so many before it: past the data's end, if none has."""
        word = self._totals[:-1].searchsorted(counts, "right")
        bits = self._words[word]
        to_pass = np.minimum(counts - self._totals[word] + np.bitwise_count(bits), 64).astype(
            np.uint8
        )
        place = np.zeros_like(to_pass)
        for half in _HALVINGS:
            below = bits << (64 - half - place).astype(np.uint64)
            place += half * (np.bitwise_count(below) <= to_pass)
        return word * 64 + place


def _inside(quotes: np.ndarray) -> np.ndarray:
    """The bits that follow an odd number of quotation marks."""
    inside: NDArray[np.uint64] = quotes.copy()
    for shift in _HALVINGS:
        inside ^= inside << shift
    odd_word = inside >> np.uint64(63)
    opened_earlier = np.bitwise_xor.accumulate(odd_word) ^ odd_word
    inside ^= -opened_earlier
    return inside
