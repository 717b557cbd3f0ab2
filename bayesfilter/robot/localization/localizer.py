"""`Localizer`: odometry and readings in; a pose, its covariance and a status out."""

import copy
import math
import threading
from typing import Any, Literal

import numpy as np

from bayesfilter._checks import arguments
from bayesfilter.beliefs.particles import Particles
from bayesfilter.beliefs.resampling import MAX_PARTICLES
from bayesfilter.models.scaled import ScaledModel
from bayesfilter.protocols import Reading
from bayesfilter.robot.beliefs.monte_carlo import MonteCarlo, Sampling
from bayesfilter.robot.beliefs.pose_belief import PoseBelief, usable
from bayesfilter.robot.beliefs.pose_grid import PoseGrid
from bayesfilter.robot.localization import diagnostics, reliability
from bayesfilter.robot.localization.estimate import Estimate
from bayesfilter.robot.localization.laser_filter import LaserFilter, saw_anything
from bayesfilter.robot.localization.plain_filter import PlainFilter
from bayesfilter.robot.localization.prepared_map import PreparedMap
from bayesfilter.robot.localization.rendering import BeliefViews
from bayesfilter.robot.localization.start import Start
from bayesfilter.robot.localization.timing import GaplessOdometry
from bayesfilter.robot.localization.tracker import Tracker
from bayesfilter.robot.maps.occupancy import OccupancyMap
from bayesfilter.robot.maps.region import Region
from bayesfilter.robot.models.laser import Laser, Scan
from bayesfilter.robot.models.odometry import Odometry
from bayesfilter.robot.poses import STILL, Pose, as_pose


