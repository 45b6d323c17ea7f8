import re
from dataclasses import replace
from functools import cache

import polars as pl
import pytest

from finesse_sde.core.errors import UsageError
from finesse_sde.features.qrisk3 import DISCLAIMER
from finesse_sde.reports.document import Figure, Section, Table, exhibit_labels, outline
from finesse_sde.reports.paper import checklist, exhibits
from finesse_sde.reports.study_report import study_document
from finesse_sde.results.tables import TableInfo, Tables, write_tables
from tests.reports.paper.packs import KINDS, PACKS, copy_of, paper_of, rewrite, section, words

MODELS_ONLY = ("model_", "selection_", "performance_")
# From the published checklist: each item, and how many lettered parts it has.
TRIPOD_PARTS = {3: 3, 5: 2, 6: 3, 8: 3, 9: 3, 12: 7, 18: 6, 20: 3, 23: 2, 27: 3}


@cache
def stored(kind):
    return paper_of(PACKS / kind)


def captions(blocks):
    return [b.caption for b in outline(blocks) if isinstance(b, Table | Figure)]


def statuses(paper):
    rows = (row.cells for row in paper.checklist.styled_rows if row.style != "heading")
    return {cells[0]: (cells[2], cells[3]) for cells in rows}


def test_the_parts_come_in_a_papers_order():
    titles = [
        block.title for block in stored("protocol").whole.blocks if isinstance(block, Section)
    ]
    assert titles[:5] == ["Key findings", "Methods", "Results", "Statements", "Supplement"]
    assert titles[5:] == ["Model card", "TRIPOD+AI checklist"]


@pytest.mark.parametrize("kind", KINDS)
def test_the_text_cites_every_main_exhibit_and_nothing_that_is_absent(kind):
    paper = stored(kind)
    where = " ".join(place for _, place in statuses(paper).values())

    def cited(text):
        found = set()
        for name, run in re.findall(r"(Table|Figure)s? (S?\d+(?:(?:, | and |–)S?\d+)*)", text):
            for series, first, last in re.findall(r"(S?)(\d+)(?:–S?(\d+))?", run):
                span = range(int(first), int(last or first) + 1)
                found |= {f"{name} {series}{number}" for number in span}
        return found

    in_text = cited(words(paper.manuscript.blocks))
    assert set(exhibit_labels(paper.manuscript.blocks).values()) <= in_text
    assert in_text | cited(where) <= set(exhibit_labels(paper.whole.blocks).values())


def test_every_exhibit_of_the_study_report_is_in_the_paper_once():
    report = captions(study_document(Tables(PACKS / "ccta"), exact=False).blocks)
    paper = captions(stored("ccta").whole.blocks)
    assert report and [paper.count(caption) for caption in report] == [1] * len(report)


def test_every_caption_that_the_paper_looks_for_is_still_in_use():
    shown = [block for kind in KINDS for block in outline(stored(kind).whole.blocks)]
    unused = {key for key in exhibits.CAPTIONS if not any(exhibits.is_a(key, b) for b in shown)}
    # No stored pack exports a model, lacks a table or has two outcomes. Tests below do.
    assert unused <= {"coefficients", "withheld", "other_outcomes"}


def test_an_exported_model_is_pointed_to(tmp_path):
    terms = {"part": "event", "model": "cox", "term": "age", "predictor": "age", "label": "Age"}
    terms |= {"unit": "", "level": "", "centre": "60", "spread": "10", "estimate": "0.05"}
    title = "The Cox model's coefficients: MACE 4 by 10 years"
    info = TableInfo("coefficients_mace4_10y", "Coefficients", "export", title, "", "")
    pack = Tables(copy_of("protocol", tmp_path / "pack", ran=MODELS_ONLY))
    tables = [(each, pack.text(each.name)) for each in pack]
    write_tables([*tables, (info, pl.DataFrame([terms]))], pack.folder)
    paper = paper_of(pack.folder)
    assert "Table S" in words(section(paper.card.blocks, "Availability"))
    assert "Table S" in statuses(paper)["22"][1]


def test_the_results_quote_the_held_out_estimates_of_the_selected_model():
    metrics = pl.read_csv(next((PACKS / "protocol").glob("performance_*_metrics.csv")))
    row = metrics.filter(role="selected", split="holdout", metric="auc").row(0, named=True)
    estimate, lower, upper = (f"{float(row[key]):.3f}" for key in ("estimate", "lower", "upper"))
    results = section(stored("protocol").manuscript.blocks, "Results", "Model performance")
    assert (
        f"in the {row['n']} evaluated held-out patients ({row['n_events']} events), the model had "
        f"an AUC of {estimate} (95% CI {lower}–{upper})"
    ) in words(results)
    table = next(block for block in results if isinstance(block, Table))
    assert "held-out" in table.styled_rows[0].cells[0]
    assert table.styled_rows[1].cells[3] == f"{estimate} ({lower}–{upper})"


