"""`finesse score`, on synthetic patients."""

import itertools
import json
import re
import shutil
from dataclasses import replace

import polars as pl
import pytest
import yaml

import finesse_sde as fs
from finesse_sde.core.errors import DataRefused
from finesse_sde.core.files import files_under
from finesse_sde.features.qrisk3 import DISCLAIMER
from finesse_sde.features.qrisk3_inputs import INPUTS
from finesse_sde.linkage.pseudonyms import pseudonyms, read_key
from finesse_sde.models.storage import load_model, save_model
from tests.commands import finesse
from tests.models.cohorts import simulate
from tests.studies.external.sites import QUICK, restricted, succeed, write_job

NUMBERS = ["9990000018", "9990000026", "9990000034"]
LEAST = {"date_of_birth": "16/06/1975", "se_date": "15/06/2020", "sex": "F"}
WELL = {
    **LEAST,
    **dict.fromkeys(INPUTS),
    **{"bmi": 24, "sle": "No"},
    **{"prior_cad": "No", "hr_peak": 160, "history_admissions": 0, "smoking": "never"},
    **{f"wms_{stage}_{n:02}": 1 for stage in ("rest", "low", "peak") for n in range(1, 18)},
}


class Site:
    """A job that scores with the home site's model, in a folder of its own."""

    def __init__(self, home, folder):
        self.folder, self.job = folder, folder / "job.yaml"
        shutil.copy(home.with_name("synthetic.key"), folder)
        self.register([{}])
        self.settings = yaml.safe_load(home.read_text())
        self.settings["scoring"] = {"model": str(restricted(home) / "models")}
        self.settings["inputs"] = {"stress_echo": {"path": "register.csv"}}
        self.with_inputs()

    def with_inputs(self, **inputs):
        self.settings["inputs"] |= inputs
        write_job(self.job, self.settings)

    def register(self, changes, name="register.csv"):
        usual = LEAST if name == "register.csv" else WELL
        rows = [{"nhs_number": n} | usual | each for n, each in zip(NUMBERS, changes, strict=False)]
        pl.DataFrame(rows, infer_schema_length=None).write_csv(self.folder / name)
        return self.folder / name

    def score(self, *changes, pages=False):
        return fs.score(self.job, self.register(changes, "new.csv"), pages=pages)

    def study_id(self, number):
        return pseudonyms(pl.Series([number]), read_key(self.folder / "synthetic.key")).item()

    def everything_written(self):
        files = [file for file in (self.folder / "work").rglob("*") if file.is_file()]
        tables = [pl.read_parquet(f).write_json() for f in files if f.suffix == ".parquet"]
        return "".join([*tables, *(f.name + f.read_text("utf-8", "replace") for f in files)])


@pytest.fixture
def site(home, tmp_path):
    return Site(home, tmp_path)


def test_a_register_row_gets_the_risk_that_it_has_in_the_cohort(home, site):
    register = pl.read_csv(home.with_name("stress_echo.csv"), infer_schema=False).head(300)
    features = pl.read_parquet(restricted(home) / "features.parquet")
    register.write_csv(site.folder / "new.csv")
    scores = fs.score(site.job, site.folder / "new.csv", impute=True, pages=False).scores
    both = features.join(
        scores.unique(["study_id", "se_date"], keep="none"), ["study_id", "se_date"]
    )
    stored = load_model(restricted(home) / "models/mace3_10y/cox.json")
    assert len(both) > 270
    expected = stored.model.predict(both.with_columns(history_admissions=None))
    assert both["risk"].to_numpy() == pytest.approx(expected)
    baseline = stored.baselines["qrisk3_recalibrated"].predict(both)
    assert both["baseline_risk"].to_numpy() == pytest.approx(baseline, nan_ok=True)
    changes = both["reasons"].list.eval(pl.element().struct.field("change")).list.sum()
    assert (changes + both["typical_risk"]).to_numpy() == pytest.approx(expected)


ILL = {"date_of_birth": "01/01/1937", "sex": "M", "prior_cad": "Yes", "hr_peak": 80, "bmi": 79}
ISCHAEMIC = {f"wms_peak_{n:02}": 2 for n in (1, 7, 13)}


