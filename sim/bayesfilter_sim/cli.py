"""The ``bayesfilter`` command. Exit status: 0 passed, 1 an expectation failed, 2 bad input."""

import gc
import importlib
import os
import pkgutil
import sys
from typing import NoReturn

import typer

from bayesfilter_sim import commands

BAD_INPUT = 2
INTERRUPTED = 130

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
    # The matrices here are small, so BLAS threads only cost start-up time and fight with --jobs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        app(prog_name="bayesfilter")
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else error)
    except ValueError as error:
        _fail(error)
    except MemoryError:
        _fail("not enough memory; try a smaller map, a coarser grid or fewer particles")
    except SystemError as error:
        # Ctrl-C that lands as a compiled kernel returns arrives wrapped in these.
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        if not isinstance(cause, KeyboardInterrupt):
            raise
        sys.exit(INTERRUPTED)


def run() -> None:
    """`main` as a whole process. Collecting garbage would take a tenth of a short run."""
    gc.set_threshold(50_000)
    try:
        main()
    finally:
        gc.freeze()


def _fail(message: object) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(BAD_INPUT)
