"""Who is acting, according to the operating system."""

import os
import re
import sys
from dataclasses import dataclass

from finesse_sde.core.errors import UsageError
from finesse_sde.settings.policy import Policy

_TRAINING_NAME = re.compile(r"\w[\w .@\\-]{0,63}")


@dataclass(frozen=True)
class Actor:
    account: str
    """The operating system account."""
    acting_as: str | None = None
    """The name given with `--as`, which only a training policy accepts."""

    @property
    def name(self) -> str:
        return self.acting_as or self.account


def current_actor(policy: Policy, as_account: str | None = None) -> Actor:
    if as_account is None:
        return Actor(system_account())
    if not policy.training:
        raise UsageError(
            "`--as` needs `training: true` in the policy. Otherwise each person signs in to "
            "their own account."
        )
    if not _TRAINING_NAME.fullmatch(as_account):
        raise UsageError("Give `--as` a short name of letters and digits.")
    return Actor(system_account(), as_account.strip())


def same_person(first: str, second: str) -> bool:
    """Windows and most directory services ignore the case of an account's name."""
    return first.casefold() == second.casefold()


def system_account() -> str:
    """Not `getpass.getuser`, which believes environment variables that any user can set."""
    if sys.platform == "win32":
        import ctypes

        domain_and_name = 2
        name, length = ctypes.create_unicode_buffer(1024), ctypes.c_ulong(1024)
        if not ctypes.windll.secur32.GetUserNameExW(domain_and_name, name, ctypes.pointer(length)):
            raise UsageError("Windows did not say which account this is.")
        return name.value
    try:
        import pwd

        return pwd.getpwuid(os.getuid()).pw_name
    except ImportError, KeyError:
        # A container may run under a number that has no name.
        return f"uid-{os.getuid()}"
