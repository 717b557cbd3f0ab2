"""Where the wheels were at the instants when a laser really took its beams."""

import math
from typing import NamedTuple

import numpy as np

from bayesfilter._kernels.angles import wrap
from bayesfilter.protocols import Array
from bayesfilter.robot.localization.copyable import Copyable
from bayesfilter.robot.poses import STILL, Pose, compose, relative

# Odometry is remembered for this many seconds.
SPAN = 1.5
# Speeds are taken over at least this many seconds.
SHORTEST = 0.04
# The clock offsets that are considered, in seconds, and their prior: most lasers have none.
OFFSETS = np.linspace(-0.35, 0.35, 141)
PRIOR = np.exp(-np.abs(OFFSETS) / 0.15) + 200 * np.isclose(OFFSETS, 0)
# A pair of keyframes counts if the offset makes this many radians of difference to the turn.
TELLING_TURN = 0.06
# The error of the wheels' turn between keyframes: this many radians, and this share of the turn.
TURN_ERROR = (0.015, 0.06)
FORGETTING = 0.99


class GaplessOdometry(Copyable):
    """Odometry that goes on after each gap from where it stopped, as scans have covered the gap."""

    def __init__(self) -> None:
        self.pose: Pose | None = None
        self.frame: Pose | None = None
        """Where the reported poses' origin is, once there has been a gap."""
        self.in_gap = False

    def advance(self, reported: Pose | None) -> Pose:
        """Take the next reported pose, or None, and return the new `pose`."""
        pose = self.pose or STILL
        if reported is not None:
            if self.in_gap:
                self.frame = compose(pose, relative(reported, STILL))
            pose = reported if self.frame is None else compose(self.frame, reported)
        self.pose = pose
        self.in_gap = reported is None
        return pose


class OdometryHistory(NamedTuple):
    """The latest (stamp, pose) pairs, the oldest first."""

    samples: tuple[tuple[float, Pose], ...] = ()

    @property
    def latest(self) -> float:
        return self.samples[-1][0] if self.samples else 0.0

    def extended(self, stamp: float, pose: Pose) -> "OdometryHistory":
        """With one more sample. A jump of the clock or of the odometry starts the history anew."""
        samples = self.samples
        if (
            not samples
            or abs(stamp - self.latest) > SPAN
            or math.dist(pose[:2], samples[-1][1][:2]) > 2
        ):
            return OdometryHistory(((stamp, pose),))
        if stamp <= self.latest:
            return self
        if len(samples) > 1 and stamp - samples[-2][0] < SHORTEST / 2:
            samples = samples[:-1]
        while len(samples) > 1 and samples[1][0] < stamp - SPAN:
            samples = samples[1:]
        return OdometryHistory((*samples, (stamp, pose)))

    def at(self, stamp: float) -> Pose:
        """The pose at any time: interpolated, or carried on at the nearest known speed."""
        samples = self.samples
        later = len(samples) - 1
        if not later:
            return samples[0][1]
        while later > 1 and samples[later - 1][0] > stamp:
            later -= 1
        earlier = later - 1
        while earlier and stamp > samples[later][0] < samples[earlier][0] + SHORTEST:
            earlier -= 1
        (start, first), (end, second) = samples[earlier], samples[later]
        share = (stamp - start) / max(end - start, SHORTEST if stamp > end else 0.0)
        return (
            first[0] + share * (second[0] - first[0]),
            first[1] + share * (second[1] - first[1]),
            first[2] + share * math.remainder(second[2] - first[2], math.tau),
        )

    def motion(self, stamp: float, seconds: float) -> Pose:
        """The step that the wheels made in some seconds from `stamp`."""
        return relative(self.at(stamp), self.at(stamp + seconds))


class Sighting(NamedTuple):
    """A keyframe, as evidence of its laser's clock."""

    stamp: float
    seconds: float
    """How long its sweep took."""
    heading: float
    """Half way through the sweep, by scan odometry."""


class ClockOffset(NamedTuple):
    """How many seconds after its stamp a laser's first beam is taken, by the odometry's clock.

    It is a histogram filter over `OFFSETS`. The right one makes the wheels turn as far between two
    keyframes as the scans did, also when the robot starts or stops turning in between.
    """

    mean: float = 0.0
    variance: float = 0.0
    log_likelihoods: Array = np.zeros(len(OFFSETS))
    waiting: tuple[Sighting, ...] = ()
    """Keyframes around which the odometry is not all known yet."""
    last: tuple[float, Array] | None = None
    """The scans' heading at the keyframe before those, and the wheels' for each offset."""

    def expecting(self, sighting: Sighting) -> "ClockOffset":
        return self._replace(waiting=(*self.waiting[-8:], sighting))

    def interrupted(self) -> "ClockOffset":
        """After the scans have lost count of the heading."""
        return self._replace(waiting=(), last=None)

    def updated(self, history: OdometryHistory, turn_sign: float) -> "ClockOffset":
        """After the oldest waiting keyframe, if the odometry has got far enough past it."""
        stamp, seconds, heading = self.waiting[0]
        if history.latest < stamp + max(seconds, 0.0) + OFFSETS[-1]:
            return self
        stamps = [each for each, _ in history.samples]
        headings = math.copysign(1, turn_sign) * np.array([pose[2] for _, pose in history.samples])
        turns = wrap(headings[1:] - headings[:-1])
        headings[1:] = headings[0] + turns.cumsum()
        wheels = np.interp(stamp + seconds / 2 + OFFSETS, stamps, headings)
        result = self._replace(waiting=self.waiting[1:], last=(heading, wheels))
        if self.last is None or np.ptp(turned := wrap(wheels - self.last[1])) < TELLING_TURN:
            return result
        turn = wrap(heading - self.last[0])
        errors = wrap(turned - turn) / math.hypot(TURN_ERROR[0], TURN_ERROR[1] * turn)
        # Student's t with 4 degrees of freedom, as wheels slip and scans mismatch now and then.
        log_likelihoods = FORGETTING * self.log_likelihoods - 2.5 * np.log1p(errors**2 / 4)
        weights = PRIOR * np.exp(log_likelihoods - log_likelihoods.max())
        weights /= weights.sum()
        mean = float(weights @ OFFSETS)
        variance = float(weights @ (OFFSETS - mean) ** 2)
        return result._replace(mean=mean, variance=variance, log_likelihoods=log_likelihoods)
