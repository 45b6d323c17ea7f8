"""Figures as the files that journals ask for."""

import io
from concurrent.futures import Executor, Future
from dataclasses import dataclass

import matplotlib
from matplotlib.transforms import Bbox
from PIL import Image

from finesse_sde.reports.document import Figure
from finesse_sde.reports.drawing import MUTED, house_style

MAIN_DPI, SUPPLEMENT_DPI = 600, 300
_STAMP_INCHES = 0.2


@dataclass(frozen=True)
class Picture:
    files: dict[str, bytes]
    """By extension."""
    inches: tuple[float, float]


@house_style()
def picture(figure: Figure, stamp: str, is_main: bool, pool: Executor) -> Future[Picture]:
    """Draws it now, and leaves the pool to compress it while the next is drawn.

    A stamp goes in a strip below the chart, since a figure's file travels alone.
    """
    chart, dpi = figure.chart, MAIN_DPI if is_main else SUPPLEMENT_DPI
    width, height = chart.get_size_inches()
    strip = _STAMP_INCHES * bool(stamp)
    area = Bbox.from_extents(0, -strip, width, height)
    mark = chart.text(0.5, -strip / 2 / height, stamp, ha="center", va="center", color=MUTED)
    # Embedding a PDF's fonts takes longer than all the rest, and no supplement is typeset.
    kind, date = ("pdf", "CreationDate") if is_main else ("svg", "Date")
    vector, pixels = io.BytesIO(), io.BytesIO()
    try:
        with matplotlib.rc_context({"svg.fonttype": "path"}):
            chart.savefig(vector, format=kind, bbox_inches=area, metadata={date: None})
        chart.savefig(pixels, format="tiff", bbox_inches=area, dpi=dpi)
    finally:
        mark.remove()

    def compressed() -> Picture:
        # Publishers refuse transparency.
        image = Image.open(pixels).convert("RGB")
        files = {kind: vector.getvalue(), "png": _saved(image, "PNG", dpi, compress_level=3)}
        if is_main:
            files["tiff"] = _saved(image, "TIFF", dpi, compression="tiff_lzw")
        return Picture(files, (width, height + strip))

    return pool.submit(compressed)


def _saved(image: Image.Image, kind: str, dpi: int, **options: object) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, kind, dpi=(dpi, dpi), **options)
    return buffer.getvalue()
