import subprocess
import sys

import polars as pl
import pytest
from pandera.config import ValidationDepth, config_context
from pandera.errors import SchemaErrors

from finesse_sde.contracts.checks import QUARANTINED, RowRule, check_column, check_rows
from finesse_sde.contracts.pandera_schemas import build_column_schema
from finesse_sde.contracts.schema import load_contract
from finesse_sde.extracts.source import LINE

PROGRAM = """
import logging

import great_expectations as gx

from finesse_sde.contracts.expectations import Measure
from finesse_sde.contracts.suites import open_runner

context = gx.get_context(mode="ephemeral")
with open_runner() as runner:
    results = runner.check_measures([Measure("link_rate", 0.5, ""), Measure("link_rate", 1, "")])
assert [result.passed for result in results] == [False, True]

assert gx.data_context.project_manager.get_current_project() is context
assert logging.getLogger("great_expectations").propagate
context.data_sources.add_sqlite("own", connection_string="sqlite://")
print(*context.data_sources.all())
"""


def test_users_context_is_undisturbed_by_a_validation():
    process = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert process.stdout.strip() == "own", process.stderr


@pytest.mark.parametrize(
    "setting", [{"validation_enabled": False}, {"validation_depth": "SCHEMA_ONLY"}]
)
def test_rows_are_checked_however_pandera_is_set(setting):
    rows = pl.DataFrame({LINE: [2, 3], "age": [40, -1]})
    rule = RowRule("age", "must be positive", pl.col("age") > 0, QUARANTINED)
    with config_context(**setting):
        _, faults = check_rows(rows, [rule])
    assert faults["line"].to_list() == [3]


@pytest.mark.parametrize(
    ("contract", "name", "valid_value", "invalid_values"),
    [
        ("stress_echo", "lvef", 55.0, [95.0, "55"]),
        ("stress_echo", "sex", "male", ["other"]),
        ("stress_echo", "nhs_number", "9990000018", ["9990000019", None]),
        ("hes_apc", "diag_01", "I214", ["214"]),
    ],
)
def test_column_schema_enforces_the_contract(contract, name, valid_value, invalid_values):
    schema = build_column_schema(load_contract(contract).columns[name])
    with config_context(validation_depth=ValidationDepth.SCHEMA_AND_DATA):
        schema.validate(pl.DataFrame({"value": [valid_value]}))
        for value in invalid_values:
            values = [valid_value, None] if value is None else [value]
            with pytest.raises(SchemaErrors):
                schema.validate(pl.DataFrame({"value": values}), lazy=True)


def test_failed_validation_logs_no_value(caplog, capsys, recwarn):
    caplog.set_level("DEBUG")
    cells = pl.DataFrame({LINE: [2], "text": ["9990000019"]})
    _, faults = check_column(cells, load_contract("stress_echo").columns["nhs_number"], "f.csv")
    assert faults["line"].to_list() == [2]
    messages = [str(warning.message) for warning in recwarn]
    assert "9990000019" not in f"{faults.rows()}{caplog.text}{capsys.readouterr()}{messages}"
