"""The lifecycle node: rclpy's topics, services and transitions, wired to the core."""

import logging
import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from geometry_msgs.msg import PoseWithCovarianceStamped
from lifecycle_msgs.srv import ChangeState
from nav2_msgs.srv import SetInitialPose
from nav_msgs.msg import OccupancyGrid
from rcl_interfaces.msg import SetParametersResult
from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.clock import Clock, ClockType, JumpThreshold
from rclpy.duration import Duration
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import LaserScan
from std_srvs.srv import Empty
from tf2_msgs.msg import TFMessage

from bayesfilter.ros import parameters
from bayesfilter.ros.core import Core
from bayesfilter.ros.heartbeat import Heartbeat
from bayesfilter.ros.outputs import LATCHED, Publishers

log = logging.getLogger(__name__)

SCANS = QoSProfile(depth=50, reliability=ReliabilityPolicy.BEST_EFFORT)
STATIC_TRANSFORMS = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
# Messages on /tf stay in the middleware's queue from one scan to the next.
TF_DEPTH = 1000


class _OnDemand(MutuallyExclusiveCallbackGroup):
    """Callbacks that wake the executor only while they are wanted."""

    def __init__(self, wanted: Callable[[], bool]) -> None:
        super().__init__()
        self._wanted = wanted

    def can_execute(self, entity: Any) -> bool:
        return self._wanted() and super().can_execute(entity)


class Amcl(LifecycleNode):
    """Spin it with a single-threaded executor."""

    def __init__(self) -> None:
        super().__init__(
            "amcl",
            allow_undeclared_parameters=True,
            automatically_declare_parameters_from_overrides=True,
        )
        self._inputs: dict[str, Any] = {}
        self._heartbeat = Heartbeat(self)
        home = Path(os.environ.get("ROS_HOME") or "~/.ros")
        name = self.get_fully_qualified_name()[1:].replace("/", ".")
        self.core = Core(
            parameters.declare(self),
            Publishers(self),
            lambda: self.get_clock().now().nanoseconds / 1e9,
            home / f"{name}.pose.yaml",
        )
        self.add_on_set_parameters_callback(self._on_parameters)

        self.create_subscription(PoseWithCovarianceStamped, "initialpose", self._on_pose, 10)
        self._serve(SetInitialPose, "set_initial_pose", lambda asked: self._on_pose(asked.pose))
        self._serve(Empty, "reinitialize_global_localization", lambda _: self.core.search())
        self._serve(Empty, "request_nomotion_update", lambda _: self.core.request_update())
        self.create_timer(1.0, self._on_timer, clock=Clock(clock_type=ClockType.STEADY_TIME))
        backward = JumpThreshold(min_forward=None, min_backward=Duration(seconds=-0.1))
        self._jumps = self.get_clock().create_jump_callback(backward, post_callback=self._on_jump)
        for service in self.services:
            if service.srv_type is ChangeState:
                service.callback = partial(_change_state, service.callback)

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._listen("map", OccupancyGrid, self.core.settings.map_topic, self.core.on_map, LATCHED)
        self._listen("scan", LaserScan, self.core.settings.scan_topic, self._on_scan, SCANS)
        on_static = partial(self.core.on_transforms, static=True)
        self._listen("static", TFMessage, "/tf_static", on_static, STATIC_TRANSFORMS)
        # Waking rclpy's executor costs more than filtering a scan, and /tf is busy. So /tf wakes
        # it only while a scan waits for odometry, and is otherwise read as each scan comes.
        group = _OnDemand(lambda: bool(self.core.scans.waiting))
        self._listen("tf", TFMessage, "/tf", self.core.on_transforms, TF_DEPTH, group)
        return super().on_configure(state)

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._heartbeat.start(self.core.settings.bond_heartbeat_period)
        self.core.activate()
        return super().on_activate(state)

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self.core.deactivate()
        self._heartbeat.stop()
        return super().on_deactivate(state)

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        while self._inputs:
            self.destroy_subscription(self._inputs.popitem()[1])
        self.core.clean_up()
        return super().on_cleanup(state)

    def on_shutdown(self, state: LifecycleState) -> TransitionCallbackReturn:
        self.on_deactivate(state)
        return self.on_cleanup(state)

    on_error = on_shutdown

    def _listen(
        self, role: str, kind: type, topic: str, callback: Any, qos: Any, group: Any = None
    ) -> None:
        if role in self._inputs:
            self.destroy_subscription(self._inputs[role])
        self._inputs[role] = self.create_subscription(
            kind, topic, callback, qos, callback_group=group
        )

    def _serve(self, kind: type, name: str, action: Callable[[Any], None]) -> None:
        def respond(request: Any, response: Any) -> Any:
            action(request)
            return response

        self.create_service(kind, name, respond)

    def _read_transforms(self) -> None:
        """Take what has gathered on /tf."""
        if subscription := self._inputs.get("tf"):
            with subscription.handle:
                for _ in range(TF_DEPTH):
                    taken = subscription.handle.take_message(TFMessage, False)
                    if taken is None:
                        break
                    self.core.on_transforms(taken[0])

    def _on_scan(self, message: LaserScan) -> None:
        self._read_transforms()
        self.core.on_scan(message)

    def _on_pose(self, message: PoseWithCovarianceStamped) -> None:
        self._read_transforms()
        self.core.on_initial_pose(message)

    def _on_jump(self, _: object) -> None:
        self._read_transforms()
        self.core.scans.clear()

    def _on_timer(self) -> None:
        self._read_transforms()
        self.core.tick()

    def _on_parameters(self, changes: Sequence[Parameter]) -> SetParametersResult:
        old = self.core.settings
        try:
            new = parameters.changed(old, changes)
        except ValueError as error:
            log.error(f"Refused a change: {error}")
            return SetParametersResult(successful=False, reason=str(error))
        self.core.set_settings(new)
        if self._inputs and new.map_topic != old.map_topic:
            self._listen("map", OccupancyGrid, new.map_topic, self.core.on_map, LATCHED)
        if self._inputs and new.scan_topic != old.scan_topic:
            self._listen("scan", LaserScan, new.scan_topic, self._on_scan, SCANS)
        return SetParametersResult(successful=True)


def _change_state(change: Callable[[Any, Any], Any], request: Any, response: Any) -> Any:
    """Answer a request for an impossible transition, which rclpy would leave unanswered."""
    try:
        return change(request, response)
    except RuntimeError as error:
        log.warning("Refused a transition: %s", error)
        response.success = False
        return response
