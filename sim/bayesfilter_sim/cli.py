"""The ``bayesfilter`` command. Exit status: 0 passed, 1 an expectation failed, 2 bad input."""

import importlib
import pkgutil
import sys

import typer

from bayesfilter_sim import commands

BAD_INPUT = 2

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def describe() -> None:
    """Watch Bayes filters localize a robot, test them on scenarios, or run them on real logs."""


for _module in pkgutil.iter_modules(commands.__path__):
    app.command(_module.name)(
        importlib.import_module(f"{commands.__name__}.{_module.name}").command
    )


def main() -> None:
    """Run the command line, turning bad input into a message."""
    try:
        app(prog_name="bayesfilter")
    except (ValueError, OSError) as error:
        named = isinstance(error, OSError) and error.filename
        message = f"{error.filename}: {error.strerror}" if named else error  # type: ignore[union-attr]
        print(f"error: {message}", file=sys.stderr)
        sys.exit(BAD_INPUT)