def test_flags_cautions_and_reasons(site):
    batch = site.score({}, ILL, ISCHAEMIC | {"indication": "valve", "bmi": None})
    table = pl.read_csv(batch.folder / "scores.csv")
    well, ill, ischaemic = table.to_dicts()
    assert (well["category"], well["review"], well["outside_training"]) == ("Low", None, None)
    assert (ill["model_category"], ill["review"]) == (
        "High",
        "High risk, but no ischaemic segments",
    )
    assert ill["category"] == ill["baseline_category"]
    assert "Body mass index" in ill["outside_training"]
    assert re.search(r"Age: 83 years \(\+\d", ill["main_reasons"])
    assert "Age: 44 years (-" in well["main_reasons"]
    assert ischaemic["review"] == "Low risk, but 3 or more ischaemic segments"
    assert (ischaemic["missing"], ischaemic["not_eligible"]) == (
        "Body mass index",
        "It was not a test for ischaemia",
    )
    assert "Tests with a value outside the training data: 1." in batch.warnings
    assert not table["horizons_disagree"].any()
    assert set(table["notice"]) == {"For research use only."}
    assert (batch.folder / "QRISK3_DISCLAIMER.txt").read_text("utf-8").strip() == DISCLAIMER


@pytest.mark.slow
def test_a_score_does_not_depend_on_the_rest_of_the_file(site):
    together, alone = site.score(ILL, {}, ISCHAEMIC).scores, site.score(ILL).scores
    assert alone.drop("reasons").row(0) == pytest.approx(together.drop("reasons").row(0))


def test_a_test_with_almost_nothing_recorded_gets_no_risk(site):
    empty = dict.fromkeys(WELL) | LEAST
    batch = site.score(empty, pages=True)
    assert batch.scores.select("risk", "category", "review").row(0) == (None, None, None)
    assert "Not scored." in (batch.folder / "line-00002.html").read_text("utf-8")


def test_a_value_that_the_job_fills_in_raises_no_flag(site):
    site.settings["scoring"]["missing_predictors"] = {"ischaemic_segments": 0}
    site.with_inputs()
    unscored = {name: None for name in WELL if name.startswith("wms_")}
    assert site.score(ILL | unscored).scores.select("model_category", "review").row(0) == (
        "High",
        None,
    )


def with_eight_risks(home, site):
    """The one model under four outcomes, each with a higher risk at 5 years than at 10."""
    stored = load_model(restricted(home) / "models/mace3_10y/cox.json")
    raised = replace(stored.model.calibration, intercept=stored.model.calibration.intercept + 1)
    earlier = replace(stored.model, horizon=5.0, calibration=raised)
    files = []
    for outcome, model in itertools.product("abcd", (earlier, stored.model)):
        files.append(f"{len(files)}.json")
        save_model(
            replace(stored, outcome=outcome, outcome_events=[], model=model),
            site.folder / "models" / files[-1],
        )
    index = {"questions": [{"winner": "cox", "files": {"cox": file}} for file in files]}
    (site.folder / "models/index.json").write_text(json.dumps(index))
    site.settings["scoring"] = {"model": "models"}
    site.with_inputs()


def test_a_risk_never_falls_at_a_later_horizon(home, site):
    with_eight_risks(home, site)
    batch = site.score({}, ILL)
    early, late = (batch.scores.filter(horizon=years) for years in (5, 10))
    assert (early["unpooled_risk"] > late["unpooled_risk"]).all()
    mean = ((early["unpooled_risk"] + late["unpooled_risk"]) / 2).to_list()
    assert early["risk"].to_list() == late["risk"].to_list() == pytest.approx(mean)
    # The categories follow the pooled risk, at the five-year cuts of 5% and 10%.
    names = [["Low", "Intermediate", "High"][(risk >= 0.05) + (risk >= 0.1)] for risk in mean]
    assert early["model_category"].to_list() == names
    assert pl.read_csv(batch.folder / "scores.csv")["horizons_disagree"].all()
    assert (
        "Tests whose risks were pooled, as a later or broader one came out lower: 2."
        in batch.warnings
    )