def test_one_outcome_leads_and_the_author_may_choose_it(tmp_path):
    source = Tables(PACKS / "protocol")
    info = next(each for each in source if each.name.endswith("_metrics"))
    tables = [(source.info("disclosure_rules"), None)]
    for name, outcome in {"a": "Non-fatal stroke", "b": "Stroke"}.items():
        label = f"{outcome} by 5 years"
        renamed = replace(info, name=f"performance_{name}_metrics", title=f"Performance: {label}")
        tables.append((renamed, source.text(info.name).with_columns(outcome_label=pl.lit(label))))
    write_tables(tables, tmp_path)
    paper = paper_of(tmp_path)
    findings = words(section(paper.manuscript.blocks, "Key findings"))
    assert "Non-fatal stroke by 5 years" in findings and "Stroke" not in findings
    assert "The selected models of the other outcomes" in captions(paper.manuscript.blocks)
    supplement = captions([paper.supplement])
    assert "Discrimination and calibration: Stroke by 5 years" in supplement
    assert "AUC of each model: Non-fatal stroke by 5 years" in supplement
    assert "AUC of each model: Stroke by 5 years" not in supplement

    chosen = paper_of(tmp_path, "stroke").manuscript
    assert chosen.title.startswith("Predicting stroke")
    assert "Non-fatal" not in words(section(chosen.blocks, "Key findings"))
    with pytest.raises(UsageError, match="“Non-fatal stroke” and “Stroke”"):
        paper_of(tmp_path, "mace3")


def test_the_methods_follow_the_released_settings(tmp_path):
    pack = copy_of("protocol", tmp_path / "pack", ran=("model_methods", "reclassification_"))
    rewrite(
        pack / "model_methods.csv", "80% for development and 20%", "70% for development and 30%"
    )
    rewrite(pack / "model_methods.csv", "Seed,", "Novelty,A new step\nSeed,")
    rewrite(next(pack.glob("*_rule.csv")), "3 points", "4 points")
    methods = words(section(paper_of(pack).manuscript.blocks, "Methods"))
    assert "split at random, 70% for development and 30% held out" in methods
    assert "Novelty: a new step." in methods
    assert "more than 4 percentage points" in methods


@pytest.mark.parametrize(
    ("kind", "said", "unsaid"),
    [
        ("protocol", ["Hospital Episode", "QRISK3", "SHAP", "Landmarks"], ["frozen", "polar"]),
        ("external", ["frozen", "random-effects"], ["split at random", "SHAP", "Held-out"]),
        ("ccta", ["Radiomic", "mRMR"], ["Hospital Episode", "QRISK3", "censoring", "Kaplan"]),
        ("pet", ["polar maps", "censoring"], ["Hospital Episode", "QRISK3", "split at random"]),
    ],
)
def test_the_methods_describe_only_what_ran(kind, said, unsaid):
    methods = words(section(stored(kind).manuscript.blocks, "Methods"))
    assert [phrase for phrase in said + unsaid if phrase in methods] == said


def test_a_ready_table_leaves_the_cohort_and_outcome_to_the_authors(tmp_path):
    paper = paper_of(copy_of("protocol", tmp_path / "pack", ran=MODELS_ONLY))
    assert "stress echo" not in paper.manuscript.title + words(paper.manuscript.blocks)
    found = statuses(paper)
    assert {found[item][0] for item in ("6b", "7", "8a", "8c")} == {checklist.AUTHORS}
    assert found["12c"][0] == checklist.MET


def test_an_exhibit_explains_the_markers_that_it_shows():
    notes = {
        block.caption: " ".join(block.footnotes)
        for block in outline(stored("protocol").manuscript.blocks)
        if isinstance(block, Table | Figure)
    }
    assert notes["Flow of patients through the study"].endswith("Key: * is a count under 10.")
    assert "[c] is kept back" in notes["Characteristics of the cohort"]
    assert "Key:" not in notes["Performance of the model and its comparators"]


def test_only_the_abbreviations_in_use_are_spelled_out():
    spelled = words(section(stored("ccta").manuscript.blocks, "Statements", "Abbreviations"))
    assert "mRMR, minimum redundancy" in spelled and "MACE" not in spelled


def test_the_manuscript_carries_qrisk3s_disclaimer():
    assert DISCLAIMER in words(stored("protocol").manuscript.blocks)


def test_the_checklist_has_the_published_items():
    expected = [
        f"{item}{letter}"
        for item in range(1, 28)
        for letter in "abcdefg"[: TRIPOD_PARTS.get(item, 0)] or [""]
    ]
    assert list(statuses(stored("protocol"))) == expected
    assert len(expected) == 52


def test_every_place_that_the_checklist_names_exists_in_some_paper():
    where = " ".join(place for kind in KINDS for _, place in statuses(stored(kind)).values())
    for under in checklist.items().values():
        for item in under.values():
            assert all(place in where for place in item.sections)
            assert {*item.exhibits, item.unless} <= {*exhibits.CAPTIONS, ""}


