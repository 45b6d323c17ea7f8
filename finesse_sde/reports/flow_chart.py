"""The flow of patients, from those assessed to those included."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from finesse_sde.reports import document
from finesse_sde.reports.characteristics import group_sizes
from finesse_sde.reports.document import Block
from finesse_sde.reports.drawing import BLUE, MUTED, WASH, WIDTH, canvas, house_style, wrapped
from finesse_sde.reports.formats import number
from finesse_sde.reports.source import Report
from finesse_sde.results.kinds import EVERYONE

Count = tuple[str, str]
"""A label, and its count as printed."""

# Inches, with y running down the page.
_STEM, _BOX_WIDTH, _BOX_HEIGHT, _GAP, _LINE = 1.95, 1.8, 0.5, 0.15, 0.19
_SIDE_LEFT, _SIDE_RIGHT = 3.1, WIDTH - 0.05


def flow_figure(
    report: Report, name: str, characteristics: str, caption: str, first: str, *notes: str
) -> list[Block]:
    """`first` labels the top box. The groups at the foot are those of `characteristics`."""
    steps = [(row["label"], number(row["n"])) for row in report.records(name)]
    if not steps:
        return []
    (_, assessed), *excluded, included = steps
    sizes = group_sizes(report.records(characteristics))
    groups = [(group, number(row["n"])) for group, row in sizes.items() if group != EVERYONE]
    spoken = "; ".join(f"{label}: {n}" for label, n in [(first, assessed), *steps[1:], *groups])
    chart = _flow_chart((first, assessed), excluded, included, groups)
    return [document.Figure(caption, chart, [*notes, *report.notes(name)], spoken)]


@house_style()
def _flow_chart(
    assessed: Count, excluded: Sequence[Count], included: Count, groups: Sequence[Count]
) -> Figure:
    reasons = [(wrapped(label, 58), count) for label, count in excluded]
    side_top = _BOX_HEIGHT + _GAP
    side_height = _LINE * (1.8 + sum(label.count("\n") + 1 for label, _ in reasons))
    included_top = side_top + side_height + _GAP
    groups_top = included_top + _BOX_HEIGHT + 0.45
    height = (groups_top if groups else included_top) + _BOX_HEIGHT + 0.05
    figure, (axes,) = canvas(height=height + 0.05, left=0, right=0, top=0, bottom=0)
    axes.set(xlim=(0, WIDTH), ylim=(height, -0.05))
    axes.set_axis_off()

    _box(axes, _STEM, 0, assessed)
    _arrow(axes, [_STEM, _STEM], [_BOX_HEIGHT, included_top], "v")
    _box(axes, _STEM, included_top, included, colour=BLUE)
    _arrow(axes, [_STEM, _SIDE_LEFT], [side_top + side_height / 2] * 2, ">")
    _exclusions(axes, side_top, side_height, reasons)
    fork = groups_top - 0.25
    for place, group in enumerate(groups):
        centre = _STEM + (place - (len(groups) - 1) / 2) * (_BOX_WIDTH + 0.2)
        across, down = [_STEM, _STEM, centre, centre], [included_top + _BOX_HEIGHT, fork, fork]
        _arrow(axes, across, [*down, groups_top], "v")
        _box(axes, centre, groups_top, group)
    return figure


def _box(axes: Axes, centre: float, top: float, count: Count, colour: str = MUTED) -> None:
    corner = (centre - _BOX_WIDTH / 2, top)
    axes.add_artist(Rectangle(corner, _BOX_WIDTH, _BOX_HEIGHT, fc=WASH, ec=colour, lw=0.8))
    axes.text(centre, top + 0.2, count[0], ha="center")
    axes.text(centre, top + 0.39, f"n = {count[1]}", ha="center", size=9, weight="bold")


def _exclusions(axes: Axes, top: float, height: float, reasons: Sequence[Count]) -> None:
    width = _SIDE_RIGHT - _SIDE_LEFT
    axes.add_artist(Rectangle((_SIDE_LEFT, top), width, height, fc="white", ec=MUTED, lw=0.8))
    baseline = top + 1.1 * _LINE
    axes.text(_SIDE_LEFT + 0.12, baseline, "Excluded", weight="bold")
    for label, count in reasons:
        axes.text(_SIDE_RIGHT - 0.12, baseline + _LINE, count, ha="right")
        for line in label.split("\n"):
            baseline += _LINE
            axes.text(_SIDE_LEFT + 0.12, baseline, line)


def _arrow(axes: Axes, x: list[float], y: list[float], head: str) -> None:
    # The head is centred on the line's end, so stop short of the box by half its length.
    (y if head == "v" else x)[-1] -= 0.035
    axes.plot(x, y, color=MUTED, lw=0.8, marker=head, markevery=[-1], markersize=4)
