"""One outcome's modelling beside a plain scikit-learn, scikit-survival and SHAP script.

The peer is `benchmarks/plain_analysis.py`, and needs nothing more installed. Both sides tune all
eight families in nested cross-validation on a synthetic cohort, and explain each. The search and
the number of patients explained are small, so that the peer ends in minutes.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
from joblib.externals.loky import get_reusable_executor

import finesse_sde as fs
from benchmarks import plain_analysis
from benchmarks.record import record
from finesse_sde.core.parallel import in_parallel
from finesse_sde.models.cohort import load_cohort
from finesse_sde.models.explanation import explain
from finesse_sde.models.inputs import encode, learn_inputs
from finesse_sde.models.question import Question
from finesse_sde.models.validation import validate
from finesse_sde.settings.analysis import FAMILY_NAMES, Analysis
from finesse_sde.settings.job import load_job
from finesse_sde.stats.scores import weighted_auc
from finesse_sde.synthetic.study import synthesise

SETTINGS = Analysis(trials=3, inner_folds=3, shap_patients=20)


def cohort():
    with tempfile.TemporaryDirectory() as folder:
        study = synthesise(Path(folder) / "study", patients=2400, seed=2)
        fs.run(study.job_file, until="features", quiet=True)
        loaded = load_cohort(load_job(study.job_file), ["mace3"])
    rows, target = Question(loaded.outcomes[0], 10.0).target.take_eligible()
    return loaded.features[list(loaded.labels)][rows], target


def main():
    frame, target = cohort()

    started = time.perf_counter()
    result = validate(frame, target, FAMILY_NAMES, SETTINGS)
    patients = frame[: SETTINGS.shap_patients]
    in_parallel(explain, ((model, patients) for model in result.models.values()), None)
    ours = time.perf_counter() - started

    # Each side pays for starting its own workers.
    get_reusable_executor().shutdown()
    started = time.perf_counter()
    x = encode(learn_inputs(frame), frame)
    their_risks = plain_analysis.analyse(x, target, result.folds, SETTINGS)
    theirs = time.perf_counter() - started

    development = target.take(np.flatnonzero(result.development))
    our_auc, their_auc = (
        np.array(
            [
                weighted_auc(
                    risks[name][result.development], development.cases, development.weights
                )
                for name in FAMILY_NAMES
            ]
        )
        for risks in (result.risks, their_risks)
    )
    for row in zip(FAMILY_NAMES, our_auc.round(3), their_auc.round(3), strict=True):
        print(*row)
    record(
        "analysis",
        work=f"Tune, cross-validate and explain eight models: {frame.height:,} patients, "
        f"{SETTINGS.trials} trials, {SETTINGS.folds} by {SETTINGS.inner_folds} folds",
        ours=ours,
        peer="scikit-learn, scikit-survival and SHAP script",
        peer_seconds=theirs,
        target="4x, with AUC within 0.01",
        note=f"Synthetic. Cross-validated AUC of the best model: {our_auc.max():.3f} against "
        f"{their_auc.max():.3f}; mean of the eight: {our_auc.mean():.3f} against "
        f"{their_auc.mean():.3f}.",
    )


if __name__ == "__main__":
    main()
