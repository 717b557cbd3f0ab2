"""One module for each subcommand, holding a typer function called `command`.

They import the heavy work inside that function, which keeps ``--help`` fast.
"""

import importlib
import pkgutil
from typing import Annotated

from typer import Exit, Option, Typer


def application() -> Typer:
    """The command line, with every module of this package as a subcommand."""
    app = Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_describe)
    for module in pkgutil.iter_modules(__path__):
        app.command(module.name)(importlib.import_module(f"{__name__}.{module.name}").command)
    return app


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"bayesfilter-sim {version('bayesfilter-sim')}")
        raise Exit


def _describe(
    version: Annotated[
        bool, Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Watch Bayes filters localize a robot, test them on scenarios, or run them on real logs."""
