"""The headings under which a contract's column may appear, as `header_key` normalises them."""

import re
from collections.abc import Iterator
from functools import cache

from finesse_sde.contracts.schema import Column
from finesse_sde.extracts.source import header_key

STAGE_SYNONYMS = {
    "rest": ["rest", "resting", "baseline", "at rest"],
    "low": ["low", "low dose"],
    "peak": ["peak", "peak stress", "peak dose", "at peak", "stress"],
    "recovery": ["recovery", "rec"],
}
SEGMENT_NAMES = [
    *(
        f"{level} {wall}"
        for level in ("basal", "mid")
        for wall in (
            *("anterior", "anteroseptal", "inferoseptal"),
            *("inferior", "inferolateral", "anterolateral"),
        )
    ),
    *(f"apical {wall}" for wall in ("anterior", "septal", "inferior", "lateral")),
    "apex",
]
"""The AHA 17-segment model, in order."""

FOREIGN_UNITS = {
    "kg": {"lb": ["lb", "lbs", "pounds"], "st": ["st", "stone", "stones"], "g": ["g"]},
    "cm": {"m": ["m", "metres", "meters"], "in": ["in", "ins", "inches"], "mm": ["mm"]},
    "mmHg": {"kPa": ["kpa"]},
}
_UNIT_SYNONYMS = {"kg": ["kgs"], "kg/m²": ["kg/m2"], "bpm": ["/min", "beats/min"]}


def get_heading_keys(column: Column) -> list[str]:
    """Return the keys that name `column`, most specific first."""
    names = (column.name, *column.aliases, column.label)
    return _build_keys(names, column.unit, column.family)


def get_foreign_unit_keys(column: Column) -> dict[str, str]:
    """Return the unit that each heading such as "Weight (lb)" states, by its key."""
    return {
        key + spelling: unit
        for unit, spellings in FOREIGN_UNITS.get(column.unit, {}).items()
        for spelling in spellings
        for key in get_heading_keys(column)
    }


def get_other_stage_keys(column: Column) -> list[str]:
    """Return keys such as that of "Peak LVEF", which is not the resting `lvef`."""
    if column.family != "lvef":
        return []
    words = [word for stage in STAGE_SYNONYMS if stage != "rest" for word in STAGE_SYNONYMS[stage]]
    return [header_key(word) + key for word in words for key in get_heading_keys(column)]


@cache
def _build_keys(names: tuple[str, ...], unit: str, family: str) -> list[str]:
    variants = [*names, *(re.sub(r"_0(\d)$", r"_\1", name) for name in names)]
    if family.endswith("{segment}"):
        stem, segment = names[0].removeprefix("wms").rsplit("_", 1)
        segment_name = SEGMENT_NAMES[int(segment) - 1]
        numbers = (segment, segment.lstrip("0"))
        variants += [f"{word}{stem}_{n}" for word in ("seg", "segment") for n in numbers]
        variants += [f"{word}{stem}_{segment_name}" for word in ("", "wms")]
    if "{stage}" in family or family == "lvef":
        variants += [variant for name in variants for variant in _permute_stage(name)]
    endings = ("", unit, *_UNIT_SYNONYMS.get(unit, ()))
    return list(dict.fromkeys(header_key(name + end) for name in variants for end in endings))


def _permute_stage(name: str) -> Iterator[str]:
    """Yield `name` with each synonym of its stage in each position: "Resting HR" for `hr_rest`."""
    if match := re.fullmatch(rf"(.*)_({'|'.join(STAGE_SYNONYMS)})(?:_(.*))?", name):
        measure, stage, segment = match.groups("")
        for word in STAGE_SYNONYMS[stage]:
            yield from (
                measure + word + segment,
                word + measure + segment,
                measure + segment + word,
            )
