"""Loads a YAML file of settings, and explains its mistakes by line."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, get_args

import yaml
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, ValidationInfo

from finesse_sde.core.errors import UsageError, located

MAX_SETTINGS_BYTES = 1_000_000


class Settings(BaseModel):
    """A section of a settings file. Unknown keys are errors."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    return (info.context or {}).get("folder", Path()) / path.expanduser()


RelativePath = Annotated[Path, AfterValidator(_beside_the_file)]
"""A path that is relative to the settings file which names it."""

Name = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,59}$")]
"""A name that is safe in a file name and as a column name."""


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, which YAML would otherwise settle in silence."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, value in node.value:
            if key.value == "values" and isinstance(value, yaml.MappingNode):
                # These keys are cell text: YAML would parse `010` as 8, and `On` as true.
                for cell_text, _ in value.value:
                    if isinstance(cell_text, yaml.ScalarNode):
                        cell_text.tag = self.DEFAULT_SCALAR_TAG
            if str(key.value) in seen:
                raise _RepeatedKey(problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


class _RepeatedKey(yaml.MarkedYAMLError):
    pass


# Dates stay text, so that an impossible one is reported with its key.
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def load_settings[SettingsType: Settings](path: Path, model: type[SettingsType]) -> SettingsType:
    if not path.is_file():
        raise UsageError(f"{path} is not a file. `finesse init DIR` writes a job and a policy.")
    if path.stat().st_size > MAX_SETTINGS_BYTES:
        raise UsageError(f"{path.name} is over 1 MB, so it is not a settings file.")
    content = path.read_bytes()
    try:
        values = yaml.load(content, _Loader)
    except yaml.YAMLError as error:
        raise UsageError(_explain_syntax(path, error)) from None
    if not isinstance(values, dict | None):
        raise UsageError(f"{path.name} is not a settings file: it must hold `key: value` lines.")
    try:
        return model.model_validate(values or {}, context={"folder": path.absolute().parent})
    except ValidationError as error:
        tree = yaml.compose(content, _Loader)
        messages = [
            located(*_explain_value(model, item), file=path.name, line=_line_of(tree, item["loc"]))
            for item in error.errors()[:10]
        ]
        raise UsageError("\n".join(" ".join(each.split()) for each in messages)) from None


def check_settings[SettingsType: Settings](values: Any, model: type[SettingsType]) -> SettingsType:
    """A section that a caller of the Python interface passed, as a dict."""
    if not isinstance(values, dict | model):
        raise UsageError("Give the settings as a dict, laid out as they are in a job file.")
    try:
        return model.model_validate(values)
    except ValidationError as error:
        messages = [" ".join(_explain_value(model, item)) for item in error.errors()[:10]]
        raise UsageError("\n".join(messages)) from None


def _explain_syntax(path: Path, error: yaml.YAMLError) -> str:
    mark = getattr(error, "problem_mark", None)
    if isinstance(error, _RepeatedKey):
        problem, remedy = "This key is given twice.", "Keep one of them."
    elif mark is None:
        problem, remedy = "This is not UTF-8 text.", "Save it again as UTF-8."
    else:
        problem = "This is not valid YAML."
        remedy = "Indent with spaces, close each bracket, and put paths in single quotes."
    return located(problem, remedy, file=path.name, line=mark.line + 1 if mark else None)


def _explain_value(model: type[Settings], error: Mapping[str, Any]) -> tuple[str, str]:
    """The problem, and its remedy."""
    key = ".".join(str(part) for part in error["loc"])
    if error["type"] == "extra_forbidden":
        near = difflib.get_close_matches(
            str(error["loc"][-1]), _keys_beside(model, error["loc"]), n=1
        )
        problem = f"`{key}` is not a setting here."
        remedy = f"Did you mean `{near[0]}`?" if near else "Remove it."
    elif error["type"] == "missing":
        problem, remedy = f"`{key}` is missing.", "Add it."
    elif error["type"] == "string_pattern_mismatch":
        problem = f"`{key}` is not a plain name."
        remedy = "Use up to 60 lower-case letters, digits and underscores, starting with a letter."
    else:
        problem = f"`{key}`:" if key else ""
        remedy = error["msg"].removeprefix("Value error, ").rstrip(".") + "."
    return problem, remedy


def _keys_beside(model: type[Settings], place: Sequence[str | int]) -> list[str]:
    """The keys of the section that holds `place`."""
    for key in place[:-1]:
        if field := model.model_fields.get(str(key)):
            model = next(_sections_in(field.annotation), model)
    return list(model.model_fields)


def _sections_in(annotation: Any) -> Iterator[type[Settings]]:
    if isinstance(annotation, type) and issubclass(annotation, Settings):
        yield annotation
    for inner in get_args(annotation):
        yield from _sections_in(inner)


def _line_of(node: yaml.Node | None, keys: Sequence[str | int]) -> int | None:
    line = None
    for key in keys:
        children = node.value if isinstance(node, yaml.MappingNode) else []
        for name, child in children:
            if name.value == key:
                line, node = name.start_mark.line + 1, child
    return line