def test_a_nested_outcome_is_never_scored_above_the_broader_one(home, site):
    stored = load_model(restricted(home) / "models/mace3_10y/cox.json")
    assert stored.outcome_events == ["cv_death", "mi", "nonfatal_mi", "stroke"]
    lowered = replace(stored.model.calibration, intercept=stored.model.calibration.intercept - 1)
    model = replace(stored.model, calibration=lowered)
    broader = replace(stored, outcome="mace4", outcome_events=[], model=model)
    for name, saved in (("mace3.json", stored), ("mace4.json", broader)):
        save_model(saved, site.folder / "models" / name)
    questions = [{"winner": "cox", "files": {"cox": f"mace{size}.json"}} for size in (3, 4)]
    (site.folder / "models/index.json").write_text(json.dumps({"questions": questions}))
    site.settings["scoring"] = {"model": "models"}
    site.with_inputs()
    scores = site.score({}, ILL).scores
    narrow, broad = (scores.filter(outcome=name) for name in ("mace3", "mace4"))
    assert (narrow["unpooled_risk"] > broad["unpooled_risk"]).all()
    assert narrow["risk"].to_list() == broad["risk"].to_list()
    assert scores["horizons_disagree"].all()


def test_the_busiest_summary_prints_on_one_page_and_shows_the_segments(home, site, page):
    with_eight_risks(home, site)
    batch = site.score(
        ILL | {"poor_images": "Yes", "sle": None, "wms_rest_02": 3, "wms_low_02": 3}, pages=True
    )
    page.goto((batch.folder / "line-00002.html").as_uri())
    text = " ".join(page.inner_text("body").split())
    for words in (
        "For research use only",
        "Flagged for clinical review",
        "Outside the training",
        "The models disagree",
        "would have excluded",
        "Missing, and filled in",
    ):
        assert words in text
    assert " ".join(DISCLAIMER.split()) in text
    scores = page.locator("svg text").all_text_contents()
    assert (scores.count("3"), scores.count("–")) == (2, 17)
    assert len(re.findall(rb"/Type\s*/Page\b", page.pdf(prefer_css_page_size=True))) == 1


def test_scores_are_restricted_audited_and_free_of_identifiers(site):
    tests = site.register([{"surname": "Zzyzx"}, {"nhs_number": "9990000027"}], "9990000018.csv")
    succeed("score", site.job, tests)
    written = site.everything_written()
    assert site.study_id(NUMBERS[0]) in written
    assert not re.search(r"999 ?000|Zzyzx|1975-06-16|16/06/1975", written)
    assert [zone.name for zone in (site.folder / "work/synthetic").glob("[a-z]*")] == ["restricted"]
    entry = json.loads((site.folder / "work/audit/trail.jsonl").read_text("utf-8"))
    assert (entry["action"], entry["details"]["scores"]) == ("score", "scores/001")
    assert "scores/001" in succeed("audit", site.folder / "work")


def test_an_nhs_number_given_as_a_study_id_is_never_written(site):
    given = [{"nhs_number": None, "study_id": each} for each in ("A1", "999 000 0026", NUMBERS[0])]
    assert list(site.score(*given).scores["study_id"]) == ["A1", site.study_id(NUMBERS[0])]


def opt_out_by_list(site):
    (site.folder / "out.txt").write_text(site.study_id(NUMBERS[0]).upper())
    site.with_inputs(opt_outs="out.txt")


def opt_out_in_the_register(site):
    site.register([{"opted_out": "Yes"}, {}])


def opt_out_nationally(site):
    site.register([{}, {}, {}])
    (site.folder / "reply.dat").write_text("\n".join(NUMBERS[1:]))
    site.with_inputs(opt_out_reply="reply.dat")


@pytest.mark.parametrize("opt_out", [opt_out_by_list, opt_out_in_the_register, opt_out_nationally])
def test_someone_who_opts_out_leaves_old_scores_and_is_not_scored_again(site, opt_out):
    earlier = site.score({}, {}, pages=True).folder
    opt_out(site)
    # The job has no extracts, so even a run that stops at once must have done it.
    assert finesse("run", site.job).code == 2
    assert site.study_id(NUMBERS[0]) not in site.everything_written()
    assert [file.name for file in earlier.glob("*.html")] == ["line-00003.html"]
    assert list(site.score({}, {}).scores["study_id"]) == [site.study_id(NUMBERS[1])]


