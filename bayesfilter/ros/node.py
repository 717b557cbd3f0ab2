"""The lifecycle node: rclpy's topics, services and transitions, wired to the core."""

import logging
import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from bond.msg import Status
from geometry_msgs.msg import PoseWithCovarianceStamped
from lifecycle_msgs.srv import ChangeState
from nav2_msgs.srv import SetInitialPose
from nav_msgs.msg import OccupancyGrid
from rcl_interfaces.msg import SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.duration import Duration
from rclpy.executors import Executor
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from rclpy.parameter import Parameter
from rclpy.subscription import Subscription
from std_srvs.srv import Empty

from bayesfilter.ros import parameters
from bayesfilter.ros.core import Core
from bayesfilter.ros.heartbeat import Heartbeat
from bayesfilter.ros.outputs import LATCHED, Publishers
from bayesfilter.ros.sensors import Sensors

log = logging.getLogger(__name__)


class Amcl(LifecycleNode):
    """Add it to an executor, and call `serve` with that in a loop."""

    def __init__(self) -> None:
        super().__init__(
            "amcl",
            allow_undeclared_parameters=True,
            automatically_declare_parameters_from_overrides=True,
        )
        self._maps: Subscription | None = None
        self._beats = self.create_publisher(Status, "bond", 5)
        self._heartbeat: Heartbeat | None = None
        home = Path(os.environ.get("ROS_HOME") or "~/.ros")
        name = self.get_fully_qualified_name()[1:].replace("/", ".")
        self.core = Core(
            parameters.declare(self),
            Publishers(self),
            lambda: self.get_clock().now().nanoseconds / 1e9,
            home / f"{name}.pose.yaml",
        )
        self._sensors = Sensors(self, self.core)
        self.add_on_set_parameters_callback(self._on_parameters)

        on_pose = self.core.on_initial_pose
        self.create_subscription(PoseWithCovarianceStamped, "initialpose", on_pose, 10)
        self._offer(SetInitialPose, "set_initial_pose", lambda asked: on_pose(asked.pose))
        self._offer(Empty, "reinitialize_global_localization", lambda _: self.core.search())
        self._offer(Empty, "request_nomotion_update", lambda _: self.core.request_update())
        self.create_timer(1.0, self.core.tick, clock=Clock(clock_type=ClockType.STEADY_TIME))
        for service in self.services:
            if service.srv_type is ChangeState:
                service.callback = partial(_change_state, service.callback)

    def serve(self, executor: Executor) -> None:
        """Wait for one callback and run it, in turn with the thread that reads the sensors."""
        callback, _, _ = executor.wait_for_ready_callbacks()
        with self._sensors.lock:
            self._sensors.catch_up()
            callback()
        callback.result()

    def autostart(self) -> None:
        """Do as a lifecycle manager would."""
        with self._sensors.lock:
            self.trigger_configure()
            self.trigger_activate()

    def close(self) -> None:
        """Break the bond, and leave the graph."""
        self._sensors.close()
        self.on_deactivate(None)
        # The last beat is lost if its publisher goes first.
        self._beats.wait_for_all_acked(Duration(seconds=1))
        self.destroy_node()

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._listen_for_maps(self.core.settings.map_topic)
        self._sensors.listen(self.core.settings.scan_topic)
        return super().on_configure(state)

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        period = self.core.settings.bond_heartbeat_period
        if period > 0:
            self._heartbeat = Heartbeat(self, self._beats, period)
        self.core.activate()
        return super().on_activate(state)

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self.core.deactivate()
        if self._heartbeat:
            self._heartbeat.stop()
            self._heartbeat = None
        return super().on_deactivate(state)

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._listen_for_maps(None)
        self._sensors.stop_listening()
        self.core.clean_up()
        return super().on_cleanup(state)

    def on_shutdown(self, state: LifecycleState) -> TransitionCallbackReturn:
        self.on_deactivate(state)
        return self.on_cleanup(state)

    on_error = on_shutdown

    def _listen_for_maps(self, topic: str | None) -> None:
        if self._maps:
            self.destroy_subscription(self._maps)
            self._maps = None
        if topic:
            self._maps = self.create_subscription(OccupancyGrid, topic, self.core.on_map, LATCHED)

    def _offer(self, kind: type, name: str, action: Callable[[Any], None]) -> None:
        def respond(request: Any, response: Any) -> Any:
            action(request)
            return response

        self.create_service(kind, name, respond)

    def _on_parameters(self, changes: Sequence[Parameter]) -> SetParametersResult:
        old = self.core.settings
        try:
            new = parameters.changed(old, changes)
        except ValueError as error:
            log.error(f"Refused a change: {error}")
            return SetParametersResult(successful=False, reason=str(error))
        self.core.set_settings(new)
        if self._maps and new.map_topic != old.map_topic:
            self._listen_for_maps(new.map_topic)
        if self._maps and new.scan_topic != old.scan_topic:
            self._sensors.listen(new.scan_topic)
        return SetParametersResult(successful=True)


def _change_state(change: Callable[[Any, Any], Any], request: Any, response: Any) -> Any:
    """Answer a request for an impossible transition, which rclpy would leave unanswered."""
    try:
        return change(request, response)
    except RuntimeError as error:
        log.warning("Refused a transition: %s", error)
        response.success = False
        return response
