"""Jobs whose only step writes a pack about exactly the people that a test names."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import polars as pl

from finesse_sde.core.workspace import StudyFolder
from finesse_sde.disclosure.pack_format import FORMAT_VERSION
from finesse_sde.results.tables import TableInfo, write_tables
from finesse_sde.runner.step import Step
from finesse_sde.settings.policy import load_policy
from finesse_sde.studies import running
from tests.commands import finesse

CHECKER_ONLY = "CHECKER-ONLY"
EVERYONE, DEATHS = "cohort/sizes", "events/death"


def people(*spans):
    return [f"person-{number}" for span in spans for number in span]


def training_workspace(folder):
    (folder / "work").mkdir(parents=True, exist_ok=True)
    (folder / "work" / "policy.yaml").write_text("training: true\n")
    return folder / "work"


@dataclass
class Study:
    workspace: Path
    name: str = "study"

    @property
    def job(self):
        return self.workspace.parent / f"{self.name}.yaml"

    @property
    def folder(self):
        return StudyFolder(self.workspace, self.name)

    @property
    def releases(self):
        return sorted(load_policy(self.workspace).releases.glob("*"))

    def write_job(self):
        self.job.write_text(
            f"name: {self.name}\nworkspace: {self.workspace.name}\n"
            "inputs: {table: {path: none.csv, id: id, event: event, predictors: [age]}}\n"
        )

    def run(self, cohort=(range(100),), deaths=(range(30),), by="analyst", **settings):
        sets = {EVERYONE: people(*cohort), DEATHS: people(*deaths)} | settings.pop("sets", {})
        rules = load_policy(self.workspace).disclosure.model_dump()
        settings |= {"sets": sets, "rules": rules}
        step = Step("pack", "Pack", "tests.review.packs:write_pack", settings=settings)
        self.write_job()
        with mock.patch.object(running, "plan", lambda job: [step]):
            finished = self("run", by=by)
        assert finished.code == 0, finished.output
        return finished

    def __call__(self, command, *options, by=None):
        return finesse(command, self.job, *options, *(["--as", by] if by else []))

    def approve(self, *options):
        for checker in ("first", "second"):
            finished = self("approve", *options, by=checker)
            assert finished.code == 0, finished.output

    def release(self, **pack):
        """Run, approve twice and ask for the release."""
        self.run(**pack)
        self.approve()
        return self("release")


def write_pack(context):
    settings = context.step.settings
    sets, title = settings["sets"], settings.get("title", "People")
    behind = {"sizes": [EVERYONE], "events": [key for key in sets if key != EVERYONE]}
    tables = [
        (
            TableInfo(name, "Flow", "cohort", title, "Made-up counts.", "Everyone"),
            pl.DataFrame(
                {
                    "group": [settings.get("label", "All")] * len(keys),
                    "n": [5 * round(len(sets[key]) / 5) for key in keys],
                }
            ),
        )
        for name, keys in behind.items()
    ]
    review = context.output("review")
    write_tables(tables, review)
    (review / "report.html").write_text(f"<h1>Report</h1><p>{tables[0][1]['n'][0]} people</p>")
    files = [
        _facts(review / f"{name}.csv", title, sets=keys, flags=settings.get("flags", []))
        for name, keys in behind.items()
    ]
    files += [
        _facts(review / "index.csv", "Index", audit=None),
        _facts(review / "report.html", "Report", audit=None, sources=["sizes.csv", "events.csv"]),
    ]
    pack = context.output("restricted/pack")
    pack.mkdir()
    withheld = [{"name": "rare", "title": "A rare outcome", "reason": "Too few events."}]
    facts = {"rules": settings["rules"], "files": files, "withheld": withheld, "cohort": "made up"}
    (pack / "facts.json").write_text(json.dumps({"format_version": FORMAT_VERSION} | facts))
    (pack / "claims.json").write_text(json.dumps({"made": [], "nestings": []}))
    everyone = pl.DataFrame({"study_id": sorted(set().union(*sets.values()))})
    everyone.with_columns(
        pl.col("study_id").is_in(members).alias(key) for key, members in sets.items()
    ).write_parquet(pack / "people.parquet")
    if traits := settings.get("traits"):
        pl.DataFrame(
            {"study_id": sets[EVERYONE], "se_date": traits, "age": 60, "sex": "female"}
        ).write_parquet(context.output("restricted/cohort.parquet"))


def _facts(path, title, **others):
    ranges = [{"quantity": CHECKER_ONLY, "low": 1, "high": 9, "candidates": 3}]
    return {
        "file": path.name,
        "sha256": hashlib.sha256(path.read_bytes()).hexdigest(),
        "title": title,
        "description": "Made-up counts.",
        "population": "Everyone",
        "kind": "Flow",
        "result": path.stem,
        "sources": [],
        "rules_applied": ["Counts are rounded."],
        "repairs": [CHECKER_ONLY],
        "flags": [],
        "audit": {"status": "repaired", "checked": 1, "required": 3, "ranges": ranges},
        "curve_gaps": [{"outcome": CHECKER_ONLY, "group": "All", "gap_points": 1.25}],
        "sets": [],
    } | others
