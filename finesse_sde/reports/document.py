"""The blocks that a page is made of. All text is plain text, whatever format renders it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import matplotlib.figure

Tone = Literal["note", "good", "warning", "danger"]


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Code:
    """Commands or file contents, shown as typed."""

    text: str


@dataclass(frozen=True)
class Notice:
    title: str
    text: str = ""
    tone: Tone = "note"


@dataclass(frozen=True)
class KeyFigure:
    value: str
    label: str
    detail: str = ""


@dataclass(frozen=True)
class KeyFigures:
    figures: Sequence[KeyFigure]


@dataclass(frozen=True)
class Row:
    """A table row with a style. A heading may have fewer cells than the table has columns."""

    cells: Sequence[str]
    style: Literal["plain", "heading", "indented", "strong"] | Tone = "plain"


@dataclass(frozen=True)
class Table:
    caption: str
    columns: Sequence[str]
    rows: Sequence[Row | Sequence[str]]
    footnotes: Sequence[str] = ()
    text_columns: int = 1
    """How many columns, from the left, hold words. The rest hold numbers."""
    spanners: Sequence[tuple[str, int]] = ()
    """A header row above `columns`: each title, and how many columns it covers."""

    @property
    def styled_rows(self) -> list[Row]:
        return [row if isinstance(row, Row) else Row(row) for row in self.rows]


@dataclass(frozen=True)
class Figure:
    caption: str
    chart: matplotlib.figure.Figure
    footnotes: Sequence[str] = ()
    description: str = ""
    """What a screen reader says in place of the picture, if the caption is not enough."""
    is_shared: bool = False
    """Whether many pages show this very chart, unchanged, so that it is worth drawing once."""


@dataclass(frozen=True)
class Embedded:
    """Another page, shown in a frame where it can run nothing."""

    title: str
    html: str


@dataclass(frozen=True)
class Details:
    """Supporting blocks, folded away on screen. Their tables and figures take no number."""

    summary: str
    blocks: Sequence[Block]
    unfolded: bool = False


@dataclass(frozen=True)
class Section:
    """Sections nest, and the first two levels make the contents list."""

    title: str
    blocks: Sequence[Block]
    series: str = ""
    """Numbers a top-level section's tables and figures apart: "S" gives Table S1."""


Block = (
    Paragraph | Bullets | Code | Notice | KeyFigures | Table | Figure | Embedded | Details | Section
)


@dataclass(frozen=True)
class Document:
    title: str
    blocks: Sequence[Block]
    subtitle: str = ""
    marking: Notice | None = None
    """Who may see the page. It stays in view on screen and heads every printed sheet."""
    numbered: bool = True
    """Whether tables and figures are numbered."""
    compact: bool = False
    """Whether it is printed tightly, to keep to one sheet."""


def outline(blocks: Sequence[Block]) -> Iterator[Block]:
    """Every block in reading order, leaving out those folded inside `Details`."""
    for block in blocks:
        yield block
        if isinstance(block, Section):
            yield from outline(block.blocks)


def exhibit_labels(blocks: Sequence[Block]) -> dict[int, str]:
    """Such as "Table 1", for each captioned table and figure, keyed by the block's identity."""
    labels: dict[int, str] = {}
    used: Counter[str] = Counter()
    for part in blocks:
        series = part.series if isinstance(part, Section) else ""
        for block in outline([part]):
            if isinstance(block, Table | Figure) and block.caption:
                stem = f"{type(block).__name__} {series}"
                used[stem] += 1
                labels[id(block)] = f"{stem}{used[stem]}"
    return labels
