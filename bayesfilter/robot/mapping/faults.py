"""Reasons why a run's scans make no map that can be trusted."""

import numpy as np
from scipy import ndimage

from bayesfilter.protocols import Array
from bayesfilter.robot.localization import diagnostics
from bayesfilter.robot.localization.scan_odometry import SPARSE
from bayesfilter.robot.mapping.front_end import FrontEnd

# After this many blind scans in a row, the distance that they cover is a guess.
MOST_BLIND = 40
# The least share of the points that lie by a wall: in the whole run, and in each STRETCH of scans.
FITS, FITS_LOCALLY = 0.75, 0.45
STRETCH = 40


class Watch:
    """What has gone wrong in the front end. Messages count scans from 1."""

    def __init__(self) -> None:
        self._mirrored = False
        self._had_wheels = False
        self._blind_at: int | None = None
        self._broke_at: int | None = None

    def note(self, update: int, front: FrontEnd) -> None:
        """Call this after each update."""
        if front.before_break is None:
            self._broke_at = None
        elif self._broke_at is None:
            self._broke_at = update
        self._mirrored |= front.motion.turn_sign < diagnostics.REVERSED
        if front.had_wheels and not self._had_wheels:
            self._blind_at = None  # The robot was parked, with its odometry still at the origin.
        self._had_wheels = front.had_wheels
        if front.blind > MOST_BLIND and self._blind_at is None:
            self._blind_at = update - MOST_BLIND

    def fault(
        self, front: FrontEnd, shares: Array, updates: list[int], anchored: bool
    ) -> str | None:
        """The likeliest cause first. `shares_by_walls` gave `shares` for the scans of `updates`.

        If the poses are `anchored` to an old map, that bridges the front end's lapses.
        """
        if not updates:
            return "no scan has a beam that hit anything"
        lasers = front.motion.lasers
        if front.motion.frozen:
            return f"{next(iter(lasers))} {diagnostics.FROZEN}"
        last_scans = [laser.last_scan for laser in lasers.values() if laser.last_scan]
        if all(abs(scan.laser.angle_increment) > SPARSE for scan in last_scans):
            return f"the beams are over {np.degrees(SPARSE):.0f} degrees apart, and trace no walls"
        if self._mirrored:
            return f"{diagnostics.TURNS_BACKWARDS}. The map could be a mirror image"
        if self._blind_at is not None and not anchored:
            return (
                f"from scan {self._blind_at + 1:,} on, nothing shows how far the robot moves:"
                " there is no wheel odometry, and the laser sees only bare walls or open space"
            )
        if shares.mean() < FITS:
            return (
                f"the scans do not agree with each other: only {shares.mean():.0%} of their points"
                " lie on walls. Are the laser's angles and its mount right?"
            )
        if self._broke_at is not None and not anchored:
            return (
                f"the view changes completely at scan {self._broke_at + 1:,}: the robot was carried"
                " off, or part of the log is missing. Map the part before or after it"
            )
        local = ndimage.uniform_filter1d(shares, STRETCH)
        if local.min() < FITS_LOCALLY:
            return (
                f"the scans around scan {updates[local.argmin()] + 1:,} contradict others of the"
                " same place: the robot was lost on the way, or a loop could not be closed"
            )
        return None
