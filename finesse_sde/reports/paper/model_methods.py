"""The parts of the methods section on models, from the settings that each step published."""

import re
from collections import defaultdict

from finesse_sde.core.wording import listed
from finesse_sde.reports.document import Block
from finesse_sde.reports.formats import grouped, in_sentence
from finesse_sde.reports.paper.design import Design
from finesse_sde.reports.paper.prose import for_authors, in_frames, lowered, paragraph
from finesse_sde.reports.sections import reclassification

_SEED = {"Seed": "The random seed was {}."}
_DEVELOPMENT = _SEED | {
    "Models": "The kinds of model fitted were: {}.",
    "Split": "Patients were split at random, {}.",
    "Cross-validation": "Cross-validation was {}.",
    "Search": "The search for hyperparameters was {}.",
    "Selection": "Predictors were selected by {}.",
    "Missing values": "Missing values were replaced by {}.",
    "Class balancing": "Classes were balanced by {}.",
    "Censoring": "To allow for censoring, {}.",
    "Calibration": "Each model was calibrated by {}.",
    "Winner": "One model was chosen by a fixed rule: {}.",
}
_HYBRID = _SEED | {
    "Split": _DEVELOPMENT["Split"],
    "Cross-validation": "Cross-validation ran {}.",
    "Radiomic features": "Radiomic features were selected in three steps: {}.",
    "Clinical variables": "The clinical variables kept were {}.",
    "Models": "The models were {}.",
    "Tuning": "Each was tuned by a {}.",
    "Missing values": "Missing values were handled by {}.",
    "Class balancing": _DEVELOPMENT["Class balancing"],
}
_RADIOMICS = {
    "Region": "Radiomic features were extracted from {}.",
    "Voxels": "Voxels were {}.",
    "Bin width": "Grey levels were binned at {}.",
    "Features": "The features numbered {}.",
    "Filter scale": "The filters’ scale was {}.",
}
_EXTERNAL = _SEED | {
    "Frozen model": "The model was frozen before validation: {}.",
    "Source": "Risks were calculated from {}.",
    "Cohort": "The cohort came from {}.",
    "Missing values": "Missing values were {}.",
    "Missing predictors": "Predictors that the cohort lacked were handled thus: {}.",
    "Censoring": _DEVELOPMENT["Censoring"],
    "Recalibration": "The model was then recalibrated by {}.",
}
_PET_NETWORK = (
    "Patients scanned before {test_from} formed the training set, and the rest the test set. A "
    "convolutional network estimated annual mortality. One network was trained for each of "
    "{folds} folds, with {channels} channels, batches of {batch} and a learning rate of "
    "{learning_rate}, for up to {epochs} epochs, stopping after {patience} without improvement. "
    "It was compared with percent ischaemia, flow reserve and a logistic model with the terms "
    "{logistic_terms}. Risks by the horizon were evaluated in the patients scanned at least that "
    "long before the end of follow-up. The random seed was {seed}."
)
_MEASURES = (
    "Discrimination was measured by the area under the {roc} (AUC), and overall accuracy by the "
    "Brier score. Calibration was assessed by the ratio of observed to expected events, the "
    "calibration slope and calibration plots, and clinical utility by decision curves."
)
_CENSORING = (
    "Measures were weighted by the inverse probability of censoring, and any competing event "
    "counted as no event."
)
_PAIRED = (
    "Models were compared on the same patients, by the difference in AUC, the "
    "integrated discrimination improvement (IDI) and the net reclassification improvement (NRI)."
)
_SPLITS = {
    "train": "Training predictions come from models that saw those patients, and flatter them.",
    "cv": "Out-of-fold predictions come from models that did not see the patient.",
    "holdout": "Held-out patients took no part in fitting or choosing a model.",
}


def parts(design: Design) -> dict[str, list[Block]]:
    return {
        "Model development": _development(design),
        "External validation": _external(design),
        "Model evaluation": _evaluation(design),
        "Reclassification": _reclassification(design),
        "What the test adds": _each_analysis(design, "added_value_methods"),
        "Sensitivity analyses": _each_analysis(design, "sensitivity_methods"),
    }


def imaging(design: Design) -> list[Block]:
    found = paragraph(*in_frames(design.report.settings("radiomics_methods"), _RADIOMICS))
    if pet := design.report.settings("pet_methods"):
        found += paragraph(
            "The network read seven polar maps from each patient’s first scan, averaged to "
            f"{pet['grid'].replace('x', 'rings by')} angles, with sex, volumes and shape."
        )
    return found