class Localizer:
    """Finds and follows a robot on a map.

    `initial` is optional: a pose (x, y, heading), a `Gaussian` over the pose, or a `Region`.
    `odometry` says how far to trust the wheels, and may be replaced between updates. `cell` (m)
    and `headings` size the grid. With ``filter="particles"``, `particles` is the most to use.
    `relocalize` says where a lost robot is looked for: "anywhere", in a `Region`, or only
    "on request".

    Updates from several threads take turns. ``copy.copy`` gives a cheap, independent snapshot.
    """

    _state: PlainFilter | LaserFilter

    def __init__(
        self,
        floor: OccupancyMap,
        initial: Any = None,
        odometry: Odometry | ScaledModel | None = None,
        filter: Literal["grid", "particles"] = "grid",
        cell: float = 0.1,
        headings: int = 120,
        particles: int | None = None,
        seed: int = 0,
        *,
        relocalize: Literal["anywhere", "on request"] | Region = "anywhere",
    ) -> None:
        if filter not in ("grid", "particles"):
            raise ValueError(f"filter must be 'grid' or 'particles', but is {filter!r}")
        if not isinstance(relocalize, Region) and relocalize not in ("anywhere", "on request"):
            raise ValueError(
                f"relocalize must be 'anywhere', 'on request' or a Region, but is {relocalize!r}"
            )
        if particles is not None:
            particles = arguments.count("particles", particles, 1, MAX_PARTICLES // 2)
        self.odometry = Odometry() if odometry is None else odometry
        self._sampling = Sampling(particles, seed) if filter == "particles" else None
        self._allowed = relocalize if isinstance(relocalize, Region) else relocalize == "anywhere"
        self._gapless = GaplessOdometry()
        self._lock = threading.Lock()
        self._restart(PreparedMap(floor, cell, headings), initial)

    def update(self, odometry: Any, *readings: Reading, stamp: float | None = None) -> Estimate:
        """Take the odometry pose (x, y, heading) and whatever was sensed there.

        `odometry` is None while the robot has none, and (0, 0, heading) if it has only a gyro.
        `stamp` is the time in seconds, from which a laser's clock offset is learnt.

        Call it for every scan: it decides by itself which ones are new evidence. A call that
        raises changes nothing.
        """
        reported = None if odometry is None else as_pose("odometry", odometry)
        if not (stamp is None or (type(stamp) is float and math.isfinite(stamp))):
            stamp = arguments.number("stamp", stamp)
        scans: list[Scan] = []
        others: list[Reading] = []
        for reading in readings:
            if not isinstance(reading, Scan):
                others.append(usable(self._start.grid, reading))
            elif len(reading.ranges):
                scans.append(reading)
        with self._lock:
            state, gapless = self._state, self._gapless
            if others:
                # A user's reading may raise, which must change nothing.
                state, gapless = copy.copy(state), gapless.copy()
            wheels = gapless.advance(reported)
            if isinstance(state, PlainFilter) and any(map(saw_anything, scans)):
                state = self._laser_filter(state, wheels)
            if isinstance(state, PlainFilter):
                state = state.updated(wheels, self._odometry, others)
                estimate = state.estimate(wheels, self._odometry)
            else:
                state.update(wheels, stamp, self._odometry, scans, others, reported is not None)
                estimate = state.estimate(wheels)
            self._state = state
            self._gapless = gapless
            self._estimate = estimate
            return estimate

    def reset(self, initial: Any = None) -> None:
        """Forget where the robot is, and start again from `initial` as the constructor does.

        A pose is the robot's at the last `update`. What has been learnt of its sensors is kept.
        """
        with self._lock:
            self._restart(self._map, initial, self._state)

    def set_map(self, floor: OccupancyMap, initial: Any = None) -> None:
        """Change to another map, and `reset`. To keep the pose, pass `estimate.pose`.

        Updates from other threads go on with the old map while the new one is prepared.
        """
        prepared = PreparedMap(floor, self._map.lattice.cell, self._map.lattice.headings)
        prepared.prepare()
        with self._lock:
            self._restart(prepared, initial, self._state)

    def relocalize(self, region: Region | None = None) -> None:
        """Doubt the present pose as after a kidnap, and search the whole map or a region."""
        if not (region is None or isinstance(region, Region)):
            raise ValueError(f"region must be a Region, but is {region!r}")
        with self._lock:
            if isinstance(self._state, PlainFilter):
                self._restart(self._map, region)
                return
            Start.of(region, self._map)  # refuses a region with no free floor
            self._state.request_search(region or True, self._odometry)
            self._estimate = self._state.estimate(self._gapless.pose or STILL)

    @property
    def odometry(self) -> Odometry:
        """How far the wheels are trusted. What `fit_noise` makes of an `Odometry` will do too."""
        return self._odometry

    @odometry.setter
    def odometry(self, model: Odometry | ScaledModel) -> None:
        self._odometry = _as_odometry(model)

    @property
    def floor(self) -> OccupancyMap:
        """The map."""
        return self._map.floor

    @property
    def estimate(self) -> Estimate:
        """What the last `update` returned."""
        return self._estimate

    @property
    def belief(self) -> PoseGrid | Particles:
        """The belief after the last filter step."""
        state = self._state
        return (
            _public(state.belief) if isinstance(state, PlainFilter) else self._shown(state).belief
        )

    @property
    def predicted(self) -> PoseGrid | Particles:
        """The same, just before that step's readings."""
        state = self._state
        if isinstance(state, PlainFilter):
            return _public(state.predicted)
        return self._shown(state).predicted

    @property
    def log_evidence(self) -> float:
        """How well the readings so far fit, in nats. For scans, against fitting by chance."""
        state = self._state
        return (state.belief if isinstance(state, PlainFilter) else state.tracker).log_evidence

    @property
    def problems(self) -> tuple[str, ...]:
        """What seems wrong with the robot's sensors, as sentences."""
        state = self._state
        if isinstance(state, PlainFilter):
            return ()
        with self._lock:
            return diagnostics.sentences(state.odometry, state.mountings)

    @property
    def updates(self) -> int:
        """How many filter steps have run."""
        return self._state.updates

    @property
    def scans_fitted(self) -> int:
        """How many of them had a scan that fitted the map."""
        return self._state.scans_fitted if isinstance(self._state, LaserFilter) else 0

    @property
    def laser_filter(self) -> LaserFilter | None:
        """The filter's inner state, for `Smoother` to read. None before the first scan."""
        return self._state if isinstance(self._state, LaserFilter) else None

    def warm_up(self) -> None:
        """Prepare the map and load or compile the kernels now, not in the first updates."""
        self._map.prepare()
        _rehearse(self._sampling)

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            changing = {"_state": copy.copy(self._state), "_gapless": self._gapless.copy()}
            return {name: each for name, each in vars(self).items() if name != "_lock"} | changing

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def _restart(self, prepared: PreparedMap, initial: Any, earlier: object = None) -> None:
        """Start from `initial`, keeping what an `earlier` state has learnt of the lasers."""
        start = Start.of(initial, prepared)
        self._map, self._start = prepared, start
        self._view: BeliefViews | None = None
        belief: PoseBelief = start.grid
        if self._sampling:
            belief = MonteCarlo.from_grid(start.grid, *self._sampling)
        plain = PlainFilter.starting(belief, start.gaussian)._replace(wheels=self._gapless.pose)
        self._state = plain
        self._estimate = plain.summary
        if isinstance(earlier, LaserFilter):
            self._state = self._laser_filter(plain, self._gapless.pose or STILL)
            self._state.odometry = earlier.odometry.restarted()

    def _laser_filter(self, plain: PlainFilter, wheels: Pose) -> LaserFilter:
        """The filter that takes over at the first scan, from what is known by then."""
        guess = plain.estimate(wheels, self.odometry)
        tracker = Tracker(self._map, reliability.fitted(), self._allowed)
        start = self._start
        if plain.informed:
            start = start.around(plain.belief.mean, plain.belief.cov + guess.cov)
        elif start.gaussian:
            start = start.around(np.array(guess.pose), guess.cov)
        if start.gaussian:
            tracker.start_at(*start.gaussian)
        else:
            tracker.monitor.requested = start.region or self._allowed or True
        state = LaserFilter(tracker, self._sampling, guess)
        state.updates = plain.updates
        state.odometry.wheels.pose = wheels
        return state

    def _shown(self, state: LaserFilter) -> BeliefViews:
        with self._lock:
            if self._view is None or self._view.tracker is not state.tracker:
                self._view = BeliefViews(state)
            return self._view


def _rehearse(sampling: Sampling | None) -> None:
    """Run every kernel that an update can, on a small room."""
    from bayesfilter.models.sensors import PositionFix

    floor = OccupancyMap(np.pad(np.zeros((24, 32)), 1, constant_values=100), 0.1)
    kind: Any = "particles" if sampling else "grid"
    laser = Laser(floor, 0.0, math.tau / 90, beams=90)
    localizer = Localizer(floor, (0.8, 1.0, 0.0), filter=kind, headings=24, particles=100)
    plain = Localizer(floor, filter=kind, headings=24, particles=100)
    # A drive, a scan that breaks the view, and a pose fix.
    for k in range(14):
        localizer.update((0.04 * k, 0.0, 0.0), laser(laser.ranges((0.8 + 0.04 * k, 1.0, 0.0))))
    localizer.update((0.6, 0.0, 0.0), laser(np.linspace(3.0, 9.0, 90)))
    localizer.update((0.7, 0.0, 0.0), PositionFix(0.2)((1.0, 1.0)))
    for k in range(2):
        plain.update((0.1 * k, 0.0, 0.0), PositionFix(0.2)((1.0, 1.0)))


def _as_odometry(model: object) -> Odometry:
    if isinstance(model, ScaledModel):
        base, factor = _as_odometry(model.model), model.factor
        veer = None if base.veer is None else factor * base.veer
        return Odometry(factor * base.travel, factor * base.turn, veer, base.drive)
    if not isinstance(model, Odometry):
        raise ValueError(f"odometry must be an Odometry model, but is {model!r}")
    return model


def _public(belief: PoseBelief) -> PoseGrid | Particles:
    if isinstance(belief, MonteCarlo):
        return belief.particles
    assert isinstance(belief, PoseGrid)
    return belief
