"""Stata and SPSS files. A labelled value is read as its label, and a user-missing one as empty."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from finesse_sde.extracts.in_memory import MAX_CELLS, InMemorySource
from finesse_sde.extracts.source import LINE, TypeHint, header_key

SPSS_SIGNATURE = re.compile(rb"\$FL[23]")
# Before release 13: the format's number, the byte order, and the file type.
STATA_SIGNATURE = re.compile(rb"<sta|[\x68-\x73][\x01\x02]\x01")

_NEGATIVE_LABEL = re.compile(
    r"(?i)\b(no|not|non|none|never|alive|survived|censored|absent|negative|free)\b"
)


class LabelledFile(InMemorySource):
    def __init__(self, path: Path, known: Collection[str], is_stata: bool) -> None:
        super().__init__(path)
        self._values, self._metadata = self._parse_file(is_stata)
        names = self._values.columns
        self.labels = [label or "" for label in self._metadata.column_labels]
        name_keys = set(map(header_key, names))
        self.header = [
            label if _is_label_preferred(name, label, known, name_keys) else name
            for name, label in zip(names, self.labels, strict=True)
        ]
        texts = [self._format_column(name).alias(str(n)) for n, name in enumerate(names)]
        self._rows = pl.DataFrame(texts).with_columns((pl.int_range(pl.len()) + 1).alias(LINE))

    def _parse_file(self, is_stata: bool) -> tuple[pl.DataFrame, Any]:
        import pyreadstat

        read = pyreadstat.read_dta if is_stata else pyreadstat.read_sav
        try:
            _, metadata = read(self.path, metadataonly=True, output_format="dict")
            self._check_width(len(metadata.column_names))
            row_limit = MAX_CELLS // max(1, len(metadata.column_names))
            if (metadata.number_rows or 0) > row_limit:
                self.refuse(f"It has more than {MAX_CELLS:,} cells.", "Save it as CSV.")
            # pyreadstat knows only some of the display formats that Stata has for a date.
            formats = [text or "" for text in metadata.original_variable_types.values()]
            values, metadata = read(
                self.path,
                output_format="polars",
                extra_date_formats=[text for text in formats if re.match(r"%-?t?d", text)],
                extra_datetime_formats=[text for text in formats if re.match(r"%-?t[cC]", text)],
            )
        except pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeDecodeError:
            self.refuse(
                f"This {'Stata' if is_stata else 'SPSS'} file is truncated, damaged, or not in "
                "the encoding that it declares.",
                "Copy it again, or save it as Unicode.",
            )
        return pl.DataFrame(values), metadata

    def _format_column(self, name: str, kept_codes: Collection[str] = ()) -> pl.Series:
        values = self._values[name]
        # In double precision, a single-precision 3.2 is 3.200000047683716.
        is_single = self._metadata.readstat_variable_types[name] == "float"
        if is_single and values.dtype.is_float():
            values = values.cast(pl.Float32)
        text = values.cast(pl.String)
        if values.dtype.is_float():
            text = text.str.strip_suffix(".0")
        labels = self._metadata.variable_value_labels.get(name, {})
        by_code = {str(code).removesuffix(".0"): label for code, label in labels.items()}
        return text.replace({code: by_code[code] for code in by_code.keys() - set(kept_codes)})

    def keep_codes(self, position: int, texts: Collection[str]) -> None:
        name = self._values.columns[position]
        labels = self._metadata.variable_value_labels.get(name, {}).values()
        codes = {text.removesuffix(".0") for text in texts if text not in labels}
        self._rows = self._rows.with_columns(self._format_column(name, codes).alias(str(position)))

    def apply_type_hints(self, hints: Mapping[int, TypeHint]) -> None:
        for position, hint in hints.items():
            name = self._values.columns[position]
            values, labels = self._values[name], self._metadata.variable_value_labels.get(name, {})
            if not values.dtype.is_numeric():
                continue
            # Eight digits are YYYYMMDD. A day number could count from 1960 or, if imported, 1900.
            if hint == "date" and (values.abs() < 1_000_000).sum() > values.count() / 2:
                self.refuse(
                    f"Column {position + 1} holds numbers with no daily date format.",
                    "Give it one, as `format NAME %td` does in Stata, and save the file again.",
                )
            # With Alive as 0 and Dead as 1, the codes are right and the labels need no `coding`.
            negated = {code for code, label in labels.items() if _NEGATIVE_LABEL.search(label)}
            is_binary = ((values == 0) | (values == 1)).all()
            if hint == "binary" and is_binary and negated & {0, 1} == {0}:
                codes = self._format_column(name, ("0", "1"))
                self._rows = self._rows.with_columns(codes.alias(str(position)))


def _is_label_preferred(
    name: str, label: str, known: Collection[str], name_keys: Collection[str]
) -> bool:
    """Return whether a variable's label is its heading: `v1` or `weight` as "Weight (lb)"."""
    name_key, label_key = header_key(name), header_key(label)
    if label_key not in known or label_key in name_keys:
        return False
    return name_key not in known or name_key in label_key
