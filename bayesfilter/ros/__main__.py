"""``python -m bayesfilter.ros --ros-args ...`` runs the node."""

import gc
import logging
import os
import signal
import sys
import time
from collections.abc import Callable
from typing import Any

log = logging.getLogger("bayesfilter.ros")

# A warning or an error is logged at most once in this many seconds.
REPEAT_AFTER = 10.0


class _ToRos(logging.Handler):
    """Passes Python's log to a ROS logger."""

    def __init__(self, logger: Any) -> None:
        super().__init__()
        self.logger = logger
        self._recent: dict[str, float] = {}
        """When each warning or error was last logged."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno < logging.WARNING:
            self.logger.info(self.format(record))
            return
        now = time.monotonic()
        self._recent = {text: at for text, at in self._recent.items() if now - at <= REPEAT_AFTER}
        if record.msg not in self._recent:
            self._recent[record.msg] = now
            # rclpy allows each line of source only one severity.
            if record.levelno == logging.WARNING:
                self.logger.warning(self.format(record))
            else:
                self.logger.error(self.format(record))


def _shorten_collections(is_over: Callable[[], bool]) -> None:
    """Until `is_over`, exempt what survives a full garbage collection from later ones.

    A collection stops all threads, the heartbeat's too, and compiling leaves it millions of
    objects to visit.
    """

    def freeze(phase: str, details: dict[str, int]) -> None:
        if phase == "stop" and details["generation"] == 2 and not is_over():
            gc.freeze()

    gc.callbacks.append(freeze)


def main() -> None:
    """Spin the node until it is interrupted or terminated."""
    # The matrices are tiny, and idle BLAS threads spin. This must come before numpy is imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A busy filter then holds up a transform for 1 ms at a time, where Python's default is 5.
    sys.setswitchinterval(0.001)
    try:
        import rclpy
        from rclpy.executors import SingleThreadedExecutor
        from rclpy.signals import SignalHandlerOptions

        from bayesfilter.ros.core import log_errors
        from bayesfilter.ros.node import Amcl
    except ModuleNotFoundError as error:
        sys.exit(
            f"{error}. The node needs ROS 2 with Nav2's messages: source its setup.bash, and use"
            " an environment that was made from the system's Python with --system-site-packages."
        )

    # rclpy's own handlers end the context at once, and the bond could then not be broken.
    try:
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:  # such as for a parameter file that is missing or malformed
        sys.exit(f"ROS cannot start: {error}")
    received: list[int] = []
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda which, _: received.append(which))
    handler = _ToRos(rclpy.logging.get_logger("amcl"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    node = Amcl()
    handler.logger = node.get_logger()
    _shorten_collections(lambda: node.core.has_localizer)
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    if node.core.settings.autostart_node:
        node.autostart()
    while not received:  # The node's timer ends each wait within a second.
        log_errors(node.serve, executor)
    node.close()
    rclpy.shutdown()
    # A normal exit would wait for a compile or a search to end.
    os._exit(0)


if __name__ == "__main__":
    main()
