"""Renders a document as one self-contained HTML page, with no scripts and no network use."""

import re
from collections import Counter
from functools import cache
from itertools import count

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from finesse_sde import __version__
from finesse_sde.reports.document import Document, Figure, Section, exhibit_labels, outline


def render_html(document: Document) -> str:
    figure_numbers = count(1)

    def svg(figure: Figure) -> Markup:
        # Matplotlib is slow to import, and some pages have no figure.
        from finesse_sde.reports.drawing import inline_svg, shared_svg

        draw = shared_svg if figure.is_shared else inline_svg
        return Markup(draw(figure.chart, id_prefix=f"f{next(figure_numbers)}-"))

    template = _environment().get_template("page.html.jinja")
    return template.render(
        document=document,
        anchors=_anchors(document),
        numbers=exhibit_labels(document.blocks) if document.numbered else {},
        svg=svg,
        version=__version__,
    )


def _anchors(document: Document) -> dict[int, str]:
    """A distinct link target for each section, keyed by the block's identity."""
    anchors: dict[int, str] = {}
    used: Counter[str] = Counter()
    for block in outline(document.blocks):
        if isinstance(block, Section):
            slug = "-".join(re.findall(r"[a-z0-9]+", block.title.lower())) or "section"
            used[slug] += 1
            anchors[id(block)] = slug if used[slug] == 1 else f"{slug}_{used[slug]}"
    return anchors


def _css_string(text: str) -> str:
    return re.sub(r"[^\w .,:]", lambda match: f"\\{ord(match[0]):x} ", text)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("finesse_sde.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["identity"] = id
    environment.filters["css_string"] = _css_string
    environment.filters["kind"] = lambda block: type(block).__name__
    return environment
