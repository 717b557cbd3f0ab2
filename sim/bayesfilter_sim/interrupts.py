"""Making Ctrl-C stop a command quietly, wherever it lands.

numba turns it into a SystemError as a kernel returns. While compiling, it can land in a callback
from LLVM, where Python would print it and carry on, or leave half-built objects that complain.
"""

import _thread
import signal
import sys

INTERRUPTED = 130
# Seconds for a callback to return, before the interrupt that it swallowed is sent again.
AGAIN_S = 0.05


class CtrlC:
    """Takes over the signal for the rest of the process."""

    def __init__(self) -> None:
        self.pressed = False
        self._ending = False
        # A job started in the background ignores Ctrl-C, and must go on doing so.
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, self._press)

    def end(self) -> None:
        """From now on there is nothing left to interrupt."""
        self._ending = True

    def _press(self, *_: object) -> None:
        self.pressed, sys.unraisablehook = True, self._swallowed
        if not self._ending:
            raise KeyboardInterrupt

    def _swallowed(self, unraisable: "sys.UnraisableHookArgs") -> None:
        if unraisable.exc_type is KeyboardInterrupt:
            from threading import Timer

            Timer(AGAIN_S, _thread.interrupt_main).start()
