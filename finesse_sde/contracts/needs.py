"""The columns that each outcome needs, and whether a file has them."""

from collections.abc import Iterator, Sequence

from finesse_sde.contracts.headings import describe_missing_column
from finesse_sde.contracts.receipt import Receipt
from finesse_sde.core.errors import located
from finesse_sde.settings.rules import DEATH_OUTCOMES, Rules

_FIRST_COLUMN = {"diag": "diag_01", "opertn": "opertn_01", "s_cod_code": "s_cod_code_1"}
_WITHOUT = {
    "admidate": "stays begin on EPISTART",
    "admisorc": "some transfers between hospitals may be missed",
    "disdest": "some transfers and deaths in hospital may be missed",
    "diag_02": "only primary diagnoses are seen, and MIs, strokes and history will be missed",
    "epikey": "repeated episodes cannot be removed",
    "reg_date": "a missing date of death has no stand-in",
}
_REFINES = {
    "diag_02": "diag",
    "admidate": "admimeth",
    "admisorc": "admimeth",
    "disdest": "admimeth",
}


def unmet_needs(
    receipt: Receipt, rules: Rules, outcomes: Sequence[str], assume_traced: bool
) -> Iterator[str]:
    """What stops this file from giving the outcomes."""
    missing: dict[str, list[str]] = {}
    too_short = []
    usable = set(receipt.available) - set(receipt.empty)
    for outcome in outcomes:
        needs = [_needs(receipt.dataset, event, rules) for event in rules.events_of(outcome)]
        for column in {name for need in needs for name in need} - usable:
            missing.setdefault(column, []).append(outcome)
        if any(_too_long(need.get(stem, [])) for need in needs for stem in receipt.truncated):
            too_short.append(outcome)
    # A job that assumes tracing may use Demographics with no removals at all.
    if assume_traced and "derived_rfr" in missing:
        return
    for column, affected in sorted(missing.items()):
        reason = (
            ""
            if len(affected) == len(outcomes)
            else f", which {_listed(affected)} cannot do without"
        )
        name = _FIRST_COLUMN.get(column, column)
        if column in receipt.available:
            problem = f"No row of the cohort has a usable value{reason}."
            remedy = "Ask for the file again, or if another column has them, name it in `columns`."
            message = located(problem, remedy, file=receipt.file, column=name)
        else:
            message = describe_missing_column(receipt.file, name, reason)
        yield message + (" Or leave those out of `outcomes`." if reason else "")
    if too_short:
        yield located(
            f"Its codes have three characters, which cannot show {_listed(too_short)}.",
            "Ask for four-character codes (DIAG_4_nn), or leave those out of `outcomes`.",
            file=receipt.file,
        )


def list_dependent_outcomes(
    dataset: str, column: str, rules: Rules, outcomes: Sequence[str]
) -> list[str]:
    """Return the outcomes whose result depends on `column`, a name in `Receipt.available`."""
    if column == "diag_4":
        return [
            outcome
            for outcome in outcomes
            for events in [rules.events_of(outcome)]
            if any(_too_long(_needs(dataset, event, rules).get("diag", [])) for event in events)
        ]
    # An optional column affects the outcomes that need the column that it refines.
    needed = _REFINES.get(column, column)
    return [
        outcome
        for outcome in outcomes
        if any(needed in _needs(dataset, event, rules) for event in rules.events_of(outcome))
    ]


def absent_optional(receipt: Receipt) -> dict[str, str]:
    """Columns that the rules can do without, each with the cost of that."""
    wanted = {"hes_apc": list(_WITHOUT)[:-1], "deaths": ["reg_date"]}.get(receipt.dataset, [])
    return {name: _WITHOUT[name] for name in wanted if name not in receipt.available}


def unknown_history(receipts: Sequence[Receipt], rules: Rules) -> set[str]:
    """The conditions that some HES file lacks the codes to show."""
    return {
        name
        for receipt in receipts
        if receipt.dataset == "hes_apc" and receipt.checked
        for name, history in rules.history.items()
        for stem, codes in (("diag", history.diagnoses), ("opertn", history.procedures))
        if codes
        and (
            stem not in set(receipt.available) - set(receipt.empty)
            or (stem in receipt.truncated and _too_long(codes))
        )
    }


def _needs(dataset: str, event: str, rules: Rules) -> dict[str, Sequence[str]]:
    """The columns that an event needs, each with the codes that it looks for there."""
    certified = event in ("mi", "stroke")
    if dataset == "demographics":
        return {"derived_rfr": [], "rfr_pds_bus_eff_from": []}
    if dataset == "deaths":
        cause = ["s_underlying_cod_icd10"] * (certified or event == "cv_death")
        return dict.fromkeys(["reg_date_of_death", *cause, *["s_cod_code"] * certified], ())
    # Even the deaths need the episodes, since a hospital may record one that is not registered.
    needs: dict[str, Sequence[str]] = dict.fromkeys(
        ["epistat", "epistart", "epiend", "dismeth"], ()
    )
    if event in DEATH_OUTCOMES:
        return needs
    needs |= {"procode5": [], "admimeth": []}
    admission = rules.admissions.get(event)
    if admission is None:
        return needs | {"diag": rules.stroke.codes if event == "stroke" else rules.mi.codes}
    if diagnoses := admission.diagnoses + rules.mi.codes * admission.without_mi:
        needs["diag"] = diagnoses
    if admission.procedures:
        needs["opertn"] = admission.procedures
    return needs


def _too_long(codes: Sequence[str]) -> bool:
    return any(len(code) > 3 for code in codes)


def _listed(outcomes: Sequence[str]) -> str:
    return ", ".join(outcomes)