def test_a_listed_opt_out_is_honoured_even_if_the_register_cannot_be_read(site):
    site.score({}, {})
    opt_out_by_list(site)
    (site.folder / "register.csv").write_text("")
    assert finesse("run", site.job).code == 2
    assert site.study_id(NUMBERS[0]) not in site.everything_written()


@pytest.mark.slow
def test_workers_write_the_same_batch(site, monkeypatch):
    alone = site.score({}, ILL, ISCHAEMIC, pages=True).folder
    monkeypatch.setattr("finesse_sde.steps.score._PAGES_IN_A_TASK", 1)
    monkeypatch.setattr("finesse_sde.steps.score._TASKS_AT_ONCE", 2)
    monkeypatch.setattr("finesse_sde.models.explanation._TASK_FOR_SUMS", 2)
    site.settings["analysis"]["workers"] = 2
    site.with_inputs()
    shared = site.score({}, ILL, ISCHAEMIC, pages=True).folder
    for name in ("scores.csv", *(f"line-0000{line}.html" for line in "234")):
        assert (shared / name).read_bytes() == (alone / name).read_bytes()


def test_an_opt_out_in_a_new_file_reaches_the_old_scores(site):
    site.score({}, {})
    batch = site.score({"opted_out": "Yes"}, {}, {"opted_out": "perhaps"})
    assert list(batch.scores["line"]) == [3]
    assert site.study_id(NUMBERS[0]) not in site.everything_written()


def test_a_column_that_the_file_lacks_is_an_error_unless_it_is_handled(site):
    pl.read_csv(site.register([{}], "new.csv")).drop("hr_peak").write_csv(site.folder / "new.csv")
    refused = finesse("score", site.job, site.folder / "new.csv")
    assert (refused.code, "needs: target_hr_percent." in refused.output) == (3, True)
    assert not list(restricted(site.job).glob("scores/*"))
    imputed = succeed("score", site.job, site.folder / "new.csv", "--impute", "--no-pages")
    assert "Filled in for everyone: target_hr_percent." in imputed


def write_with_headings(site, **headings):
    """Write a test with both conditions, under other headings. `None` drops the column."""
    path = site.register([dict.fromkeys(headings, "Yes")], "new.csv")
    tests = pl.read_csv(path).drop(name for name, heading in headings.items() if not heading)
    tests.rename({name: heading for name, heading in headings.items() if heading}).write_csv(path)
    return path


def score_baseline(site, path, impute=False, **settings):
    write_job(site.job, site.settings | {"scoring": site.settings["scoring"] | settings})
    return fs.score(site.job, path, impute=impute, pages=False).scores["baseline_risk"].item()


def test_qrisk3_is_never_computed_without_a_column_that_training_had(site):
    path = write_with_headings(site, atrial_fibrillation="AF", chronic_kidney_disease="CKD")
    expected = score_baseline(site, path)
    write_with_headings(site, atrial_fibrillation="AF", chronic_kidney_disease="Renal")
    with pytest.raises(DataRefused, match=r"`Renal`.*chronic_kidney_disease: Its heading"):
        score_baseline(site, path, impute=True)
    assert score_baseline(site, path, columns={"chronic_kidney_disease": "Renal"}) == expected
    write_with_headings(site, atrial_fibrillation="AF", chronic_kidney_disease=None)
    with pytest.raises(DataRefused, match=r"missing_predictors: \{chronic_kidney_disease: impute"):
        score_baseline(site, path)
    fillings = {"chronic_kidney_disease": True}
    assert score_baseline(site, path, missing_predictors=fillings) == expected
    assert score_baseline(site, path, impute=True) < expected


