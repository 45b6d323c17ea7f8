"""Runs a made-up delivery as far as its outcomes, and reads the results by person index."""

import json

from tests.commands import finesse


def run_to_outcomes(delivery):
    return finesse("run", delivery.save(), "--until", "outcomes")


def get_end_dates(delivery, outcome, status="event"):
    """Run the job, and return the end date of each person with `status`, by their index."""
    result = run_to_outcomes(delivery)
    assert result.code == 0, result.output
    return read_end_dates(delivery, outcome, status)


def read_end_dates(delivery, outcome, status="event"):
    rows = delivery.result("outcomes").filter(outcome=outcome, status=status)
    return {delivery.ids.index(key): day for key, day in rows.select("study_id", "end_date").rows()}


def get_refusal(delivery):
    """Run the job, and return its error on one line."""
    result = run_to_outcomes(delivery)
    assert result.code in (2, 3), result.output
    return " ".join(result.output.split())


def read_tallies(delivery):
    """Return each file's non-zero row counts, which must sum to the rows read."""
    verdict = json.loads((delivery.work / "restricted/extracts/verdict.json").read_text())
    assert all(sum(file["tally"].values()) == file["rows_read"] for file in verdict["files"])
    return {
        file["file"]: {name: count for name, count in file["tally"].items() if count}
        for file in verdict["files"]
    }
