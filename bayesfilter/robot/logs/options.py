"""The choices that a bag can leave open."""

from collections.abc import Sequence
from typing import NamedTuple

from bayesfilter.robot.poses import Pose

# The `odom` that ignores wheel odometry, but uses a gyro if there is one.
NO_WHEELS = "none"
# The `odom` that ignores both.
SCANS_ALONE = "scans"


class BagOptions(NamedTuple):
    """See `read_log`."""

    scan_topics: Sequence[str] = ()
    odom: str | None = None
    base_frame: str | None = None
    mount: Pose | None = None
    upside_down: bool = False
