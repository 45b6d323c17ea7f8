"""Keeps patient-level files from other accounts, except those that an administrator admitted.

An administrator admits accounts with an ACL, or with a setgid directory that is closed to others.
On Windows, files inherit the NTFS permissions of their directory, and nothing here applies.
"""

import os
import stat
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Lock

_ACCESS_ACL, _DEFAULT_ACL = "system.posix_acl_access", "system.posix_acl_default"
_ACL_HEADER_BYTES, _ACL_ENTRY, _ACL_OTHER_TAG = 4, struct.Struct("<HHI"), 0x20

_umask_lock = Lock()
_saved_umasks: list[int] = []


@contextmanager
def restrict_umask(directory: Path) -> Iterator[None]:
    """Close what the process creates under `directory` to other accounts, until the block ends.

    The umask also covers the files of DuckDB and of child processes. A default ACL overrides it.
    """
    with _umask_lock:
        previous = os.umask(0o077)
        os.umask(previous | (0o007 if _is_shared_by_setgid(directory) else 0o077))
        _saved_umasks.append(previous)
    try:
        yield
    finally:
        # Whichever thread leaves last restores the first thread's value.
        with _umask_lock:
            os.umask(_saved_umasks.pop())


def restrict_access(path: Path, *, recheck_contents: bool = False) -> None:
    """Close `path` and its contents to other accounts, as far as this account owns them.

    Unless `recheck_contents`, a directory that is already closed is not searched. A shared one
    never is.
    """
    if os.name != "posix":
        return
    with suppress(OSError):
        closed_bits = _get_closed_bits(path)
        # In a shared directory, a file from before the sharing is read through its `other` bits.
        if path.stat().st_mode & closed_bits or (recheck_contents and closed_bits == 0o077):
            _restrict_tree(path)


def _restrict_tree(path: Path) -> None:
    # A directory changes after its contents, so that the next command resumes after a kill.
    if path.is_dir():
        for child in path.iterdir():
            with suppress(OSError):
                if not child.is_symlink():
                    _restrict_tree(child)
        _close_default_acl(path)
    mode = stat.S_IMODE(path.stat().st_mode)
    if mode & 0o077 and (open_bits := mode & _get_closed_bits(path)):
        path.chmod(mode & ~open_bits)


def _get_closed_bits(path: Path) -> int:
    # With an ACL the group's bits are its mask, and clearing them would revoke every entry.
    is_shared = _read_acl(path, _ACCESS_ACL) or _read_acl(path, _DEFAULT_ACL)
    return 0o007 if is_shared or _is_shared_by_setgid(path) else 0o077


def _is_shared_by_setgid(path: Path) -> bool:
    for directory in (path, *path.absolute().parents):
        with suppress(OSError):
            mode = directory.stat().st_mode
            if stat.S_ISDIR(mode) and not mode & stat.S_ISGID:
                return False
            if stat.S_ISDIR(mode) and not mode & 0o007:
                return True
    return False


def _read_acl(path: Path, name: str) -> bytes:
    try:
        return os.getxattr(path, name) if hasattr(os, "getxattr") else b""
    except OSError:
        return b""


def _close_default_acl(directory: Path) -> None:
    """Clear the `other` entry, which new files would inherit whatever the umask."""
    if acl := _read_acl(directory, _DEFAULT_ACL):
        closed_acl = acl[:_ACL_HEADER_BYTES] + b"".join(
            _ACL_ENTRY.pack(tag, 0 if tag == _ACL_OTHER_TAG else rights, account)
            for tag, rights, account in _ACL_ENTRY.iter_unpack(acl[_ACL_HEADER_BYTES:])
        )
        if closed_acl != acl:
            os.setxattr(directory, _DEFAULT_ACL, closed_acl)
