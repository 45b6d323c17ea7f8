"""The house style for figures, and figures as SVG that is the same bytes on every run."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from textwrap import fill
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import FuncFormatter

WIDTH = 7.2
"""Inches: a journal's full text width."""
CHARACTER = 0.066
"""Inches for a typical character, so that margins need no slow measuring of text."""
INK, MUTED, RULE, WASH = "#1b2733", "#52606d", "#dfe4ea", "#f3f6f9"
# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#e69f00",
    "#cc79a7",
    "#56b4e9",
)
PALETTE = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, INK, "#8c8c8c")
PLAIN = FuncFormatter(lambda value, _: f"{round(value, 9) + 0:,.10g}".replace("-", "−"))
PERCENT = FuncFormatter(lambda value, _: f"{PLAIN(100 * value)}%")

_PIXELS_PER_POINT = 1.6
_STYLE: dict[Any, Any] = {
    "font.family": "DejaVu Sans",
    "font.size": 8,
    "text.color": INK,
    "text.parse_math": False,
    "text.hinting": "none",
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.edgecolor": MUTED,
    "axes.labelcolor": INK,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.titlesize": 8.5,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "grid.color": RULE,
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    "legend.frameon": False,
    "legend.loc": "upper left",
    "svg.fonttype": "none",
    "svg.hashsalt": "finesse",
    "pdf.fonttype": 42,
    **{f"{axis}tick.color": MUTED for axis in "xy"},
    **{f"{axis}tick.labelcolor": INK for axis in "xy"},
    **{f"{axis}tick.major.size": 2.5 for axis in "xy"},
    **{f"{axis}tick.major.width": 0.6 for axis in "xy"},
}


@contextmanager
def house_style() -> Iterator[None]:
    """Draw and save figures inside this, or decorate a function with `@house_style()`.

    It also sets aside the user's own Matplotlib settings, which would change the bytes.
    """
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def canvas(
    columns: int = 1,
    rows: int = 1,
    *,
    height: float = 2.3,
    width: float = WIDTH,
    left: float = 0.65,
    right: float = 0.15,
    top: float = 0.3,
    bottom: float = 0.5,
) -> tuple[Figure, list[Axes]]:
    """A figure of `width` inches and its panels, each `height` tall inside its own margins.

    Margins are given, since Matplotlib's layout engines double the time to draw.
    """
    cell_width, cell_height = width / columns, top + height + bottom
    figure = Figure(figsize=(width, rows * cell_height), dpi=72)
    panels = [
        figure.add_axes(
            (
                (column * cell_width + left) / width,
                (row + bottom / cell_height) / rows,
                (cell_width - left - right) / width,
                height / cell_height / rows,
            )
        )
        for row in reversed(range(rows))
        for column in range(columns)
    ]
    return figure, panels


def wrapped(label: str, characters: int = 40, lines: int = 2) -> str:
    return fill(label, characters, max_lines=lines, placeholder="…")


def text_width(labels: list[str]) -> float:
    """Roughly how many inches the longest line needs."""
    return CHARACTER * max((len(line) for text in labels for line in text.split("\n")), default=0)


@house_style()
def inline_svg(figure: Figure, id_prefix: str = "") -> str:
    """An `<svg>` element for an HTML page, without metadata. Its text takes the page's font."""
    buffer = io.StringIO()
    figure.savefig(
        buffer, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
    )
    drawing = buffer.getvalue().partition("</defs>")[2]
    # Only tags are rewritten: the text between them is the user's.
    drawing = re.sub(r"<[^>]+>", lambda tag: _compact(tag[0], id_prefix), drawing)
    drawing = re.sub(r">\n\s*<", "><", drawing).strip()
    width, height = figure.get_size_inches() * 72
    return (
        f'<svg viewBox="0 0 {width:.1f} {height:.1f}" width="{width * _PIXELS_PER_POINT:.0f}" '
        f'height="{height * _PIXELS_PER_POINT:.0f}">{drawing}'
    )


shared_svg = lru_cache(16)(inline_svg)


def _compact(tag: str, id_prefix: str) -> str:
    if tag.startswith("<g id="):
        return re.sub(r' id="[^"]*"', "", tag)
    if tag.startswith("<text"):
        tag = re.sub(r"font-family: [^;\"]*(; )?", "", tag)
    if not tag.startswith("<image"):
        tag = re.sub(r"(?<=\d\.\d\d)\d+", "", tag.replace(" \n", " "))
    return re.sub(r'( id="|url\(#|href="#)', rf"\g<1>{id_prefix}", tag)
