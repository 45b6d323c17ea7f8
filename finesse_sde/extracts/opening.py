"""Opens a table by what the file is, whatever it is called."""

from collections.abc import Callable, Collection
from pathlib import Path

from finesse_sde.core.errors import UsageError
from finesse_sde.extracts.archives import find_archive, list_members, open_binary
from finesse_sde.extracts.delimited import DelimitedFile
from finesse_sde.extracts.labelled import SPSS_SIGNATURE, STATA_SIGNATURE, LabelledFile
from finesse_sde.extracts.parquet import ParquetFile
from finesse_sde.extracts.source import Source, refuse
from finesse_sde.extracts.workbook import Workbook

Opener = Callable[[Path, Collection[str], str | None], Source]

_PARQUET_SIGNATURE, _GZIP_SIGNATURE = b"PAR1", b"\x1f\x8b"
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def open_source(path: Path, known: Collection[str], sheet: str | None = None) -> Source:
    """`known` holds the `header_key` of each name that the header might have."""
    if not path.is_file():
        archive = find_archive(path)
        if archive and path.relative_to(archive).as_posix() in (list_members(archive) or ()):
            return _open_member(path, known)
        raise UsageError(f"{path} is not a file. Paths in a job are relative to the job file.")
    if (members := list_members(path)) is not None:
        if len(members) != 1:
            problem = f"The zip archive has {len(members):,} data files."
            refuse(path, problem, "Unpack it, and give the table's own file as `path`.")
        return _open_member(path / members[0], known)
    with path.open("rb") as file:
        signature = file.read(4)
    if signature == _PARQUET_SIGNATURE:
        return ParquetFile(path)
    if signature in _WORKBOOK_SIGNATURES:
        return Workbook(path, known, sheet)
    if (is_stata := bool(STATA_SIGNATURE.match(signature))) or SPSS_SIGNATURE.match(signature):
        return LabelledFile(path, known, is_stata)
    return DelimitedFile(path, known, gzipped=signature.startswith(_GZIP_SIGNATURE))


def _open_member(path: Path, known: Collection[str]) -> Source:
    """Only text can be streamed: the readers of the other formats need random access."""
    with open_binary(path) as file:
        signature = file.read(4)
    is_labelled = STATA_SIGNATURE.match(signature) or SPSS_SIGNATURE.match(signature)
    if is_labelled or signature in (_PARQUET_SIGNATURE, *_WORKBOOK_SIGNATURES):
        problem = "Only text can be read from a zip archive, and this member is not text."
        refuse(path, problem, "Unpack it, and give the table's own file as `path`.")
    return DelimitedFile(path, known, gzipped=signature.startswith(_GZIP_SIGNATURE))