def comparators(design: Design) -> list[str]:
    if not design.develops or not any("qrisk3_recalibrated" in a.labels for a in design.analyses):
        return []
    return [
        "Since it predicts another endpoint, the main comparator was QRISK3 recalibrated within "
        "the training folds, with the published score and the test’s result beside it."
    ]


def _development(design: Design) -> list[Block]:
    if not design.develops:
        return []
    settings = design.report.settings("model_methods")
    if families := settings.get("Models"):
        settings["Models"] = listed(map(lowered, families.split(", ")))
        if ", " not in families:
            settings.pop("Winner", None)
    sentences = in_frames(settings, _DEVELOPMENT)
    encoding = (
        "Numbers were centred and scaled, and categories coded as indicators. Each model gives a "
        "patient’s risk as a probability."
    )
    half = len(sentences) // 2
    found = paragraph(*sentences[:half], encoding * bool(sentences)) + paragraph(*sentences[half:])
    found += paragraph(*in_frames(design.report.settings("ccta_methods"), _HYBRID))
    if pet := design.report.settings("pet_methods"):
        found += paragraph(_PET_NETWORK.format_map(pet))
    return found or [for_authors("the table of settings was not released, so describe them.")]


def _external(design: Design) -> list[Block]:
    settings = design.report.settings("external_methods")
    if models := settings.get("Frozen model"):
        settings["Frozen model"] = "; ".join(map(lowered, models.split("; ")))
    return paragraph(
        *in_frames(settings, _EXTERNAL),
        "Performance was also estimated in each centre, and pooled by random-effects meta-analysis."
        * design.ran("external_centres_"),
    )


def _evaluation(design: Design) -> list[Block]:
    analyses = design.analyses
    if not analyses:
        return []
    draws = design.report.setting("evaluation_methods", "Bootstrap")
    splits = {split for analysis in analyses for split in analysis.splits}
    groupings = grouped((row for a in analyses for row in a.records("subgroups")), "grouping")
    return [
        *paragraph(
            _MEASURES.format(roc="time-dependent " * design.is_timed + "ROC curve"),
            _CENSORING * design.is_timed,
            _PAIRED * any(analysis.records("comparisons") for analysis in analyses),
        ),
        *paragraph(
            *(words for split, words in _SPLITS.items() if split in splits),
            "Intervals allow for the sampling of patients, and not for refitting the models.",
            f"Bootstrap intervals used {draws}." * bool(draws),
            f"To assess fairness, performance was compared by "
            f"{listed(map(in_sentence, groupings))}; no model was adjusted to equalise it."
            * bool(groupings),
            "Predictors’ contributions were described by SHAP values." * design.ran("shap_"),
        ),
    ]


def _reclassification(design: Design) -> list[Block]:
    questions = reclassification.questions(design.report)
    if not questions:
        external = (i for i in design.report if i.name.startswith("external_reclassification_"))
        how = dict.fromkeys(lowered(info.description) for info in external)
        return paragraph(*(f"Patients were reclassified {words}" for words in how))
    first = questions[0].setting
    cuts = {
        f"{listed(each.setting('cuts').split(', '))} at {each.setting('horizon')} years": None
        for each in questions
    }
    return paragraph(
        f"Risks were put in {listed(map(in_sentence, first('categories').split(', ')))} "
        f"categories, at these cuts: {'; '.join(cuts)}.",
        "Each patient started in the category of recalibrated QRISK3, and moved to the model’s "
        f"only if their risk changed by more than {first('minimum change')}.".replace(
            " point", " percentage point"
        ),
        "A patient at high risk with no ischaemic segment, or at low risk with three or more, was "
        "flagged for clinical review and not moved. Patients with no QRISK3 score were left out of "
        "the comparison, and counted. The NRI is given before and after each part of this rule.",
    )


def _each_analysis(design: Design, table: str) -> list[Block]:
    """A sentence that three analyses or more have in common is said once, with their names."""
    methods = {
        name: re.split(r"(?<=\.) ", text) for name, text in design.report.settings(table).items()
    }
    users = defaultdict(list)
    for name, (_, *later) in methods.items():
        for sentence in later:
            users[sentence].append(f"“{name}”")
    shared = {sentence: names for sentence, names in users.items() if len(names) > 2}
    found = []
    for name, (first, *later) in methods.items():
        found += paragraph(f"{name}: {lowered(first)}", *(s for s in later if s not in shared))
    for sentence, names in shared.items():
        found += paragraph(f"For {listed(names)}, {lowered(sentence)}")
    return found
