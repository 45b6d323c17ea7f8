"""Where each patient's features are kept. It loads no imaging library, since every run needs it."""

import re
from collections.abc import Iterable
from pathlib import Path

from finesse_sde.core.files import remove, sha256_json


def case_file(cache: Path, study_id: str) -> Path:
    # Hashed, since a table's IDs may be anything that a user typed.
    return cache / f"{sha256_json(study_id)[:32]}.json"


def keep_only(cache: Path, study_ids: Iterable[str]) -> None:
    kept = {case_file(cache, study_id).name for study_id in study_ids}
    for file in list(cache.iterdir()):
        if file.name not in kept and re.fullmatch(r"[0-9a-f]{32}\.json|\.partial-.*", file.name):
            remove(file)
