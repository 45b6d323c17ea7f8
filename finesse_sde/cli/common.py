"""What the commands share."""

import os
import shlex
import subprocess
from pathlib import Path
from typing import Annotated

import typer

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The folder to write into.")]
JobFile = Annotated[Path, typer.Argument(metavar="JOB", help="The job file.", show_default=False)]


def typed(path: Path) -> str:
    """A path as a shell needs it."""
    return subprocess.list2cmdline([path]) if os.name == "nt" else shlex.quote(str(path))
