"""Names for the study report's tables and figures, by which the paper places and cites them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from finesse_sde.core.wording import listed
from finesse_sde.reports.document import (
    Block,
    Details,
    Figure,
    Section,
    Table,
    exhibit_labels,
    outline,
)
from finesse_sde.reports.paper.design import question_of

Exhibit = Table | Figure

CAPTIONS = {
    "flow": r"Figure Flow of patients",
    "characteristics": r"Table (Characteristics of|.*characteristics by outcome|Case mix of)",
    "sets": r"Table (Clinical characteristics by set|Characteristics of the PET)",
    "follow_up": r"Table Length of follow-up",
    "events": r"Table Events, rates and cumulative risk",
    "events_by_result": r"Table Events and rates by test result",
    "windows": r"Table .* by window$",
    "incidence": r"Figure Cumulative incidence of (?!.*FINESSE category)",
    "survival": r"Figure Kaplan–Meier survival$",
    "definitions": r"Table Definitions used",
    "predictors": r"Table Candidate predictors",
    "missing": r"Figure The predictors that are most often missing",
    "qrisk3": r"Table (Where QRISK3 applies|Substituted QRISK3 inputs)",
    "development": r"Table How the (models were|hybrid model was) developed",
    "choice": r"Table Choice of model",
    "selection": r"Figure Predictors selected|Table (Radiomic features shortlisted|Screening of)",
    "performance": r"Table Performance of the model",
    "other_outcomes": r"Table The selected models of the other outcomes",
    "gains": r"Table The model’s gain",
    "roc": r"Figure ROC and decision curves",
    "calibration": r"Figure Calibration: ",
    "bands": r"Table Risk bands: ",
    "subgroups": r"Table Performance by subgroup",
    "shap": r"Figure Mean absolute SHAP",
    "ratios": r"Figure (Hazard|Odds) ratios",
    "ratio_table": r"Table (Hazard|Odds) ratios",
    "categories": r"Table Predicted and observed risk in each category",
    "flags": r"Table Patients flagged for review",
    "moves": r"Table Reclassification from",
    "nri": r"Table Net reclassification: ",
    "by_category": r"Figure .*by FINESSE category",
    "blocks": r"Table The gain from each block",
    "landmarks": r"Table Predictions from later landmarks",
    "sensitivity": r"Table Sensitivity analyses",
    "sensitivity_forest": r"Figure .* in each sensitivity analysis",
    "shift": r"Figure Case mix against the development",
    "recalibration": r"Table Before and after recalibration",
    "recalibrated": r"Figure Calibration before and after recalibration",
    "utility": r"Figure Clinical utility in the external cohort",
    "external_nri": r"Table Reclassification in the external cohort",
    "centre_table": r"Table The frozen model by centre",
    "centres": r"Figure (AUC|Observed / expected|Calibration slope) by centre",
    "coefficients": r"Table The .* model.s coefficients",
    "pet_auc": r"Table AUC for death at any time",
    "pet_thresholds": r"Table (Annual mortality on each side|Net reclassification at matched)",
    "pet_quartiles": r"Table Annual mortality by quartile",
    "withheld": r"Table Tables withheld",
}
"""How each kind of exhibit begins. One that is not here is still shown, in the supplement."""

_ALWAYS_NUMBERED = ("predictors", "qrisk3", "ratio_table")
"""Folded away in the study report, but a reviewer will ask for them."""


def is_a(key: str, block: Block) -> bool:
    return isinstance(block, Exhibit) and bool(
        re.match(CAPTIONS[key], f"{type(block).__name__} {block.caption}")
    )


class Shelf:
    """The study report's sections. What the main text does not take is the supplement."""

    def __init__(self, sections: Sequence[Block]) -> None:
        self._sections = sections
        self._taken: set[int] = set()

    def take(self, key: str, about: str = "") -> list[Exhibit]:
        """The first such exhibit whose caption ends with `about`, if there is one."""
        for block in outline(self.rest()):
            if isinstance(block, Exhibit) and is_a(key, block) and _is_about(block, about):
                self._taken.add(id(block))
                return [block]
        return []

    def rest(self) -> list[Block]:
        return list(self._without_taken(self._sections))

    def _without_taken(self, blocks: Sequence[Block]) -> Iterator[Block]:
        for block in blocks:
            if not isinstance(block, Section):
                yield from [block] * (id(block) not in self._taken)
            elif inside := list(self._without_taken(block.blocks)):
                yield replace(block, blocks=inside)


def _is_about(exhibit: Exhibit, subject: str) -> bool:
    """A caption may end by naming the model, in brackets."""
    return bool(re.search(rf"{re.escape(subject)}( \(.*\)| by window)?$", exhibit.caption))


def unfolded(blocks: Sequence[Block]) -> list[Block]:
    found: list[Block] = []
    for block in blocks:
        if isinstance(block, Section):
            found.append(replace(block, blocks=unfolded(block.blocks)))
        elif isinstance(block, Details) and any(
            is_a(key, inner) for key in _ALWAYS_NUMBERED for inner in block.blocks
        ):
            found += block.blocks
        else:
            found.append(block)
    return found


def with_figures_folded(
    blocks: Sequence[Block], questions: Sequence[str], *, under: bool = False
) -> list[Block]:
    """Folds away the figures of those questions, which only redraw their tables."""
    found: list[Block] = []
    for block in blocks:
        if isinstance(block, Section):
            is_theirs = under or question_of(block.title) in questions
            inside = with_figures_folded(block.blocks, questions, under=is_theirs)
            found.append(replace(block, blocks=inside))
        elif isinstance(block, Figure) and (
            under or any(_is_about(block, f": {question}") for question in questions)
        ):
            found.append(Details(f"{block.caption} (figure)", [block]))
        else:
            found.append(block)
    return found


class Citations:
    """Where each kind of exhibit ended up, once the main text and supplement are arranged."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        labels = exhibit_labels(blocks)
        self._placed = [(b, labels[id(b)]) for b in outline(blocks) if id(b) in labels]

    def labels(self, *keys: str, about: str = "") -> str:
        """Such as "Table 2; Figures S1 and S2"."""
        found = [
            label
            for block, label in self._placed
            if isinstance(block, Exhibit)
            and any(is_a(key, block) for key in keys)
            and _is_about(block, about)
        ]
        kinds = dict.fromkeys(label.split()[0] for label in found)
        return "; ".join(
            _in_runs(kind, [label.split()[1] for label in found if label.startswith(kind)])
            for kind in kinds
        )

    def __call__(self, *keys: str, about: str = "") -> str:
        """The labels in brackets, to end a sentence. Nothing, if none was released."""
        labels = self.labels(*keys, about=about)
        return f" ({labels})" if labels else ""

    def pointer(self, subject: str, *keys: str, about: str = "") -> str:
        """A sentence that says where to find `subject`, a plural."""
        labels = self.labels(*keys, about=about)
        labels = labels.replace("; ", ", and in " if " and " in labels else " and ")
        return f"{subject} are in {labels}." if labels else ""


def _in_runs(kind: str, numbers: list[str]) -> str:
    def run_of(placed: tuple[int, str]) -> tuple[bool, int]:
        place, number = placed
        return number.isdigit(), int(number.lstrip("S")) - place

    written = []
    for _, members in groupby(enumerate(numbers), run_of):
        run = [number for _, number in members]
        written += [f"{run[0]}–{run[-1]}"] if len(run) > 2 else run
    return f"{kind}{'s' * (len(numbers) > 1)} {listed(written)}"
