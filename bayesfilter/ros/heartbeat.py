"""The node's half of its bond with Nav2's lifecycle manager."""

import logging
import threading
import uuid

from bond.msg import Status
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.serialization import deserialize_message

from bayesfilter.ros.core import log_errors
from bayesfilter.ros.polling import drain, hide_from_executor

log = logging.getLogger(__name__)

# Seconds of silence after which the manager, by default, takes a node to be dead.
TIMEOUT = 4.0
# All of Nav2's servers and managers beat on one topic, which is read once for each beat of ours.
# Its queue holds this many messages.
DEPTH = 1000


class Heartbeat:
    """One bond. It beats in wall time from a thread of its own, which no callback can hold up.

    As Nav2's servers do, it acknowledges a manager that ends the bond, and outlives one that only
    falls silent. Neither changes the node's state.
    """

    def __init__(self, node: Node, publisher: Publisher, period: float) -> None:
        self._node = node
        self._publisher = publisher
        self._status = Status(
            id=node.get_name(),
            instance_id=str(uuid.uuid4()),
            active=True,
            heartbeat_timeout=TIMEOUT,
            heartbeat_period=period,
        )
        self._partners: set[str] = set()
        self._ending = threading.Event()
        subscription = node.create_subscription(Status, "bond", self._on_beat, DEPTH, raw=True)
        self._subscription = hide_from_executor(subscription)
        self._thread = threading.Thread(target=self._beat, args=(period,), daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """Break the bond, unless the manager has."""
        self._ending.set()
        self._thread.join()
        self._node.destroy_subscription(self._subscription)

    def _beat(self, period: float) -> None:
        self._send()
        while self._status.active:
            self._ending.wait(period)
            log_errors(drain, self._subscription)
            self._status.active = not self._ending.is_set()
            self._send()

    def _send(self) -> None:
        self._status.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(self._status)

    def _on_beat(self, data: bytes) -> None:
        ours = self._status
        # Most beats are those of other bonds, or our own, and need not be decoded.
        if ours.id.encode() not in data or ours.instance_id.encode() in data:
            return
        theirs = deserialize_message(data, Status)
        if theirs.id != ours.id:
            return
        if theirs.active:
            self._partners.add(theirs.instance_id)
        # The end of an earlier bond may arrive late, and must not break this one.
        elif theirs.instance_id in self._partners and not self._ending.is_set():
            log.info("The lifecycle manager has ended the bond")
            self._ending.set()
