"""Bull's-eye plots of the left ventricle: the apex in the middle, anterior up, the septum left."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from math import ceil

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import Colormap
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Circle
from numpy.typing import ArrayLike
from scipy.ndimage import map_coordinates

from finesse_sde.imaging.pet.geometry import SEGMENTS, Segment
from finesse_sde.reports.drawing import INK, MUTED, PLAIN, RULE, WIDTH, canvas, house_style
from finesse_sde.settings.pet import WALLS

_PIXELS = 72
_SHADES = 48
# In radii of the disc: one plot's share of the figure, and its key's top and depth.
_CELL_WIDTH, _CELL_HEIGHT, _KEY_TOP, _KEY_DEPTH = 2.7, 3.2, -1.3, 0.09


@dataclass(frozen=True)
class Bullseye:
    title: str
    values: ArrayLike
    """17 segments in the standard order, with NaN for unscored; or a grid of rings by angles, out
    from the apex and clockwise from the top. Segments print their value."""
    limits: tuple[float, float]
    colours: str = "viridis"
    """A Matplotlib colour map."""
    unit: str = ""
    walls: bool = True
    """Whether the walls are named around it."""


@house_style()
def bullseyes(*plots: Bullseye, columns: int = 4, width: float = WIDTH) -> Figure:
    columns = min(columns, len(plots))
    rows = ceil(len(plots) / columns)
    height = width / columns * _CELL_HEIGHT / _CELL_WIDTH * rows
    # One set of axes holds every plot, which is several times quicker than one each.
    figure, (axes,) = canvas(width=width, height=height, left=0, right=0, top=0, bottom=0)
    axes.set_axis_off()
    axes.set(xlim=(0, columns * _CELL_WIDTH), ylim=(-rows * _CELL_HEIGHT, 0), autoscale_on=False)
    lines, shapes, fills = [], [], []
    for place, plot in enumerate(plots):
        row, column = divmod(place, columns)
        centre = np.array([(column + 0.5) * _CELL_WIDTH, -row * _CELL_HEIGHT - 1.5])
        values = np.asarray(plot.values, float)
        if values.ndim == 1:
            shapes += [centre + _outline(segment) for segment in SEGMENTS]
            fills += _print_segments(axes, centre, plot, values)
        else:
            disc = _add_image(axes, _disc(plot), centre - 1, centre + 1)
            disc.set_clip_path(Circle((centre[0], centre[1]), 1, transform=axes.transData))
        lines.append(centre + _segment_lines())
        _label(axes, centre, plot)
    axes.add_collection(PolyCollection(shapes, facecolors=fills, linewidths=0))
    axes.add_collection(LineCollection(lines, colors="#8c949c", linewidths=0.4, zorder=2))
    return figure


def redraw(figure: Figure, plots: Sequence[Bullseye]) -> None:
    """Give a figure of grids new values, which is quicker than making it again."""
    discs = [image for image in figure.axes[0].images if image.get_clip_path()]
    for disc, plot in zip(discs, plots, strict=True):
        disc.set_data(_disc(plot))


def _point(radius: ArrayLike, degrees: ArrayLike) -> np.ndarray:
    radii, angles = np.asarray(radius), np.radians(np.asarray(degrees))
    return np.stack([radii * np.sin(angles), radii * np.cos(angles)], -1)


def _arc(radius: float, middle: float, width: float) -> np.ndarray:
    return _point(radius, middle + np.linspace(-width / 2, width / 2, int(width / 6) + 1))


def _outline(part: Segment) -> np.ndarray:
    outer, inner = (_arc(radius, part.middle, part.width) for radius in (part.outer, part.inner))
    return np.concatenate([outer, inner[::-1]])


@cache
def _segment_lines() -> np.ndarray:
    """One line, which NaN breaks between strokes."""
    rings = [_arc(radius, 0, 360) for radius in sorted({part.outer for part in SEGMENTS})]
    spokes = [
        _point([part.inner, part.outer], [part.middle + part.width / 2] * 2)
        for part in SEGMENTS
        if part.inner
    ]
    return np.concatenate([piece for line in rings + spokes for piece in (line, [[np.nan] * 2])])


def _shaded(plot: Bullseye, values: np.ndarray) -> np.ndarray:
    """Red, green, blue and opacity as bytes. Few shades make for small files."""
    low, high = plot.limits
    shade = np.rint(((values - low) / (high - low)).clip(0, 1) * _SHADES) / _SHADES
    return _colour_map(plot.colours)(shade, bytes=True)


@cache
def _colour_map(name: str) -> Colormap:
    return colormaps[name].with_extremes(bad=RULE)


def _disc(plot: Bullseye) -> np.ndarray:
    grid = np.asarray(plot.values, float)
    rings, angles = grid.shape
    across = (np.arange(_PIXELS) + 0.5) * 2 / _PIXELS - 1
    x, y = np.meshgrid(across, -across)
    # A ring inside the first, at its mean, keeps the apex from looking like a cut cake.
    closed = np.pad(np.vstack([np.full(angles, grid[0].mean()), grid]), [(0, 0), (1, 1)], "wrap")
    radius = np.hypot(x, y) * rings
    ring = np.where(radius < 0.5, 2 * radius, radius + 0.5)
    angle = np.arctan2(x, y) / (2 * np.pi) % 1 * angles + 0.5
    return _shaded(plot, map_coordinates(closed, [ring, angle], order=1, mode="nearest"))


def _add_image(axes: Axes, pixels: np.ndarray, low: np.ndarray, high: np.ndarray) -> AxesImage:
    extent = (low[0], high[0], low[1], high[1])
    return axes.imshow(pixels, extent=extent, interpolation="none", aspect="auto")


def _print_segments(axes: Axes, centre: np.ndarray, plot: Bullseye, values: np.ndarray) -> list:
    """Returns their colours."""
    fills = _shaded(plot, values) / 255
    for part, value, fill in zip(SEGMENTS, values, fills, strict=True):
        x, y = centre + _point((part.inner + part.outer) / 2 if part.inner else 0, part.middle)
        ink = INK if fill[:3] @ (0.3, 0.59, 0.11) > 0.55 else "white"
        text = "–" if np.isnan(value) else f"{value:.3g}"
        axes.text(x, y, text, color=ink, size=7, ha="center", va="center_baseline")
    return list(fills)


def _label(axes: Axes, centre: np.ndarray, plot: Bullseye) -> None:
    x, y = centre
    axes.text(x, y + 1.27, plot.title, ha="center", weight="bold")
    write = partial(axes.text, size=6.5, color=MUTED, va="center_baseline", rotation_mode="anchor")
    for wall, degrees in WALLS.items() if plot.walls else ():
        across, up = centre + _point(1.1, degrees)
        turn = -degrees if degrees % 180 else 0
        write(across, up, wall.capitalize(), ha="center", rotation=turn)
    key = _shaded(plot, np.linspace(*plot.limits, _SHADES + 1)[None])
    _add_image(axes, key, *centre + np.array([[-0.55, _KEY_TOP - _KEY_DEPTH], [0.55, _KEY_TOP]]))
    low, high = (PLAIN(limit) for limit in plot.limits)
    middle = y + _KEY_TOP - _KEY_DEPTH / 2
    write(x - 0.6, middle, low, ha="right")
    write(x + 0.6, middle, f"{high} {plot.unit}".strip(), ha="left")
