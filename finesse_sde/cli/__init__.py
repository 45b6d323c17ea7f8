"""The `finesse` command. Each command imports its work when called, so that help is quick."""

import atexit
import gc
import os
import sys
import warnings
from typing import Annotated

import typer

from finesse_sde import __version__
from finesse_sde.cli import analyst, author, checker, data_manager, scoring, starting, synthetic
from finesse_sde.core.errors import FinesseError, redacted

_LIBRARY_SETTINGS = {
    # Looking for Pydantic's plugins is slow, and one could send the job's settings elsewhere.
    "PYDANTIC_DISABLE_PLUGINS": "__all__",
    # Polars and Arrow otherwise keep gigabytes of address space, which some schedulers limit.
    "_RJEM_MALLOC_CONF": "retain:false",
    "MIMALLOC_ARENA_RESERVE": "128MiB",
}

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    context_settings={"terminal_width": 100},
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in (starting, synthetic, data_manager, analyst, scoring, checker, author):
    app.add_typer(commands.app)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"finesse-sde {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Stress echo outcomes and risk models from linked NHS data, with disclosure control.

    Exit codes: 0 done, 1 our bug, 2 bad usage or job file, 3 data refused, 4 release refused
    or held.
    """


def main() -> None:
    # A library's warning can quote a cell, as its errors can.
    warnings.simplefilter("ignore")
    for name, value in _LIBRARY_SETTINGS.items():
        os.environ.setdefault(name, value)
    # At the default of 700, collecting garbage takes a good part of importing the libraries.
    gc.set_threshold(50_000)
    # So does the collection at exit, which frees nothing that the system would not.
    atexit.register(gc.freeze)
    try:
        with redacted():
            app(prog_name="finesse")
    except FinesseError as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(error.exit_code)