def test_a_model_that_records_no_columns_refuses_only_unread_flags(home, site):
    stored = load_model(restricted(home) / "models/mace3_10y/cox.json")
    model_path = site.folder / "old.json"
    save_model(replace(stored, qrisk3_columns=None), model_path)
    path = write_with_headings(site, migraine="Headaches")
    with pytest.raises(DataRefused, match="`Headaches`"):
        score_baseline(site, path, model=str(model_path))
    assert score_baseline(site, path, model=str(model_path), unused=["Headaches"]) > 0


@pytest.mark.slow
def test_new_tests_have_the_headings_and_units_of_the_register(site):
    expected = site.score({"bmi": None, "weight_kg": 90.718474, "height_cm": 170}).scores["risk"]
    layout = {"columns": {"weight_kg": "Pounds"}, "units": {"weight_kg": "lb"}}
    site.with_inputs(stress_echo={"path": "register.csv"} | layout)
    given = {"bmi": None, "Pounds": 200, "height_cm": 170}
    site.register([given])
    assert site.score(given).scores["risk"].item() == pytest.approx(expected.item())


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["register.csv", "--family", "tree"], 2, "is not a model"),
        (["register.csv", "--model", "."], 2, "holds no model"),
        (["register.csv", "--model", "register.csv"], 3, "No column is headed format_version"),
        (["nowhere.csv"], 2, "nowhere.csv"),
        (["headings.csv"], 3, "It has no tests"),
        (["anonymous.csv"], 3, "no `nhs_number` or `study_id`"),
    ],
)
def test_bad_usage_is_explained(site, monkeypatch, arguments, code, words):
    monkeypatch.chdir(site.folder)
    pl.read_csv("register.csv").clear().write_csv("headings.csv")
    pl.read_csv("register.csv").drop("nhs_number").write_csv("anonymous.csv")
    finished = finesse("score", site.job, *arguments)
    assert (finished.code, words in finished.output) == (code, True), finished.output


@pytest.mark.parametrize(
    "family", ["logistic", pytest.param("gradient_boosting", marks=pytest.mark.slow)]
)
def test_a_ready_tables_model_scores_by_that_tables_names(tmp_path, family):
    frame, target, _ = simulate(500, missing=0.1)
    frame = frame.rename({"noise": "line"}).with_row_index("Patient")
    frame.with_columns(died=(target.event == 1).astype(int)).write_csv(tmp_path / "table.csv")
    table = {"path": "table.csv", "id": "Patient", "event": "died", "predictors": frame.columns[1:]}
    settings = {"name": "t", "inputs": {"table": table}, "analysis": QUICK | {"models": [family]}}
    job = write_job(tmp_path / "job.yaml", settings)
    assert "has no model yet" in finesse("score", job, tmp_path / "table.csv").output
    succeed("run", job, "--until", "train")
    new = frame.head(5)
    new.with_columns(pl.col("smoking").str.to_uppercase()).write_csv(tmp_path / "new.csv")
    batch = fs.score(job, tmp_path / "new.csv")
    model = load_model(restricted(job) / f"models/event/{family}.json").model
    assert batch.scores["risk"].to_numpy() == pytest.approx(model.predict(new))
    assert len(list(batch.folder.glob("*.html"))) == 5


@pytest.mark.parametrize("has_journal", [True, False])
def test_an_edited_table_of_scores_is_kept_and_reported(site, has_journal):
    edited, unedited = (site.score({}, {}).folder / "scores.csv" for _ in range(2))
    restricted = edited.parents[2]
    if not has_journal:
        (restricted / ".written").unlink()
    edited.write_text(content := edited.read_text() + "my note\n")
    opt_out_by_list(site)
    finished = finesse("run", site.job)
    assert (finished.code, "001/scores.csv. Remove their rows" in finished.output) == (3, True)
    assert [path.read_text() for path in files_under(restricted / "edited")] == [content]
    assert site.study_id(NUMBERS[0]) not in edited.read_text() + unedited.read_text()


def test_a_mistyped_opt_out_stops_scoring(site):
    (site.folder / "out.txt").write_text(site.study_id(NUMBERS[0])[1:])
    site.with_inputs(opt_outs="out.txt")
    finished = finesse("score", site.job, site.register([{}, {}], "new.csv"))
    assert (finished.code, "allow_unmatched" in finished.output) == (3, True)
