"""Pins the Python names that are written to files. Names may be added, but never changed."""

from dataclasses import fields

import pytest
from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from finesse_sde.models.storage import StoredModel
from finesse_sde.results import kinds
from finesse_sde.results.tables import TableInfo
from finesse_sde.review.ledger import Release
from finesse_sde.review.trail import Mark
from finesse_sde.settings.disclosure import DisclosureRules

# The keys of each JSON object in a model's file, by its path. `[kind]` selects a union's member.
MODEL_KEYS = {
    "": "format_version outcome outcome_label outcome_events horizon_in_years baselines model "
    "qrisk3_columns",
    "baselines": "name horizon calibration",
    "baselines.calibration": "intercept slope",
    "model": "family horizon hyperparameters preprocessing scorers calibration reference",
    "model.calibration": "intercept slope",
    "model.preprocessing": "inputs imputer",
    "model.preprocessing.inputs": "name kind centre scale low high levels",
    "model.preprocessing.imputer[neighbours]": "donors",
    "model.preprocessing.imputer[normal]": "mean covariance",
    "model.scorers[linear]": "coefficients intercept",
    "model.scorers[network]": "weights offsets activation output",
    "model.scorers[network].output[linear]": "coefficients intercept",
    "model.scorers[cause_specific]": "event competing",
    "model.scorers[cause_specific].event": "coefficients centre baseline",
    "model.scorers[cause_specific].competing": "coefficients centre baseline",
    "model.scorers[trees]": "sizes left right feature threshold value patients sums_to",
}
MODEL_ENUM_VALUES = {
    "model.preprocessing.inputs.kind": "number flag category",
    "model.scorers[network].activation": "tanh cos",
    "model.scorers[trees].sums_to": "risk log_odds",
}


class OpaqueArraySchemaGenerator(GenerateJsonSchema):
    """NumPy arrays have no JSON schema, and no keys to pin."""

    def handle_invalid_for_json_schema(self, schema, error_info):
        return {}


def walk_schema(schema, definitions, path=""):
    """Yield the path and the keys or enum values of each object or enum in a JSON `schema`."""
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    properties = schema.get("properties", {})
    if kind := properties.get("kind", {}).get("const"):
        path += f"[{kind}]"
    if names := properties or schema.get("enum"):
        yield path.lstrip("."), set(names)
    for key, child in properties.items():
        yield from walk_schema(child, definitions, f"{path}.{key}")
    members = [*schema.get("anyOf", []), *schema.get("oneOf", [])]
    for child in (*members, schema.get("items"), schema.get("additionalProperties")):
        if isinstance(child, dict):
            yield from walk_schema(child, definitions, path)


def test_a_stored_model_keeps_its_keys_and_enum_values():
    schema = TypeAdapter(StoredModel).json_schema(schema_generator=OpaqueArraySchemaGenerator)
    names = dict(walk_schema(schema, schema["$defs"]))
    missing = {
        path: absent
        for path, expected in (MODEL_KEYS | MODEL_ENUM_VALUES).items()
        if (absent := set(expected.split()) - names.get(path, set()))
    }
    assert missing == {}


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        pytest.param(
            [field.name for field in fields(Release)],
            "name job time files people_sha256 key_check cohort claims_sha256",
            id="ledger entry",
        ),
        pytest.param(Mark._fields, "trail number hash", id="last audit entry"),
        pytest.param(
            [field.name for field in fields(TableInfo)],
            "name kind section title description population notes",
            id="columns of index.csv",
        ),
        pytest.param(
            dir(kinds),
            "Notes Flow Characteristics LifeTables Estimates Metrics Terms RegressionTerms "
            "Coefficients Importances RiskBands Reclassification",
            id="kinds in index.csv",
        ),
        pytest.param(
            DisclosureRules.model_fields,
            "preset threshold round_to hide_zeros marker min_candidates min_events "
            "significant_figures allow_coefficients audit_nodes",
            id="rules of a pack",
        ),
    ],
)
def test_a_stored_record_keeps_its_names(names, expected):
    assert set(expected.split()) - set(names) == set()
