"""Odometry at the stamps of scans, in bounded memory."""

import math
import struct
from bisect import bisect_left, insort
from collections.abc import Iterable
from typing import IO

from bayesfilter._math.angles import wrap
from bayesfilter.robot.poses import Pose

# Stamps can be out of order, so this many samples are read past a scan's, and kept before it.
AHEAD = 32
BEHIND = 4096
RECORD = struct.Struct("4d")

Sample = tuple[float, Pose]


class Interpolator:
    """Interpolates odometry, whose stamps run from `first` to `last`.

    The samples are copied to the file `spool`, since a bag may record them long before or after
    the scan with the same stamp.
    """

    def __init__(self, samples: Iterable[Sample], spool: IO[bytes]) -> None:
        self.first = math.inf
        self.last = -math.inf
        for stamp, pose in samples:
            spool.write(RECORD.pack(stamp, *pose))
            self.first = min(self.first, stamp)
            self.last = max(self.last, stamp)
        spool.seek(0)
        self._spool = spool
        self._window: list[Sample] = []

    def at(self, stamp: float) -> Pose:
        """The pose between the samples on either side, or outside their span the nearest."""
        window = self._window
        while len(window) < AHEAD or window[-AHEAD][0] < stamp:
            if not (record := self._spool.read(RECORD.size)):
                break
            time, x, y, heading = RECORD.unpack(record)
            insort(window, (time, (x, y, heading)))
            if len(window) > 2 * BEHIND:
                del window[:BEHIND]
        index = bisect_left(window, (stamp,))
        if index in (0, len(window)):
            return window[-1 if index else 0][1]
        (start, (x0, y0, heading0)), (end, (x1, y1, heading1)) = window[index - 1 : index + 1]
        share = (stamp - start) / (end - start)
        heading = wrap(heading0 + share * wrap(heading1 - heading0))
        return x0 + share * (x1 - x0), y0 + share * (y1 - y0), heading
