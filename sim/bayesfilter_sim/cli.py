"""The ``bayesfilter`` command. Exit status: 0 passed, 1 an expectation failed, 2 bad input."""

import gc
import importlib
import io
import pkgutil
import sys
from typing import NoReturn

import typer

from bayesfilter_sim import commands
from bayesfilter_sim.interrupts import INTERRUPTED, CtrlC
from bayesfilter_sim.running.options import use_one_thread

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
    use_one_thread()
    try:
        app(prog_name="bayesfilter")
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else error)
    except ValueError as error:
        _fail(error)
    except MemoryError:
        _fail("not enough memory; try a smaller map, a coarser grid or fewer particles")


def run() -> None:
    """`main` as a whole process. Collecting garbage would take a tenth of a short run."""
    gc.set_threshold(50_000)
    for stream in sys.stdout, sys.stderr:
        # A pipe on Windows has an encoding that lacks most of the world's letters.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    ctrl_c = CtrlC()
    try:
        main()
    except (KeyboardInterrupt, Exception):
        if not ctrl_c.pressed:
            raise
        sys.exit(INTERRUPTED)
    finally:
        ctrl_c.end()
        gc.freeze()


def _fail(message: object) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(BAD_INPUT)
