"""Localizing inside a control loop. In a ROS 2 node, call `on_scan` from the scan callback.

python examples/control_loop.py scenarios/maps/office.yaml
"""

import math
import sys
from types import SimpleNamespace

from bayesfilter.robot import Laser, Localizer, Status, read_map


class Driver:
    def __init__(self, map_yaml, mount=(0.0, 0.0, 0.0)):
        self.floor, self.mount = read_map(map_yaml), mount
        self.localizer = Localizer(self.floor)  # needs no initial pose
        self.localizer.warm_up()  # so that the first scan does not wait for the compiler

    def on_scan(self, scan, odometry):
        """`scan` is a sensor_msgs/LaserScan; `odometry` is odom -> base (x, y, yaw) at its stamp.

        Returns the estimate and a speed limit.
        """
        limits = scan.range_min, scan.range_max
        laser = Laser(self.floor, scan.angle_min, scan.angle_increment, *limits, self.mount)
        estimate = self.localizer.update(odometry, laser(scan.ranges))
        return estimate, 0.5 if estimate.status is Status.LOCALIZED else 0.1


def main(map_yaml):
    """Stand in for the robot: turn on the spot in the most open part of the map."""
    from bayesfilter.robot.field import clearance

    driver = Driver(map_yaml)
    room = clearance(driver.floor)
    x, y = driver.floor.to_world(*divmod(room.argmax(), room.shape[1]))
    scan = SimpleNamespace(angle_min=-1.57, angle_increment=0.01, range_min=0.1, range_max=20.0)
    simulated = Laser(driver.floor, scan.angle_min, scan.angle_increment, beams=315)
    for step in range(60):
        scan.ranges = simulated.ranges((x, y, 0.1 * step))
        estimate, speed = driver.on_scan(scan, odometry=(0.0, 0.0, 0.1 * step))
    error = math.dist(estimate.pose[:2], (x, y))
    print(f"{estimate.status}, {error:.3f} m from the truth, speed limit {speed} m/s")
    return estimate.status, error


if __name__ == "__main__":
    main(sys.argv[1])
