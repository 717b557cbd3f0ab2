"""The ``bayesfilter`` command. Exit status: 0 passed, 1 an expectation failed, 2 bad input.

Imports wait until `run` has taken over Ctrl-C, which would otherwise end them in a traceback.
"""

import gc
import sys

from bayesfilter_sim.causes import causes
from bayesfilter_sim.cli.interrupts import INTERRUPTED, CtrlC

FAILED = 1
BAD_INPUT = 2


def main() -> None:
    """Run the command line, turning bad input into a message."""
    from bayesfilter_sim.batch.threads import use_one_thread

    use_one_thread()
    _start_compiling(sys.argv[1:])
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


def _start_compiling(arguments: list[str]) -> None:
    """For ``watch`` of a bundled scenario, put the second core to work before the parser loads."""
    if arguments[:1] == ["watch"]:
        from bayesfilter_sim import ahead
        from bayesfilter_sim.scenario.catalog import DEFAULT, bundled_scenarios

        name = arguments[1] if arguments[1:] else DEFAULT
        if path := bundled_scenarios().get(name):
            ahead.compile_ahead(path)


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
