"""The node's publishers, and the messages that they send."""

import logging
from typing import Any

import numpy as np
from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from geometry_msgs.msg import PoseWithCovarianceStamped, TransformStamped
from nav2_msgs.msg import Particle, ParticleCloud
from rclpy.lifecycle import LifecycleNode
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from std_msgs.msg import String
from tf2_msgs.msg import TFMessage

from bayesfilter.robot.localization.estimate import Status
from bayesfilter.robot.logs.transforms import Transform
from bayesfilter.robot.poses import Pose
from bayesfilter.ros.core import Health
from bayesfilter.ros.estimator import Report
from bayesfilter.ros.initial_pose import PLANAR
from bayesfilter.ros.settings import Settings

log = logging.getLogger(__name__)

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
LEVELS = {
    Status.LOCALIZED: DiagnosticStatus.OK,
    Status.AMBIGUOUS: DiagnosticStatus.WARN,
    Status.LOST: DiagnosticStatus.ERROR,
}
NANOSECONDS = 1_000_000_000


class Publishers:
    """The core's `Outputs`. They are silent unless the node is active."""

    def __init__(self, node: LifecycleNode) -> None:
        self._node = node
        create = node.create_lifecycle_publisher
        self._tf = create(TFMessage, "/tf", 100)
        self._pose = create(PoseWithCovarianceStamped, "amcl_pose", LATCHED)
        self._cloud = create(ParticleCloud, "particle_cloud", qos_profile_sensor_data)
        self._status = create(String, "~/status", LATCHED)
        self._diagnostics = create(DiagnosticArray, "/diagnostics", 10)
        self._summary = ""
        # Only the caller of the core sends transforms, so one message can serve them all.
        self._transforms = TFMessage(transforms=[TransformStamped()])

    def send_transform(self, stamp: Any, correction: Pose, settings: Settings) -> None:
        ahead = stamp.nanosec + round(settings.transform_tolerance * NANOSECONDS)
        link = self._transforms.transforms[0]
        link.header.stamp = Time(sec=stamp.sec + ahead // NANOSECONDS, nanosec=ahead % NANOSECONDS)
        link.header.frame_id = settings.global_frame_id
        link.child_frame_id = settings.odom_frame_id
        _fill(link.transform.translation, link.transform.rotation, correction)
        self._tf.publish(self._transforms)

    def send_report(self, report: Report, settings: Settings) -> None:
        message = PoseWithCovarianceStamped()
        message.header.stamp = Time(sec=report.scan.stamp.sec, nanosec=report.scan.stamp.nanosec)
        message.header.frame_id = settings.global_frame_id
        if report.pose:
            _fill(message.pose.pose.position, message.pose.pose.orientation, report.pose)
            cov = np.zeros((6, 6))
            cov[PLANAR] = report.cov
            message.pose.covariance = cov.ravel()
            self._pose.publish(message)
        if self._cloud.get_subscription_count():
            cloud = ParticleCloud(header=message.header)
            for pose, weight in report.estimate.hypotheses:
                particle = Particle(weight=float(weight))
                _fill(particle.pose.position, particle.pose.orientation, pose)
                cloud.particles.append(particle)
            self._cloud.publish(cloud)

    def send_health(self, health: Health) -> None:
        if health.summary != self._summary:
            self._summary = health.summary
            log.info("Status: %s", health.summary)
        self._status.publish(String(data=health.status.value))

        name = self._node.get_fully_qualified_name()
        entry = DiagnosticStatus(name=f"{name[1:]}: localization", hardware_id=name)
        entry.level = LEVELS[health.status]
        entry.message = health.summary
        values = [("status", health.status.value)]
        if report := health.report:
            x_variance, y_variance, heading_variance = report.cov.diagonal()
            values += [
                ("hypotheses", str(len(report.estimate.hypotheses))),
                ("position std (m)", f"{np.sqrt(x_variance + y_variance):.3f}"),
                ("heading std (rad)", f"{np.sqrt(heading_variance):.3f}"),
            ]
            for problem in report.problems:
                entry.level = max(entry.level, DiagnosticStatus.WARN)
                values.append(("problem", problem))
                log.warning("A sensor seems faulty: %s", problem)
        entry.values = [KeyValue(key=key, value=value) for key, value in values]
        message = DiagnosticArray(status=[entry])
        message.header.stamp = self._node.get_clock().now().to_msg()
        self._diagnostics.publish(message)


def _fill(position: Any, rotation: Any, pose: Pose) -> None:
    level = Transform.level(pose)
    position.x = float(level.x)
    position.y = float(level.y)
    rotation.z = level.qz
    rotation.w = level.qw
