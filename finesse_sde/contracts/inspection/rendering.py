"""Formats a draft as YAML, with the profile and every remark as comments."""

import json
import textwrap
from collections.abc import Iterator
from typing import Any

from finesse_sde.contracts.inspection.draft import Draft
from finesse_sde.contracts.inspection.profiles import ColumnProfile
from finesse_sde.core.wording import counted, printable

_LINE_WIDTH = 100
_MAX_HEADING_WIDTH = 34
_GUIDANCE = {
    "row_names": "whether each row's first cell is a row name, with no heading.",
    "columns": "these are suggested by their headings and cells.",
    "units": "these are from the headings, or from the typical size of the values.",
    "event": "the outcome, with 1 as the event.",
    "predictors": "remove any that was recorded after the outcome.",
    "unused": "these are not read. To model one, move it to the job's `extra_predictors`.",
}


def format_draft(draft: Draft) -> str:
    sizes = f"{counted(draft.row_count, 'row')}, {counted(len(draft.profiles), 'column')}"
    lines = [f"# {printable(draft.path.name)}: {sizes}", "#", *_format_profiles(draft)]
    if draft.has_header:
        questions = [
            *draft.open_questions,
            *(f"{name}: {q}" for name, each in draft.codings.items() for q in each.open_questions),
        ]
        lines += ["", *_format_settings(draft), ""]
        lines += [line for text in questions for line in _format_comment(f"TO DO: {text}")]
        lines += _format_comment(f"This draft was tried on the file. {draft.result}")
    return "\n".join(lines)


def _format_profiles(draft: Draft) -> Iterator[str]:
    names = {position: name for name, position in draft.positions.items()}
    rows = [("", "Heading", "Holds", "Filled", "Read as")] + [
        (
            str(profile.position + 1),
            _format_heading(profile) if draft.has_header else "",
            profile.describe_content(),
            f"{profile.known_cells.len() / draft.row_count:.0%}",
            names.get(profile.position, "-"),
        )
        for profile in draft.profiles
    ]
    widths = [max(len(row[index]) for row in rows) for index in range(4)]
    for number, heading, content, filled, name in rows:
        cells = (number.rjust(widths[0]), heading.ljust(widths[1]), content.ljust(widths[2]))
        yield f"# {'  '.join(cells)}  {filled.rjust(widths[3])}  {name}"


def _format_heading(profile: ColumnProfile) -> str:
    text = printable(f"{profile.heading} ({profile.label})" if profile.label else profile.heading)
    return text if len(text) <= _MAX_HEADING_WIDTH else text[: _MAX_HEADING_WIDTH - 3] + "..."


def _format_settings(draft: Draft) -> Iterator[str]:
    yield "inputs:"
    yield f"  {'stress_echo' if draft.is_register else 'table'}:"
    yield f"    path: {_format_value(draft.path.as_posix())}"
    for key, value in draft.settings.items():
        if value in ({}, []):
            continue
        if key in _GUIDANCE:
            yield from _format_comment(f"CHECK: {_GUIDANCE[key]}", indent=4)
        if isinstance(value, dict):
            yield f"    {key}:"
            yield from (f"      {name}: {_format_value(each)}" for name, each in value.items())
        elif isinstance(value, list):
            yield f"    {key}:"
            flags = set(map(printable, draft.unread_flags))
            for heading in value:
                remark = "  # CHECK: yes or no. Does it record opt-outs?" * (heading in flags)
                yield f"      - {_format_value(heading)}{remark}"
        else:
            yield f"    {key}: {_format_value(value)}"
    if codings := {name: each for name, each in draft.codings.items() if each.settings}:
        yield "    coding:"
        for name, coding in codings.items():
            yield from _format_comment(f"CHECK: {' '.join(dict.fromkeys(coding.notes))}", indent=6)
            key = name if draft.is_register else _format_value(name)
            yield f"      {key}: {_format_value(coding.settings)}"


def _format_value(value: Any, has_cell_keys: bool = False) -> str:
    """Return YAML's flow style, with cell text quoted so that "No" and "010" stay text."""
    if not isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False)
    entries = (
        f"{_format_value(key) if has_cell_keys else key}: {_format_value(each, key == 'values')}"
        for key, each in value.items()
    )
    return f"{{{', '.join(entries)}}}"


def _format_comment(text: str, indent: int = 0) -> list[str]:
    prefix = " " * indent + "# "
    return textwrap.wrap(
        printable(text), _LINE_WIDTH, initial_indent=prefix, subsequent_indent=prefix + "  "
    )
