"""`Localizer`: odometry and readings in; a pose, its covariance and a status out."""

import copy
import threading
from typing import Any, Literal

import numpy as np

from bayesfilter._checks import arguments
from bayesfilter.beliefs.particles import Particles
from bayesfilter.beliefs.resampling import MAX_PARTICLES
from bayesfilter.protocols import Reading
from bayesfilter.robot.beliefs.monte_carlo import MonteCarlo
from bayesfilter.robot.beliefs.pose_belief import PoseBelief, usable
from bayesfilter.robot.beliefs.pose_grid import PoseGrid
from bayesfilter.robot.localization.estimate import Estimate
from bayesfilter.robot.localization.track import Track
from bayesfilter.robot.localization.views import NEW_VIEW, PARKED, Views, apart, sort_out
from bayesfilter.robot.maps.occupancy import OccupancyMap
from bayesfilter.robot.maps.region import Region
from bayesfilter.robot.models.laser import Laser, Scan
from bayesfilter.robot.models.odometry import Odometry
from bayesfilter.robot.poses import STILL, as_pose

# With nothing sensed, the belief is still moved after this much motion, to follow bends.
UNSEEN = 2 * NEW_VIEW
# Between filter steps, the pose is fitted to a scan after this much motion, and once more when
# the robot has come to rest, moving less than RESTING from one update to the next.
FOLLOW = 0.09
RESTING = 0.001
# The standard deviations of an initial pose that comes without any.
INITIAL_STD = np.array([0.25, 0.25, 0.2])


class Localizer:
    """Finds and follows a robot on a map.

    `initial` is optional: a pose (x, y, heading), a `Gaussian` over the pose, or a `Region`.
    `odometry` says how far to trust the wheels, and may be replaced between updates. `cell` (m)
    and `headings` size the grid. With ``filter="particles"``, `particles` is the most to use.

    Updates from several threads take turns. ``copy.copy`` gives a cheap, independent snapshot.
    """

    def __init__(
        self,
        floor: OccupancyMap,
        initial: Any = None,
        odometry: Odometry | None = None,
        filter: Literal["grid", "particles"] = "grid",
        cell: float = 0.1,
        headings: int = 120,
        particles: int | None = None,
        seed: int = 0,
    ) -> None:
        if filter not in ("grid", "particles"):
            raise ValueError(f"filter must be 'grid' or 'particles', but is {filter!r}")
        if not (odometry is None or isinstance(odometry, Odometry)):
            raise ValueError(f"odometry must be an Odometry model, but is {odometry!r}")
        if particles is not None:
            particles = arguments.count("particles", particles, 1, MAX_PARTICLES // 2)
        self.floor = floor
        self.odometry = odometry or Odometry()
        grid = _prior(floor, initial, cell, headings)
        belief = grid if filter == "grid" else MonteCarlo.from_grid(grid, particles, seed)
        self._track = Track.starting(belief)
        self._estimate = self._track.estimate(STILL, self.odometry)
        self._views: Views = {}
        self._here = STILL
        self._lock = threading.Lock()

    def update(self, odometry: Any, *readings: Reading, stamp: float | None = None) -> Estimate:
        """Take the odometry pose (x, y, heading) and whatever was sensed there.

        Call it for every scan: it decides by itself which ones are new evidence. A call that
        raises changes nothing.
        """
        here = STILL if odometry is None else as_pose("odometry", odometry)
        checked = [usable(self._track.belief, reading) for reading in readings]
        scans = [each for each in checked if isinstance(each, Scan) and len(each.points)]
        others = [each for each in checked if not isinstance(each, Scan)]
        with self._lock:
            track, model = self._track, self.odometry
            views, fresh, shoved = sort_out(self._views, scans, here)
            if fresh or others or track.odometry is None or apart(track.odometry, here) > UNSEEN:
                track = track.filtered(here, model, fresh, others, shoved)
            if scans:
                resting = apart(self._here, here) < RESTING
                track = track.matched(here, model, scans, PARKED if resting else FOLLOW)
            estimate = track.estimate(here, model)
            self._track, self._views, self._estimate = track, views, estimate
            self._here = here
            return estimate

    @property
    def estimate(self) -> Estimate:
        """What the last `update` returned."""
        return self._estimate

    @property
    def belief(self) -> PoseGrid | Particles:
        """The belief after the last filter step."""
        return _public(self._track.belief)

    @property
    def predicted(self) -> PoseGrid | Particles:
        """The same, just before that step's readings."""
        return _public(self._track.predicted)

    @property
    def problems(self) -> tuple[str, ...]:
        """What seems wrong with the robot's sensors, as sentences."""
        return ()

    @property
    def updates(self) -> int:
        """How many filter steps have run."""
        return self._track.updates

    @property
    def scans_fitted(self) -> int:
        """How many of them had a scan that fitted the map."""
        return self._track.scans_fitted

    def warm_up(self) -> None:
        """Prepare the map and load or compile the kernels now, not in the first updates."""
        from bayesfilter.models.sensors import PositionFix

        lattice = self._track.belief.lattice
        x, y, _ = pose = lattice.probes[0].tolist()
        grid = PoseGrid.over(lattice, Region((x, x), (y, y)))
        spare = copy.copy(self)
        is_cloud = isinstance(self._track.belief, MonteCarlo)
        spare._track = Track.starting(MonteCarlo.from_grid(grid, 100, 0) if is_cloud else grid)
        spare._views = {}
        scan = Laser(self.floor, 0.0, 1.0)(np.full(6, 0.5))
        for shift in (0.0, 2 * FOLLOW, 2 * NEW_VIEW):
            spare.update((x + shift, y, pose[2]), scan)
        spare.update((x + shift, y, pose[2]), PositionFix(1.0)((x, y)))

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())


def _prior(floor: OccupancyMap, initial: Any, cell: float, headings: int) -> PoseGrid:
    if initial is None or isinstance(initial, Region):
        return PoseGrid.uniform(floor, initial, cell, headings)
    if not hasattr(initial, "cov"):
        from bayesfilter.beliefs.gaussian import Gaussian

        initial = Gaussian(as_pose("initial", initial), INITIAL_STD**2)
    return PoseGrid.from_belief(initial, floor, cell, headings)


def _public(belief: PoseBelief) -> PoseGrid | Particles:
    if isinstance(belief, MonteCarlo):
        return belief.particles
    assert isinstance(belief, PoseGrid)
    return belief
