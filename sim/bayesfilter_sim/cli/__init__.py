"""The ``bayesfilter`` command. Exit status: 0 passed, 1 an expectation failed, 2 bad input.

Imports wait until `run` has taken over Ctrl-C, which would otherwise end them in a traceback.
"""

import gc
import sys
from contextlib import suppress

from bayesfilter_sim.causes import causes
from bayesfilter_sim.cli.interrupts import INTERRUPTED, CtrlC

FAILED = 1
BAD_INPUT = 2
# The bundled scenario that calls the same kernels as a command.
LIKE = {"localize": "office", "map": "mapping"}


def main() -> None:
    """Run the command line, turning bad input into a message."""
    from bayesfilter_sim.batch.threads import use_one_thread

    use_one_thread()
    _start_compiling(*sys.argv[1:])
    from bayesfilter_sim.cli.commands import application
    from bayesfilter_sim.config import plugins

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
    """`main` as a whole process, with Ctrl-C and closed pipes handled."""
    ctrl_c = CtrlC()
    try:
        try:
            from bayesfilter_sim.cli import streams

            # At the default threshold, collecting garbage takes a tenth of a short run.
            gc.set_threshold(50_000)
            streams.harden()
            main()
        except Exception as error:
            if ctrl_c.pressed or not (cause := _missing_resource(error)):
                raise
            _fail(cause)
        finally:
            ctrl_c.end()
            gc.freeze()
    except (KeyboardInterrupt, Exception):
        if not ctrl_c.pressed:
            raise
        sys.exit(INTERRUPTED)


def _start_compiling(command: str = "", first: str = "", *rest: str) -> None:
    """On a first run, put the second core to work, even before the parser loads."""
    if command not in ("watch", "test", *LIKE) or "--help" in (first, *rest):
        return
    from bayesfilter_sim import ahead
    from bayesfilter_sim.scenario.catalog import DEFAULT, find_scenario

    with suppress(ValueError, OSError):
        ahead.compile_ahead(find_scenario(LIKE.get(command, first or DEFAULT)), command == "watch")


def _missing_resource(error: Exception) -> str | None:
    """One line if `error` comes from a lack of memory or of a library, and otherwise None."""
    chain = list(causes(error))
    if any(isinstance(each, MemoryError) for each in chain):
        return "not enough memory; try a smaller map, a coarser grid or fewer particles"
    if not isinstance(error, ImportError):
        return None
    # The innermost is the loader's one line, which numpy wraps in a page of advice.
    innermost = [each for each in chain if isinstance(each, ImportError)][-1]
    reason = " ".join(str(innermost).split())
    return f"a library cannot be loaded ({reason}); install it, or reinstall bayesfilter-sim"


def _fail(message: object) -> None:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(BAD_INPUT)
