"""Who was studied, in sentences."""

from finesse_sde.core.wording import listed
from finesse_sde.evaluation.descriptive.groups import POSITIVE
from finesse_sde.reports.characteristics import group_sizes
from finesse_sde.reports.document import Block
from finesse_sde.reports.formats import Record, interval, number, value
from finesse_sde.reports.paper.design import Design
from finesse_sde.reports.paper.exhibits import Citations
from finesse_sde.reports.paper.prose import paragraph
from finesse_sde.results.kinds import EVERYONE
from finesse_sde.results.tables import WITHHELD

_CHARACTERISTICS = ("table1", "external_case_mix", "pet_characteristics", "ccta_by_outcome")


def cohort_sentences(design: Design, cite: Citations | None = None) -> list[str]:
    report, refer = design.report, cite or (lambda *_: "")
    flow = {
        r["reason"]: number(r["n"]) for r in report.records("pet_flow") or report.records("flow")
    }
    described = next(filter(None, map(report.records, _CHARACTERISTICS)), [])
    sizes, sentences = group_sizes(described), []
    if flow and flow["assessed"] not in (flow["included"], WITHHELD):
        sentences.append(
            f"Of about {flow['assessed']} patients assessed, {flow['included']} were included"
            f"{refer('flow')}."
        )
    elif flow:
        sentences.append(f"We included {flow['included']} patients{refer('flow')}.")
    elif EVERYONE in sizes:
        sentences.append(f"The cohort had {number(sizes[EVERYONE]['n'])} patients.")
    if traits := _traits(described):
        sentences.append(f"{traits[0].upper()}{traits[1:]}{refer('characteristics')}.")
    for row in report.records("follow_up", group=EVERYONE, metric="median_follow_up"):
        if value(row["estimate"]) is not None:
            years = number(row["estimate"], 1)
            sentences.append(f"Median follow-up was {years} years{refer('follow_up')}.")
    return sentences


def _traits(described: list[Record]) -> str:
    overall = {row["variable"]: row for row in described if row["group"] == EVERYONE}
    traits = []
    if (age := overall.get("Age (years)")) and value(age["median"]) is not None:
        quartiles = interval(age["median"], age["lower_quartile"], age["upper_quartile"], 0)
        traits.append(
            f"the median age was {quartiles.replace(' (', ' years (interquartile range ')}"
        )
    shares = {
        "were male": overall.get("Male sex"),
        "had a positive test": group_sizes(described).get(POSITIVE),
    }
    traits += [
        f"{number(row['percent'], unit='%')} {words}"
        for words, row in shares.items()
        if row and value(row["percent"]) is not None
    ]
    return listed(traits)


def participants(design: Design, cite: Citations) -> list[Block]:
    sentences = cohort_sentences(design, cite)
    is_cited = any(cite("characteristics") in sentence for sentence in sentences)
    return paragraph(
        *sentences,
        "" if is_cited else cite.pointer("Their characteristics", "characteristics"),
        cite.pointer("Missing values", "missing", "predictors"),
        cite.pointer("Differences from the development patients", "shift"),
    )
