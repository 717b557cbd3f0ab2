"""The node's half of its bond with Nav2's lifecycle manager."""

import threading
import uuid

from bond.msg import Status
from rclpy.node import Node

# Seconds of silence after which the manager, by default, takes a node to be dead.
TIMEOUT = 4.0


class Heartbeat:
    """Beats in wall time from a thread of its own, which no callback can hold up."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._publisher = node.create_publisher(Status, "bond", 5)
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None

    def start(self, period: float) -> None:
        """Form a new bond, unless the period in seconds is not positive."""
        self.stop()
        if period > 0:
            self._thread = threading.Thread(target=self._beat, args=(period,), daemon=True)
            self._thread.start()

    def stop(self) -> None:
        """Break the bond, if there is one."""
        if self._thread:
            self._stopping.set()
            self._thread.join()
            self._stopping.clear()
            self._thread = None

    def _beat(self, period: float) -> None:
        status = Status(
            id=self._node.get_name(),
            instance_id=str(uuid.uuid4()),
            active=True,
            heartbeat_timeout=TIMEOUT,
            heartbeat_period=period,
        )
        self._send(status)
        while status.active:
            status.active = not self._stopping.wait(period)
            self._send(status)

    def _send(self, status: Status) -> None:
        status.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(status)
