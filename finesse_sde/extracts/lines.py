"""The numbered lines of a text file, plain, gzipped or zipped, a block at a time."""

import gzip
import itertools
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from io import BufferedIOBase
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
import pyarrow as pa

from finesse_sde.extracts.archives import open_binary
from finesse_sde.extracts.source import LINE, refuse

MAX_LINE_BYTES = 100_000
BLOCK_BYTES = 16 * 2**20
COPY_AGAIN = "Copy or request the file again."

NEWLINE, RETURN, QUOTE = b'\n\r"'

# A search of this much stays in the processor's cache. It is a whole number of 64-bit words.
_PIECE_BYTES = 2**20


@dataclass(frozen=True)
class Lines:
    """Lines that lie end to end in memory, so that NumPy and Polars can search them in place."""

    numbers: np.ndarray
    data: np.ndarray
    offsets: np.ndarray
    """Where each line starts in `data`, and where the last one ends. Each keeps its line end."""

    @classmethod
    def split(cls, data: np.ndarray, first_number: int) -> Self:
        offsets = np.append(0, places_of(bits_of(NEWLINE, data)) + 1)
        return cls(np.arange(first_number, first_number + len(offsets) - 1), data, offsets)

    @classmethod
    def of(cls, frame: pl.DataFrame) -> Self:
        """From `LINE` and `text`."""
        return cls._of_arrow(frame[LINE].to_numpy(), frame["text"].rechunk().to_arrow())

    @classmethod
    def joined(cls, parts: Sequence[Lines]) -> Self:
        texts = pa.concat_arrays([text_between(part.offsets, part.data) for part in parts])
        return cls._of_arrow(np.concatenate([part.numbers for part in parts]), texts)

    @classmethod
    def _of_arrow(cls, numbers: np.ndarray, texts: pa.LargeStringArray) -> Self:
        _, offsets, data = texts.buffers()
        bounds = np.frombuffer(offsets, np.int64, len(texts) + 1)
        return cls(numbers, np.frombuffer(data, np.uint8, bounds[-1]), bounds)

    def __len__(self) -> int:
        return len(self.numbers)

    @cached_property
    def frame(self) -> pl.DataFrame:
        texts = pl.Series(text_between(self.offsets, self.data))
        return pl.DataFrame({LINE: self.numbers, "text": texts})

    @cached_property
    def has_quotes(self) -> bool:
        return any((piece == QUOTE).any() for piece in _pieces(self.data))

    @cached_property
    def quote_bits(self) -> np.ndarray:
        return bits_of(QUOTE, self.data)

    def after(self, number: int) -> Lines:
        """Those with a higher number, with no copy."""
        skipped = self.numbers.searchsorted(number, "right")
        start = self.offsets[skipped]
        return Lines(self.numbers[skipped:], self.data[start:], self.offsets[skipped:] - start)

    def filter(self, keep: np.ndarray) -> Lines:
        """A copy of some lines, which lets the rest be freed."""
        if keep.all():
            return self
        texts = text_between(self.offsets, self.data).take(np.flatnonzero(keep))
        return self._of_arrow(self.numbers[keep], texts)


def bits_of(byte: int, data: np.ndarray) -> np.ndarray:
    """A bit for each place that holds the byte, 64 to a word, with an empty word after the last."""
    packed = [np.packbits(piece == byte, bitorder="little") for piece in _pieces(data)]
    padding = np.zeros(8 + -sum(map(len, packed)) % 8, np.uint8)
    return np.concatenate([*packed, padding]).view("<u8")


def places_of(bits: np.ndarray) -> np.ndarray:
    """Where the bits of a rare byte are. Passing over empty ones first is quicker."""
    eights = bits.view(np.uint8)
    hit = np.flatnonzero(eights != 0)
    within = np.flatnonzero(np.unpackbits(eights.take(hit), bitorder="little").view(bool))
    return hit.take(within >> 3) * 8 + (within & 7)


def _pieces(data: np.ndarray) -> Iterator[np.ndarray]:
    return (data[start : start + _PIECE_BYTES] for start in range(0, len(data), _PIECE_BYTES))


def text_between(offsets: np.ndarray, data: np.ndarray) -> pa.LargeStringArray:
    """The text from each offset to the next, with no copy."""
    buffers = pa.py_buffer(offsets), pa.py_buffer(data)
    return pa.LargeStringArray.from_buffers(len(offsets) - 1, *buffers)


def read_blocks(path: Path, gzipped: bool, size: int | None = None) -> Iterator[Lines]:
    next_line = 1
    try:
        returns_only = ends_lines_with_returns(path, gzipped)
        with _open(path, gzipped) as file:
            for data in _whole_lines(file, size or BLOCK_BYTES, returns_only):
                lines = Lines.split(data, next_line)
                refuse_long_lines(path, lines)
                next_line += len(lines)
                yield lines
    except EOFError, gzip.BadGzipFile, zlib.error:
        refuse(path, "The gzip file is damaged or was cut short.", COPY_AGAIN)


def refuse_long_lines(path: Path, lines: Lines) -> None:
    for number in lines.numbers[np.diff(lines.offsets) > MAX_LINE_BYTES][:1]:
        problem = f"The line is longer than {MAX_LINE_BYTES:,} bytes."
        refuse(path, problem, "Check that this is a table, with a row on each line.", number)


def ends_lines_with_returns(path: Path, gzipped: bool) -> bool:
    """As Excel's "Macintosh" CSV does. In any other file, only a line feed ends a line."""
    with _open(path, gzipped) as file:
        head = file.read(MAX_LINE_BYTES)
    return head.count(b"\r") > 2 * head.count(b"\n")


@contextmanager
def _open(path: Path, gzipped: bool) -> Iterator[BufferedIOBase]:
    with open_binary(path) as file:
        yield gzip.GzipFile(fileobj=file, mode="rb") if gzipped else file


def _whole_lines(file: BufferedIOBase, size: int, returns_only: bool) -> Iterator[np.ndarray]:
    file.seek(3 if file.read(3) == b"\xef\xbb\xbf" else 0)
    while True:
        # Arrow hands back memory that it has used before, where the system would clear new pages.
        block = np.frombuffer(pa.allocate_buffer(size + MAX_LINE_BYTES + 2), np.uint8)
        filled = file.readinto(block[:size].data)
        if not filled:
            return
        if returns_only:
            singly = itertools.islice(iter(lambda: file.read(1), b""), MAX_LINE_BYTES + 1)
            rest = b"".join(itertools.takewhile(b"\r".__ne__, singly))
        else:
            rest = file.readline(MAX_LINE_BYTES + 1).removesuffix(b"\n")
        # The file's last line may have no end. An empty line after it does no harm.
        rest += b"\n"
        data = block[: filled + len(rest)]
        data[filled:] = np.frombuffer(rest, np.uint8)
        if returns_only:
            data[data == RETURN] = NEWLINE
        if data.max() > 127:
            data = np.frombuffer(str(data.data, errors="replace").encode(), np.uint8)
        yield data
