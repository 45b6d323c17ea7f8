"""The one door: turns typed results into the pack for review, and refuses all else."""

import re
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from finesse_sde.core.errors import ReleaseRefused
from finesse_sde.core.files import write_text
from finesse_sde.disclosure.audit import AuditRecord, Withheld
from finesse_sde.disclosure.bands import control_bands
from finesse_sde.disclosure.characteristics import control_characteristics
from finesse_sde.disclosure.checkpoint import Checkpoint
from finesse_sde.disclosure.claiming import Casebook, Claimant
from finesse_sde.disclosure.claims import WHOLE_RESULT, Claims
from finesse_sde.disclosure.differencing import Refusals, find_refusals
from finesse_sde.disclosure.estimates import control_metrics, control_terms
from finesse_sde.disclosure.flow import control_flow
from finesse_sde.disclosure.joint import leak_between_tables
from finesse_sde.disclosure.labels import Labels
from finesse_sde.disclosure.life_tables import control_life_tables
from finesse_sde.disclosure.printed_sets import PrintedSets, ResultSets
from finesse_sde.disclosure.reclassification import control_reclassification
from finesse_sde.results import kinds
from finesse_sde.results.rows import infos_of
from finesse_sde.results.tables import MARKERS, TableInfo, Tables, write_tables
from finesse_sde.settings.disclosure import DisclosureRules

REPORT = "report.html"
_COUNT_COLUMN = re.compile(r"n(_.*)?")
_NOBODY = pl.DataFrame(schema={"study_id": pl.String})


def _control_notes(result: kinds.Notes, checkpoint: Checkpoint) -> list[pl.DataFrame]:
    if any(_COUNT_COLUMN.fullmatch(name) or name == "study_id" for name in result.table.columns):
        raise Withheld("The gate has no rule for one of its columns.")
    checkpoint.applied.append("Settings and choices, passed as they are. It counts nobody.")
    return [result.table]


# By exact type, so that a new kind is refused until it has a rule of its own.
_RULES: dict[type, Callable[[Any, Checkpoint], list[pl.DataFrame]]] = {
    kinds.Notes: _control_notes,
    kinds.Flow: control_flow,
    kinds.Characteristics: control_characteristics,
    kinds.LifeTables: control_life_tables,
    kinds.Metrics: control_metrics,
    kinds.RegressionTerms: control_terms,
    kinds.Coefficients: control_terms,
    kinds.Importances: control_terms,
    kinds.RiskBands: control_bands,
    kinds.Reclassification: control_reclassification,
}


@dataclass(frozen=True)
class Export:
    info: TableInfo
    table: pl.DataFrame | None
    """None if it is withheld, with the reason in its notes."""
    checkpoint: Checkpoint


@dataclass(frozen=True)
class Pack:
    rules: DisclosureRules
    exports: list[Export]
    sets: PrintedSets
    claims: Claims

    def write(self, folder: Path, render: Callable[[Tables], str]) -> None:
        """`render` is given the exported files and nothing else."""
        write_tables(((export.info, export.table) for export in self.exports), folder)
        write_text(folder / REPORT, render(Tables(folder)))


def control(results: Iterable[kinds.Result], rules: DisclosureRules) -> Pack:
    passing = [r for r in results if not isinstance(r, kinds.AnalystOnly)] + [_rules_table(rules)]
    _check_names(passing)
    labels = Labels(rules)
    imposed: dict[str, dict[Hashable, str]] = {result.name: {} for result in passing}
    populations = {result.name: _people(result) for result in passing}
    refusals, refused_definitions = find_refusals(passing, PrintedSets(populations, labels))
    # Their counts would be held at true values in the audit, which costs life tables a horizon.
    for result in passing:
        if _get_definition(result) in refused_definitions:
            imposed[result.name][WHOLE_RESULT] = (
                "It was withheld, as its events are nearly those of another estimate."
            )
    while True:
        pack = _controlled(passing, PrintedSets(populations, labels), imposed, refusals)
        leak = leak_between_tables(pack.claims, labels)
        if leak is None:
            return pack
        repairs, repair = imposed[leak.culprit.source], leak.culprit.repair
        repairs[WHOLE_RESULT if repair in repairs else repair] = (
            f"Counts were withheld or merged, as with other tables they narrowed: {leak.secret}."
        )


