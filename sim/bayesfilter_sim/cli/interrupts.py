"""Making Ctrl-C stop a command quietly, wherever it lands.

numba turns it into a SystemError as a kernel returns. A destructor, a callback from C or a
library's ``except`` can swallow it. Inside llvmlite it can leave an object to be freed twice.
"""

import _thread
import signal
import sys
import time
from types import FrameType

from bayesfilter_sim.causes import causes

INTERRUPTED = 130
# Seconds until an interrupt that has not taken hold is sent again.
RESEND_S = 0.02


class CtrlC:
    """Handles SIGINT for the rest of the process, and repeats it until the command has stopped."""

    def __init__(self) -> None:
        self.pressed = False
        self._ending = self._resent = False
        # A job started in the background ignores Ctrl-C, and must go on doing so.
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, self._press)

    def end(self) -> None:
        """From now on there is nothing left to interrupt."""
        self._ending = True

    def _press(self, _: int, frame: FrameType | None) -> None:
        resent = self._resent
        self._resent = False
        if not self.pressed:
            self.pressed = True
            sys.unraisablehook = lambda _: None
            _thread.start_new_thread(self._resend, ())
        stopping = any(isinstance(each, KeyboardInterrupt) for each in causes(sys.exc_info()[1]))
        if not (self._ending or (resent and stopping) or _in_llvm(frame)):
            raise KeyboardInterrupt

    def _resend(self) -> None:
        time.sleep(RESEND_S)
        while not self._ending:
            self._resent = True
            _thread.interrupt_main()
            time.sleep(RESEND_S)


def _in_llvm(frame: FrameType | None) -> bool:
    while frame and not frame.f_globals.get("__name__", "").startswith("llvmlite.binding"):
        frame = frame.f_back
    return frame is not None
