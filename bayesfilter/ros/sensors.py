"""The busy topics, which a thread of their own reads: scans, transforms and the simulated clock."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from rclpy.clock import JumpThreshold
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription
from rosbags.typesys import Stores, get_typestore
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import LaserScan
from tf2_msgs.msg import TFMessage

from bayesfilter.ros.core import Core, log_errors
from bayesfilter.ros.polling import drain, hide_from_executor, wait_for_any

SCANS = QoSProfile(depth=50, reliability=ReliabilityPolicy.BEST_EFFORT)
# Transforms stay in the middleware's queue from one scan to the next.
TRANSFORMS = QoSProfile(depth=1000)
STATIC_TRANSFORMS = QoSProfile(depth=1000, durability=DurabilityPolicy.TRANSIENT_LOCAL)
# With no scans, the other topics are read after this many seconds.
LONGEST_WAIT = 0.25


class Sensors:
    """Feeds the core while it holds `lock`. Hold that to call the core or to use the topics."""

    def __init__(self, node: Node, core: Core) -> None:
        self.lock = threading.Lock()
        self._node = node
        self._core = core
        # rosbags decodes several times as fast as rclpy. These types are the same in all releases.
        self._types = get_typestore(Stores.ROS2_HUMBLE)
        self._scans: list[Subscription] = []
        self._transforms: list[Subscription] = []
        backward = JumpThreshold(min_forward=None, min_backward=Duration(seconds=-0.1))
        self._jumps = node.get_clock().create_jump_callback(backward, post_callback=self._on_jump)
        self._closing = False
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def listen(self, scan_topic: str) -> None:
        """Subscribe, or subscribe anew."""
        self.stop_listening()
        core = self._core
        on_static = partial(core.on_transforms, static=True)
        self._transforms = [
            self._subscribe(TFMessage, "/tf_static", on_static, STATIC_TRANSFORMS),
            self._subscribe(TFMessage, "/tf", core.on_transforms, TRANSFORMS),
        ]
        self._scans = [self._subscribe(LaserScan, scan_topic, core.on_scan, SCANS)]

    def stop_listening(self) -> None:
        """Drop the subscriptions, if there are any."""
        for subscription in self._transforms + self._scans:
            self._node.destroy_subscription(subscription)
        self._transforms = []
        self._scans = []

    def catch_up(self) -> None:
        """Bring the clock and the transforms up to date."""
        # rclpy subscribes to /clock while `use_sim_time` is set.
        clocks = [each for each in self._node.subscriptions if each.msg_type is Clock]
        for subscription in *map(hide_from_executor, clocks), *self._transforms:
            log_errors(drain, subscription)

    def close(self) -> None:
        """End the thread."""
        self._closing = True
        self._thread.join()

    def _subscribe(
        self, kind: type, topic: str, callback: Callable[[Any], None], qos: QoSProfile
    ) -> Subscription:
        package = kind.__module__.partition(".")[0]
        type_name = f"{package}/msg/{kind.__name__}"

        def decode(data: bytes) -> None:
            callback(self._types.deserialize_cdr(data, type_name))

        subscription = self._node.create_subscription(kind, topic, decode, qos, raw=True)
        return hide_from_executor(subscription)

    def _run(self) -> None:
        while not self._closing:
            with self.lock:
                self.catch_up()
                for subscription in self._scans:
                    log_errors(drain, subscription)
                # Transforms are worth waking for only while a scan waits for them.
                awaited = self._scans + (self._transforms if self._core.scans.waiting else [])
            log_errors(wait_for_any, awaited, self._node.context, LONGEST_WAIT)

    def _on_jump(self, _: object) -> None:
        for subscription in self._transforms:
            drain(subscription)
        self._core.scans.clear()
