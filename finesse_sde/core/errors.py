"""Errors that users read. Their text never holds an identifier, a key or a cell value."""

import errno
import os
import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

LINES_PER_SHEET = 10_000_000
"""Where several sheets are read, a line number is the sheet's number times this, plus the row's."""

# How DuckDB, Polars, Arrow, joblib, C++ libraries, JAX, Spark and the loader report it.
_OUT_OF_MEMORY = re.compile(
    r"out ?of ?memory|(cannot|failed to|could not|unable to) allocate|memory allocation|bad.alloc"
    r"|alloc of size|resource_exhausted|failed to map segment|can't start new thread"
    r"|(launch|spawn) (worker )?threads?|^TerminatedWorkerError:(?!.*SIG(SEGV|ILL|BUS|FPE))",
    re.IGNORECASE | re.DOTALL,
)


class FinesseError(Exception):
    """An error whose message we wrote, and which is therefore safe to show and to log."""

    exit_code = 1


class UsageError(FinesseError, ValueError):
    """The command, the job file or the machine needs putting right."""

    exit_code = 2


class DataRefused(FinesseError, ValueError):
    """The data cannot give a result that we would trust."""

    exit_code = 3


class ReleaseRefused(FinesseError):
    """An output may not leave, or not yet."""

    exit_code = 4


def located(
    problem: str, remedy: str, *, file: str, line: int | None = None, column: str | None = None
) -> str:
    """The one shape of a message about a user's file: where, what, and what to do."""
    place = [file]
    if line is not None and line > LINES_PER_SHEET and re.search(r"(?i)\.(xls.?|ods)$", file):
        place.append("sheet {}, line {}".format(*divmod(line, LINES_PER_SHEET)))
    elif line is not None:
        place.append(f"line {line}")
    if column is not None:
        place.append(f"column {column}")
    return f"{', '.join(place)}: {problem} {remedy}"


@contextmanager
def redacted() -> Iterator[None]:
    """Let only our own messages out, since a library's may quote the row that it failed on."""
    try:
        yield
    except BaseException as error:
        # A panic in Polars is no `Exception`, and its message can quote a cell too.
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        safe = error if isinstance(error, FinesseError) else _describe(error)
    else:
        return
    try:
        raise safe from None
    finally:
        # `from None` only hides the original from the default traceback printer.
        safe.__context__ = None


def is_out_of_memory(error: BaseException | None) -> bool:
    """Whether `error`, or one that caused it, reports a failed allocation or a killed worker."""
    while error is not None:
        if (
            isinstance(error, MemoryError)
            or (isinstance(error, OSError) and error.errno == errno.ENOMEM)
            or _OUT_OF_MEMORY.search(f"{type(error).__name__}: {error}")
        ):
            return True
        error = error.__cause__ or error.__context__
    return False


def _describe(error: BaseException) -> FinesseError:
    code = error.errno if isinstance(error, OSError) else None
    # Polars and DuckDB have their own errors for a full disk, or one too full to spill to.
    signs = (os.strerror(errno.ENOSPC), "max_temp_directory_size")
    if code in (errno.ENOSPC, errno.EDQUOT) or any(sign in str(error) for sign in signs):
        return UsageError("The disk is full. Free some space and run the command again.")
    if code in (errno.EACCES, errno.EPERM, errno.EROFS):
        return UsageError(
            "Permission was denied. Check that this account may read the inputs and write to "
            "the workspace."
        )
    if is_out_of_memory(error):
        return UsageError(
            "The machine ran out of memory. Close other programs, ask for more memory, or lower "
            "`workers` in the job, then run the command again. Finished steps are kept."
        )
    frames = "\n".join(
        f"  {'/'.join(Path(frame.filename).parts[-3:])}:{frame.lineno} in {frame.name}"
        for frame in traceback.extract_tb(error.__traceback__)
    )
    return FinesseError(
        f"A bug in finesse-sde raised {type(error).__name__}. Its message is withheld because it "
        f"may quote patient data. Please report this trace:\n{frames}"
    )
