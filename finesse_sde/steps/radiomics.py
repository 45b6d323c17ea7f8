"""Extracts radiomic features from the scan of each person in the cohort."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures.process import BrokenProcessPool

import polars as pl
from joblib import cpu_count

from finesse_sde.core.errors import DataRefused, located
from finesse_sde.core.parallel import in_parallel
from finesse_sde.core.spreadsheet import write_csv
from finesse_sde.imaging.radiomics.cache import keep_only
from finesse_sde.imaging.radiomics.cases import Case, CaseCache, Problem, Scan
from finesse_sde.imaging.radiomics.manifest import read_manifest
from finesse_sde.imaging.radiomics.publishing import extraction_results, extraction_warnings
from finesse_sde.results.storage import save_results
from finesse_sde.runner.fingerprints import code_hash
from finesse_sde.runner.step import StepContext

# A full-size scan can take 1 to 2 GB, so a large machine is not filled unless the job asks.
_DEFAULT_WORKERS = 4
_SCANS_PER_WORKER = 8
_PROBLEMS_SHOWN = 10


def extract(context: StepContext) -> None:
    job, given = context.job, context.job.inputs.scans
    assert given
    source, columns = ("table", []) if job.inputs.table else ("cohort", ["se_date"])
    people = job.folder.restricted / f"{source}.parquet"
    cohort = pl.read_parquet(people, columns=["study_id", *columns], glob=False)
    cache = CaseCache(context.cache, job.ccta.extraction, code_hash(CaseCache.__module__))
    # Before anything can be refused, so that whoever has left the cohort goes whatever follows.
    keep_only(cache.folder, cohort["study_id"])
    manifest = read_manifest(given, cohort, job.key_file)
    keep_only(cache.folder, [scan.study_id for scan in manifest.scans])

    measured = _without_copies(_measure_all(context, cache, manifest.scans))
    cases = [each for each in measured if isinstance(each, Case)]
    keep_only(cache.folder, [case.scan.study_id for case in cases])
    problems = manifest.problems + [each for each in measured if isinstance(each, Problem)]
    problems.sort(key=lambda problem: problem.line)
    remarks = _remarks(given.path.name, problems, manifest.strangers)
    if not cases:
        summary = f"{given.path.name}: nobody in the cohort has a usable scan."
        raise DataRefused("\n  ".join([summary, *remarks]))
    context.warnings += remarks + extraction_warnings(cases, job.ccta.extraction)

    features = pl.DataFrame([{"study_id": case.scan.study_id} | case.features for case in cases])
    features.sort("study_id").write_parquet(context.output("restricted/radiomics.parquet"))
    rows = [(problem.line, problem.study_id, problem.text) for problem in problems]
    schema = {"line": pl.Int64, "study_id": pl.String, "problem": pl.String}
    unused = pl.DataFrame(rows, schema, orient="row")
    write_csv(unused.drop("study_id"), context.output("restricted/scan_problems.csv"))
    unused.write_parquet(context.output("restricted/scan_problems.parquet"))
    results = extraction_results(cases, job.ccta.extraction)
    save_results(results, context.output(f"restricted/results/{context.step.name}"))


def _measure_all(
    context: StepContext, cache: CaseCache, scans: Sequence[Scan]
) -> list[Case | Problem]:
    workers = context.job.ccta.workers or min(cpu_count(), _DEFAULT_WORKERS)
    measured: list[Case | Problem] = []
    for start in range(0, len(scans), size := workers * _SCANS_PER_WORKER):
        context.progress(f"{start:,} of {len(scans):,} scans")
        measured += _measure(cache, scans[start : start + size], workers)
    return measured


def _measure(cache: CaseCache, scans: Sequence[Scan], workers: int) -> list[Case | Problem]:
    """If one scan brings down its worker, each is tried again alone."""
    try:
        return in_parallel(cache.measure, ((scan,) for scan in scans), workers)
    except BrokenProcessPool, MemoryError:
        if len(scans) > 1:
            return [each for scan in scans for each in _measure(cache, [scan], workers)]
    text = "Reading the scan crashed or ran out of memory. Check the files, or crop the image."
    return [Problem(scans[0].line, scans[0].study_id, text)]


def _without_copies(measured: list[Case | Problem]) -> list[Case | Problem]:
    """One scan under two IDs is somebody else's, and could be both trained and tested on."""
    uses = Counter(each.source for each in measured if isinstance(each, Case))
    text = "The same image and mask are listed for another patient. Correct the manifest."
    return [
        Problem(each.scan.line, each.scan.study_id, text)
        if isinstance(each, Case) and uses[each.source] > 1
        else each
        for each in measured
    ]


def _remarks(file: str, problems: Sequence[Problem], strangers: int) -> list[str]:
    lines: dict[str, list[int]] = {}
    for problem in problems:
        lines.setdefault(problem.text, []).append(problem.line)
    remarks = [
        located(
            text,
            f"({len(found):,} scans left out, from this line on)." if found[1:] else "(Left out.)",
            file=file,
            line=found[0],
        )
        for text, found in list(lines.items())[:_PROBLEMS_SHOWN]
    ]
    if len(problems) > len(remarks):
        remarks.append("restricted/scan_problems.csv lists every scan that was left out.")
    if strangers:
        remarks.append(
            f"{file}: The cohort lacks {strangers:,} of its IDs, so those were not read."
        )
    return remarks
