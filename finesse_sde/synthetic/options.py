"""Checks the options of the `synth` commands, before anything is written."""

import math
from collections.abc import Sequence

from finesse_sde.core.errors import UsageError
from finesse_sde.core.wording import listed


def check_range(option: str, value: float, least: float, most: float = math.inf) -> None:
    if not least <= value <= most:
        bounds = f"at least {least}" if most == math.inf else f"from {least} to {most:,}"
        raise UsageError(f"{option} must be {bounds}.")


def check_choice(option: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise UsageError(f"{option} must be {listed(choices, 'or')}.")
