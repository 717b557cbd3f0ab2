"""The choices that a bag can leave open."""

from collections.abc import Sequence
from typing import NamedTuple

from bayesfilter.robot.poses import Pose

# Values of `odom` that leave wheel odometry out. The first still uses a gyro if there is one.
NO_WHEELS, SCANS_ALONE = "none", "scans"


class BagOptions(NamedTuple):
    """See `read_log`."""

    scan_topics: Sequence[str] = ()
    odom: str | None = None
    base_frame: str | None = None
    mount: Pose | None = None
    upside_down: bool = False
