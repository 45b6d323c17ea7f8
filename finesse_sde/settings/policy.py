"""The TRE's policy: disclosure rules, who may check, and where releases are kept."""

import sys
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from finesse_sde.core.errors import UsageError
from finesse_sde.settings.base import Settings, load_settings
from finesse_sde.settings.disclosure import DisclosureRules

POLICY_FILE = "policy.yaml"

POLICY_TEMPLATE = """\
# The TRE's policy for this workspace. A job may tighten these rules and never loosen them.
# A machine-wide policy, where the TRE has installed one, is used in place of this file.

disclosure:
  # nhs_sde: 0-9 print as *, and other counts as a multiple of 5 within 4 of the true count.
  # hes and opensafely: the same, but only 1-7 are hidden.
  preset: nhs_sde

# The operating system accounts that may check outputs, as `whoami` prints them. Without this
# list, any account that has not run the job may check it.
# roles:
#   checkers: [first_account, second_account]

# `true` lets one person try every role with `--as NAME`, and stamps each release as training.
# Never use it with real patients' data.
training: false
"""


class Roles(Settings):
    checkers: list[Annotated[str, Field(min_length=1)]] | None = None

    @field_validator("checkers")
    @classmethod
    def _two_at_least(cls, accounts: list[str] | None) -> list[str] | None:
        if accounts is not None and len(set(accounts)) < 2:
            raise ValueError("Every release needs two checkers, so list two accounts or more")
        return accounts


class _WorkspacePolicy(Settings):
    disclosure: DisclosureRules = Field(default_factory=lambda: DisclosureRules.model_validate({}))
    roles: Roles = Field(default_factory=Roles)
    training: bool = False


class _MachinePolicy(_WorkspacePolicy):
    ledger: Path
    releases: Path

    @model_validator(mode="after")
    def _check_folders(self) -> Self:
        if not (self.ledger.is_absolute() and self.releases.is_absolute()):
            raise ValueError("Give `ledger` and `releases` as absolute paths")
        if self.ledger.resolve().is_relative_to(self.releases.resolve()):
            raise ValueError("The ledger is patient-level data, so keep it outside `releases`")
        return self


class Policy(_WorkspacePolicy):
    """The policy in force for one workspace."""

    ledger: Path
    releases: Path
    source: Path | None
    """The file that it came from, or None for the defaults."""


def machine_policy_file() -> Path:
    """A fixed place, since any user could point an environment variable somewhere else."""
    if sys.platform == "win32":
        import ctypes

        windows = ctypes.create_unicode_buffer(260)
        ctypes.windll.kernel32.GetSystemWindowsDirectoryW(windows, len(windows))
        return Path(Path(windows.value).anchor, "ProgramData", "finesse-sde", POLICY_FILE)
    return Path("/etc/finesse-sde", POLICY_FILE)


def load_policy(workspace: Path) -> Policy:
    """The machine's policy if one is installed, else the workspace's, else the defaults."""
    machine, local = machine_policy_file(), workspace / POLICY_FILE
    if _is_there(machine):
        return Policy(**dict(load_settings(machine, _MachinePolicy)), source=machine)
    source = local if _is_there(local) else None
    settings = load_settings(source, _WorkspacePolicy) if source else _WorkspacePolicy()
    return Policy(
        **dict(settings),
        ledger=workspace / "ledger",
        releases=workspace / "released",
        source=source,
    )


def _is_there(path: Path) -> bool:
    """Unlike `Path.exists`, never mistakes a policy that we cannot reach for no policy."""
    try:
        path.lstat()
    except FileNotFoundError, NotADirectoryError:
        return False
    except OSError:
        raise UsageError(f"{path} cannot be read. Ask the TRE to give you access.") from None
    return True
