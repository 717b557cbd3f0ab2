"""Short drives with known poses, real and simulated, for fitting the localizer's status."""

import math
from typing import NamedTuple

import numpy as np

from bayesfilter.robot import Laser, Odometry, read_log, read_map, read_tum
from bayesfilter.robot.field import clearance
from bayesfilter.robot.localization.scan_odometry import ScanOdometry
from bayesfilter.robot.poses import compose, relative

KEYFRAMES = 32


class Episode(NamedTuple):
    """Keyframes, and about where the robot truly was at each."""

    keyframes: list
    poses: list


def _episode(drive):
    """From an iterator of (odometry, scan, true pose or None), which starts with a true pose."""
    odometry, model, episode = ScanOdometry(), Odometry(), Episode([], [])
    for wheels, scan, pose in drive:
        keyframe = odometry.observe(wheels, scan, model)
        if pose is not None:
            known = odometry.pose, pose
        if keyframe:
            episode.keyframes.append(keyframe)
            episode.poses.append(compose(known[1], relative(known[0], keyframe.pose)))
        if len(episode.keyframes) == KEYFRAMES:
            break
    return episode


class RealBuilding:
    """A log, its map and its reference poses."""

    def __init__(self, log, floor, reference):
        self.floor = read_map(floor)
        self.scans = list(read_log(log))
        stamps, poses = read_tum(reference)
        known = {
            round(t * 1e6): tuple(pose) for t, pose in zip(stamps, poses.tolist(), strict=True)
        }
        self.poses = [known.get(round(scan.stamp * 1e6)) for scan in self.scans]

    def episode(self, rng):
        """From a random place in the log. Two times in five, the laser's range is cut short."""
        first = rng.choice([k for k, pose in enumerate(self.poses[:-200]) if pose])
        reach = rng.choice([math.inf, math.inf, math.inf, 3.5, 5.5])
        laser = Laser(None, *self.scans[first].geometry)
        return _episode(
            (scan.odometry, laser(np.where(scan.ranges < reach, scan.ranges, np.inf)), pose)
            for scan, pose in zip(self.scans[first:], self.poses[first:], strict=True)
        )


class SimulatedBuilding:
    """A map, on which a robot wanders with a random laser, sometimes among unmapped things."""

    def __init__(self, path):
        self.floor = read_map(path)
        self.room = clearance(self.floor)
        # Near enough to a wall to be indoors.
        self.starts = np.argwhere((self.room > 0.5) & (self.room < 1.9))

    def episode(self, rng):
        return _episode(self._drive(rng))

    def _is_clear(self, pose):
        row, column = np.rint(self.floor.to_cell(*pose[:2])).astype(int)
        inside = 0 <= row < self.room.shape[0] and 0 <= column < self.room.shape[1]
        return inside and self.room[row, column] > 0.3

    def _drive(self, rng):
        fov, reach = rng.choice([math.pi, 4.7, math.tau]), rng.choice([3.5, 6.0, 12.0, 25.0])
        laser = Laser(self.floor, -fov / 2, fov / 240, range_max=reach, beams=240, std=0.02)
        x, y = self.floor.to_world(*self.starts[rng.integers(len(self.starts))])
        pose = wheels = (float(x), float(y), rng.uniform(-math.pi, math.pi))
        count = rng.choice([0, 0, 10, 40])
        discs = np.column_stack([rng.normal((x, y), 5, (count, 2)), rng.uniform(0.15, 0.5, count)])
        turn = rng.choice([-0.15, 0.15])
        for _ in range(1500):
            ranges = laser.ranges(pose, discs) + rng.normal(0, 0.02, 240)
            yield wheels, laser(ranges), pose
            ahead = all(self._is_clear(compose(pose, (far, 0.0, 0.0))) for far in (0.15, 0.4, 0.8))
            step = (0.12, 0.0, rng.normal(0, 0.02)) if ahead else (0.0, 0.0, turn)
            pose = compose(pose, step)
            wheels = compose(wheels, tuple((step * rng.normal(1, 0.08, 3)).tolist()))
