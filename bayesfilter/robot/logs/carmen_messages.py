"""The CARMEN messages that hold a scan. Each parser takes the line after the message's name."""

import math
import re
from typing import NamedTuple

import numpy as np

from bayesfilter.protocols import Array
from bayesfilter.robot.logs.limits import MAX_COORDINATE, check_angles, same_mount
from bayesfilter.robot.models.laser import MAX_BEAMS
from bayesfilter.robot.poses import STILL, Pose, relative

# A SICK laser measures up to 80 m, and sends codes from 81.83 to 81.91 for no return.
SICK_RANGE = 80.0
SICK_CODES_END = 82.0
MAX_MOUNTS = 64
# FLASER's beams span a half circle, except for these counts (less 1 if odd): degrees between beams.
KNOWN_STEPS = {400: 0.25, 540: 0.5}

_DECIMAL = re.compile(r"\+?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)


class Message(NamedTuple):
    """A scan as it was logged. `range_max` is None where the message does not state one."""

    stamp: float
    odometry: Pose | None
    ranges: Array
    angle_min: float
    angle_increment: float
    range_max: float | None
    mount: Pose
    was_logged_twice: bool = False

    @property
    def is_flaser(self) -> bool:
        return self.range_max is None


class Parser:
    """Parses one log's messages, giving a mount the same value every time that it is seen."""

    def __init__(self) -> None:
        self._mounts: list[Pose] = []
        self._lacks_poses = False
        self._stated_step: float | None = None

    def param(self, text: str) -> None:
        """``name value``. Only the front laser's resolution is used."""
        name, value, *_ = *text.split(None, 2), "", ""
        if name.lower() != "laser_front_laser_resolution":
            return
        if not (_DECIMAL.fullmatch(value) and 0 < float(value) < 360):
            raise ValueError(f"{name} must be an angle in degrees, but is {value[:80]!r}")
        self._stated_step = float(value)

    def flaser(self, text: str) -> Message:
        """``n r1..rn laser_pose robot_pose``, centred on the laser's heading.

        The poses may be left out of every line of a log.
        """
        values, stamp = _split(text)
        beams = _count(values, 0, "ranges", least=2)
        steps = beams - beams % 2
        degrees = self._stated_step or KNOWN_STEPS.get(steps)
        span = math.radians(degrees * steps) if degrees else math.pi
        start = -span / 2
        step = span / steps
        check_angles(start, step, beams)
        # A line cut off within its poses can have this many fields too, but then has no host name.
        if len(values) == 1 + beams and not _is_number(text.rsplit(None, 2)[-2]):
            if self._mounts:
                raise ValueError(f"has no poses after its {beams} ranges, unlike earlier scans")
            self._lacks_poses = True
            return Message(stamp, None, values[1:], start, step, None, STILL)
        _expect(values, 1 + beams + 6, beams)
        odometry, mount = self._poses(values[-6:])
        return Message(stamp, odometry, values[1:-6], start, step, None, mount)

    def robotlaser(self, text: str) -> Message:
        """``type start fov step max accuracy mode n r1..rn m remissions poses`` and 5 more."""
        values, stamp = _split(text)
        beams = _count(values, 7, "ranges", least=1)
        remissions = _count(values, 8 + beams, "remissions", least=0)
        _expect(values, 9 + beams + remissions + 11, beams)
        start, _, step, range_max = values[1:5].tolist()
        check_angles(start, step, beams)
        if not 0 < range_max < math.inf:
            raise ValueError(f"has a maximum range of {range_max:g}")
        if SICK_RANGE < range_max <= SICK_CODES_END:
            range_max = SICK_RANGE
        odometry, mount = self._poses(values[-11:-5])
        return Message(stamp, odometry, values[8 : 8 + beams], start, step, range_max, mount)

    def _poses(self, values: Array) -> tuple[Pose, Pose]:
        """The robot's pose, and the laser's relative to it."""
        if self._lacks_poses:
            raise ValueError("has poses, unlike earlier scans")
        laser_x, laser_y, laser_heading, x, y, heading = numbers = values.tolist()
        if not sum(map(abs, numbers)) < MAX_COORDINATE:
            raise ValueError(f"has poses that are not finite or are out of range: {numbers}")
        robot = x, y, heading
        return robot, self._known_mount(relative(robot, (laser_x, laser_y, laser_heading)))

    def _known_mount(self, mount: Pose) -> Pose:
        """The earlier mount that equals this one up to rounding, or else this one, remembered."""
        for known in self._mounts:
            if same_mount(known, mount):
                return known
        if len(self._mounts) == MAX_MOUNTS:
            raise ValueError(
                f"puts the laser in yet another place on the robot, after {MAX_MOUNTS} others."
                " If the log's laser poses were corrected by SLAM, use the raw log"
            )
        x, y, heading = (round(each, 5) + 0.0 for each in mount)  # Adding 0.0 turns -0.0 into 0.0.
        self._mounts.append((x, y, heading))
        return self._mounts[-1]


def _split(text: str) -> tuple[Array, float]:
    """The numbers before ``ipc_timestamp hostname logger_timestamp``, and the first of those."""
    words = text.rsplit(None, 3)
    if len(words) < 4:
        raise ValueError("is too short")
    try:
        values = np.loadtxt(words[:1], comments=None, ndmin=1)
        stamp = float(words[1])
    except ValueError as error:
        raise ValueError(f"has a word where a number belongs ({str(error)[:80]})") from None
    if not math.isfinite(stamp):
        raise ValueError(f"has the timestamp {stamp}")
    return values, stamp


def _is_number(word: str) -> bool:
    return not word.strip("-.0123456789") and word.count(".") <= 1


def _count(values: Array, index: int, what: str, least: int) -> int:
    if index >= len(values):
        raise ValueError(f"ends before its number of {what}")
    count: float = values.item(index)
    if not (least <= count <= MAX_BEAMS and count.is_integer()):
        raise ValueError(f"states {count:g} {what}, but may have {least} to {MAX_BEAMS:,}")
    return int(count)


def _expect(values: Array, size: int, beams: int) -> None:
    if len(values) != size:
        raise ValueError(
            f"with {beams} ranges needs {size + 3} fields after its name, but has {len(values) + 3}"
        )
