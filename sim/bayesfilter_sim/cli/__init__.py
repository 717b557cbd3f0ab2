"""The ``bayesfilter`` command. Exit status: 0 passed, 1 an expectation failed, 2 bad input.

Imports wait until `run` has taken over Ctrl-C, which would otherwise end them in a traceback.
"""

import gc
import sys

from bayesfilter_sim import machine
from bayesfilter_sim.cli.interrupts import INTERRUPTED, CtrlC

FAILED = 1
BAD_INPUT = 2


def main() -> None:
    """Run the command line, turning bad input into a message."""
    from bayesfilter_sim.batch.options import use_one_thread
    from bayesfilter_sim.cli.commands import application
    from bayesfilter_sim.config import plugins

    use_one_thread()
    try:
        application()(prog_name="bayesfilter")
    except Exception as error:
        if plugins.raised_by_plugin(error) and not isinstance(error, MemoryError):
            print(plugins.traceback_text(error), file=sys.stderr)
            sys.exit(FAILED)
        if isinstance(error, OSError) and error.filename:
            _fail(f"{error.filename}: {error.strerror}")
        if isinstance(error, OSError | ValueError):
            _fail(error)
        raise


def run() -> None:
    """`main` as a whole process. Collecting garbage would take a tenth of a short run."""
    ctrl_c = CtrlC()
    try:
        try:
            from bayesfilter_sim.cli import streams

            gc.set_threshold(50_000)
            streams.harden()
            main()
        except Exception as error:
            if ctrl_c.pressed or not (cause := machine.blame(error)):
                raise
            _fail(cause)
        finally:
            ctrl_c.end()
            gc.freeze()
    except (KeyboardInterrupt, Exception):
        if not ctrl_c.pressed:
            raise
        sys.exit(INTERRUPTED)


def _fail(message: object) -> None:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(BAD_INPUT)
