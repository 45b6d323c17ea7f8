"""What kind of study the tables come from, and which of its questions leads."""

import re
from collections.abc import Iterable
from functools import cached_property

from finesse_sde.core.errors import UsageError
from finesse_sde.core.wording import listed
from finesse_sde.reports.formats import grouped, in_sentence
from finesse_sde.reports.sections.performance_source import Analysis
from finesse_sde.reports.source import Report
from finesse_sde.results.kinds import EVERYONE
from finesse_sde.results.performance import SECTION as PERFORMANCE


class Design:
    def __init__(self, report: Report, outcome: str = "") -> None:
        self.report = report
        self.analyses = Analysis.all_in(report)
        # A withheld table still shows that its analysis ran.
        self._listed = [*report, *report.absent]
        self.is_linked = self.ran("definitions")
        self.is_external = self.ran("external_")
        self.is_ccta = self.ran("ccta_")
        self.is_pet = self.ran("pet_")
        self.develops = self.ran("model_methods") or self.is_ccta or self.is_pet
        self.has_model = (
            self.develops or self.is_external or any(i.section == PERFORMANCE for i in self._listed)
        )
        self.is_timed = self.is_linked or self.is_pet or self._has_horizon
        self.outcome = self._leading_outcome(outcome)
        """The outcome that the main text reports, and `question` its first horizon."""
        self.question = next((q for q in self.questions if outcome_of(q) == self.outcome), "")
        self.other_questions = [q for q in self.questions if outcome_of(q) != self.outcome]

    def ran(self, prefix: str) -> bool:
        return any(info.name.startswith(prefix) for info in self._listed)

    @property
    def _has_horizon(self) -> bool:
        return any(re.search(r" by (time )?\d", question) for question in self.questions)

    @cached_property
    def questions(self) -> list[str]:
        """Each outcome and horizon that was modelled, in the job's order."""
        titles = (i.subject for i in self._listed if i.section == PERFORMANCE)
        return list(dict.fromkeys(map(question_of, titles)))

    def _leading_outcome(self, asked: str) -> str:
        """By default the first that was modelled, or else MACE 3, or else the first."""
        totals = grouped(self.report.records("outcome_totals", group=EVERYONE), "outcome")
        names = {rows[0]["outcome_label"]: name for name, rows in totals.items()}
        choices = list(dict.fromkeys(map(outcome_of, self.questions))) or sorted(
            names, key=lambda label: names[label] != "mace3"
        )
        for label in choices:
            if asked.casefold() in ("", label.casefold(), names.get(label)):
                return label
        if asked:
            offered = listed(f"“{label}”" for label in choices) or "none"
            raise UsageError(f"--outcome is not among this release’s outcomes: {offered}.")
        return ""

    @cached_property
    def leading(self) -> list[Analysis]:
        """The analyses of the leading outcome, which the main text reports."""
        return [a for a in self.analyses if outcome_of(question_of(a.label)) == self.outcome]

    @cached_property
    def tested(self) -> list[Analysis]:
        """Those that judge the first question in patients who took no part in development."""
        first = [a for a in self.leading if question_of(a.label) == self.question]
        return list(filter(is_independent, first)) or first

    @property
    def population(self) -> str:
        if self.is_pet:
            return "after PET myocardial perfusion imaging"
        if self.is_ccta:
            return "in patients having coronary CT angiography"
        return "after stress echocardiography" if self.is_linked else ""

    @property
    def aim(self) -> str:
        if self.is_external:
            return "external validation of a prediction model"
        if self.has_model:
            return "development and internal validation of a prediction model"
        return "a cohort study with linked national records"

    @property
    def title(self) -> str:
        subject = "Outcomes"
        if self.has_model:
            subject = f"Predicting {in_sentence(self.outcome) or 'outcomes'}"
        return f"{subject} {self.population}".strip() + f": {self.aim}"

    @property
    def objective(self) -> str:
        outcomes = dict.fromkeys(map(outcome_of, self.questions))
        horizons = dict.fromkeys(q.removeprefix(outcome_of(q)).strip() for q in self.questions)
        questions = listed(map(in_sentence, outcomes)) or "the outcome"
        questions += f" {listed(horizons).removesuffix(' of PET')}".rstrip()
        if self.is_external:
            aim = f"validate a frozen model of {questions} in a new cohort"
        elif self.has_model:
            aim = f"develop and internally validate models that predict {questions}"
        else:
            aim = "estimate the rates and cumulative risks of death and cardiovascular events"
        return f"We aimed to {aim} {self.population}".strip() + "."

    def on_leading_outcome(self, sentences: Iterable[str]) -> list[str]:
        """Leaves out those about a model of another outcome."""

        def outcome_in(sentence: str) -> str:
            named = (q for q in self.questions if q.casefold() in sentence.casefold())
            # The longest, since one outcome's name may end another's.
            return outcome_of(max(named, key=len, default=self.outcome))

        return [sentence for sentence in sentences if outcome_in(sentence) == self.outcome]


def is_independent(analysis: Analysis) -> bool:
    return not {"external", "holdout"}.isdisjoint(analysis.splits)


def question_of(label: str) -> str:
    """An analysis's label, less the part that tells it from others of the same question."""
    return re.sub(r", (training set|test set|after recalibration)$", "", label)


def outcome_of(question: str) -> str:
    return re.sub(r" (by (time \S+|\S+ years?)|within .+ of PET)$", "", question)