def _controlled(
    results: list[kinds.Result],
    sets: PrintedSets,
    imposed: dict[str, dict[Hashable, str]],
    refusals: dict[str, Refusals],
) -> Pack:
    """Each result under its own rule and audit, with the repairs that the joint audit imposed."""
    labels, casebook = sets.labels, Casebook(sets)
    shared = frozenset(_get_definition(r) for r in results if WHOLE_RESULT not in imposed[r.name])
    exports: list[Export] = []
    for place, result in enumerate(results):
        own, repairs = ResultSets(sets, result.name), imposed[result.name]
        record = AuditRecord(repairs, repairs=list(repairs.values()))
        claimant, refused = Claimant(casebook, own), refusals.get(result.name, {})
        checkpoint = Checkpoint(labels, own, claimant, shared, refused, audit=record)
        exports += _exports(result, results[:place], checkpoint)
    leaving = {export.checkpoint.sets.source for export in exports if export.table is not None}
    return Pack(labels.rules, exports, sets, casebook.claims(leaving))


def _exports(
    result: kinds.Result, earlier: list[kinds.Result], checkpoint: Checkpoint
) -> list[Export]:
    if type(result) not in _RULES:
        raise ReleaseRefused(f"The gate has no rule for {type(result).__name__} results.")
    infos = infos_of(result)
    try:
        if WHOLE_RESULT in checkpoint.audit.imposed:
            raise Withheld("With other tables, it would give a small count away.")
        _refuse_repeat(result, earlier, checkpoint)
        tables = _RULES[type(result)](result, checkpoint)
    except Withheld as reason:
        return [Export(replace(info, notes=str(reason)), None, checkpoint) for info in infos]
    if len(_people(result)):
        checkpoint.sets.remember(f"cohort/{result.name}", checkpoint.sets.everyone)
    for table in tables:
        _check_counts(result.name, table, checkpoint.labels)
    return [
        Export(replace(info, notes=checkpoint.footnote), table, checkpoint)
        for info, table in zip(infos, tables, strict=True)
        if not table.is_empty()
    ]


def _refuse_repeat(
    result: kinds.Result, earlier: list[kinds.Result], checkpoint: Checkpoint
) -> None:
    """Two tables of the same counts, a few people apart, would describe those few."""
    for other in earlier:
        if type(other) is type(result) and _counted(other) & _counted(result):
            apart = checkpoint.sets.people_apart(other.name)
            if apart and checkpoint.labels.is_small(apart):
                raise Withheld(f"It repeats {other.name} for nearly the same people.")


def _counted(result: kinds.Result) -> set[str]:
    match result:
        case kinds.Characteristics():
            return {variable.label for variable in result.variables}
        case kinds.LifeTables():
            return {event for outcome in result.outcomes for event in outcome.events}
        case kinds.Reclassification():
            return {result.definition}
    return set()


def _check_counts(name: str, table: pl.DataFrame, labels: Labels) -> None:
    """A last look, which knows nothing of how the table was made."""
    for column in filter(_COUNT_COLUMN.fullmatch, table.columns):
        for cell in table[column].drop_nulls().unique():
            if cell not in MARKERS and not (cell.isdigit() and labels.of(int(cell)) == int(cell)):
                raise ReleaseRefused(f"A bug in finesse-sde left a count in {name} uncontrolled.")


def _check_names(results: list[kinds.Result]) -> None:
    names = ["index", *(info.name for result in results for info in infos_of(result))]
    for name in names:
        if names.count(name) > 1:
            raise ReleaseRefused(f"Two tables are called {name}. Rename an outcome or a model.")


def _get_definition(result: kinds.Result) -> str:
    return getattr(result, "definition", "")


def _people(result: kinds.Result) -> pl.DataFrame:
    return getattr(result, "people", _NOBODY)


def _rules_table(rules: DisclosureRules) -> kinds.Notes:
    values = {
        rule: str(value).lower() if isinstance(value, bool) else str(value) for rule, value in rules
    }
    values["max_error"] = str(Labels(rules).max_error)
    return kinds.Notes(
        name="disclosure_rules",
        title="Disclosure rules",
        description="The rules that this pack was made under.",
        population="Nobody",
        section="methods",
        table=pl.DataFrame({"rule": list(values), "value": list(values.values())}),
    )