def test_the_checklist_follows_the_kind_of_study():
    developed, validated = statuses(stored("protocol")), statuses(stored("external"))
    for item in ("12d", "12f", "23b", "24"):
        assert (developed[item][0], validated[item][0]) == (checklist.NOT_APPLICABLE, checklist.MET)
    for item in ("12a", "12c"):
        assert (developed[item][0], validated[item][0]) == (checklist.MET, checklist.NOT_APPLICABLE)
    for item in ("3a", "17", "18a", "19", "25"):
        assert developed[item] == (checklist.AUTHORS, "")


def test_an_item_whose_table_is_withheld_is_not_claimed(tmp_path):
    pack = copy_of("external", tmp_path / "pack", ran=("external_",))
    next(pack.glob("external_centres_*")).unlink()
    paper = paper_of(pack)
    assert statuses(paper)["23b"][0] == statuses(paper)["23a"][0] == checklist.AUTHORS
    assert re.search(r"tables were withheld \(Table S\d+\)", words(paper.manuscript.blocks))


def test_the_card_warns_of_miscalibration_and_of_no_external_validation():
    external, internal = (
        words(section(stored(kind).card.blocks, "Cautions")) for kind in ("external", "protocol")
    )
    assert "predicted risks were too low" in external
    assert "another hospital" in internal and "another hospital" not in external


def test_a_release_of_the_index_alone_still_makes_a_paper(tmp_path):
    names = [path.stem for path in (PACKS / "protocol").glob("*.csv") if path.stem != "index"]
    paper = paper_of(copy_of("protocol", tmp_path / "pack", withheld=names))
    assert captions(paper.whole.blocks) == ["Tables withheld", ""]
    assert "Possibly synthetic" in paper.manuscript.marking.title


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_a_checker_may_reject_any_one_table(kind, tmp_path):
    for info in Tables(PACKS / kind):
        paper = paper_of(copy_of(kind, tmp_path / info.name, withheld=[info.name]))
        (withheld,) = (b for b in outline([paper.supplement]) if exhibits.is_a("withheld", b))
        assert info.title in [row.cells[0] for row in withheld.styled_rows]
        assert not re.search(r"\(\)|\bNone\b|\bnan\b| \.|\.\.", words(paper.manuscript.blocks))


def test_the_key_findings_take_the_auc_and_the_nri_from_one_split(tmp_path):
    nri_file = "reclassification_mace4_10y_nri.csv"
    rows = pl.read_csv(PACKS / "protocol" / nri_file).filter(
        baseline="QRISK3, recalibrated", rule="Minimum change of 3 points and review flag"
    )
    findings = words(section(stored("protocol").manuscript.blocks, "Key findings"))
    assert f"improvement of {rows.filter(split='holdout')['estimate'][0]:.3f}" in findings
    assert "out-of-fold" not in findings

    pack = copy_of("protocol", tmp_path / "pack", ran=(*MODELS_ONLY, "reclassification_"))
    rewrite(pack / nri_file, "0.0551,-0.0676,0.222", "[c],[c],[c]")
    blocks = paper_of(pack).manuscript.blocks
    assert "reclassif" not in words(section(blocks, "Key findings"))
    assert "on out-of-fold predictions" in words(section(blocks, "Results", "Reclassification"))


@pytest.mark.parametrize("kind", ["protocol", "ccta", "pet"])
def test_every_sentence_and_exhibit_on_performance_names_its_split(kind):
    metric = re.compile(r"\bAUC\b|\bNRI\b|[Cc]alibration|reclassifi|annual mortality|Kaplan")
    split = re.compile(r"out-of-fold|held-out|training set", re.IGNORECASE)
    paper = stored(kind)
    findings = words(section(paper.manuscript.blocks, "Key findings"))
    results = words(section(paper.manuscript.blocks, "Results"))
    texts = [s for s in re.split(r"(?<=\.)\s", f"{findings}\n{results}") if re.search(r"\d\.\d", s)]
    for block in outline(paper.whole.blocks):
        if isinstance(block, Figure):
            labels = (text.get_text() for axes in block.chart.axes for text in axes.texts)
            texts.append(" ".join([block.caption, *block.footnotes, *labels]))
    on_performance = list(filter(metric.search, texts))
    assert len(on_performance) > 5
    assert [text for text in on_performance if not split.search(text)] == []


def test_a_single_risk_band_is_left_out_with_the_sentence_that_cites_it():
    bands = pl.read_csv(PACKS / "ccta" / "performance_test_bands.csv")
    assert set(bands.select("sensitivity", "specificity").rows()) == {(1, 0)}
    paper = stored("ccta")
    assert "Risk bands: Ischaemia, test set" not in captions(paper.whole.blocks)
    assert "Sensitivity and specificity" not in words(paper.manuscript.blocks)
