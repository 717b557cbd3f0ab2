"""A robot that is given no map, and builds one with the `Mapper` of `bayesfilter map`."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

import bayesfilter as bf
from bayesfilter import robot
from bayesfilter._kernels.robot.algebra import carry
from bayesfilter.protocols import Array
from bayesfilter.robot.maps.occupancy import UNKNOWN, OccupancyMap
from bayesfilter.robot.models.laser import Scan
from bayesfilter.robot.poses import STILL, Pose, compose, relative
from bayesfilter_sim.config.section import ConfigError
from bayesfilter_sim.filters.base import FilterSpec, Inputs, Prior, Setup
from bayesfilter_sim.frames import FilterFrame, OwnMap
from bayesfilter_sim.world.settings import SettingsView
from bayesfilter_sim.world.terrain import World

# Every scenario imports this file, so the mapper loads only when it is used, through `robot`.
if TYPE_CHECKING:
    from bayesfilter.robot import Mapper, OccupancyGrid
    from bayesfilter.robot.mapping.pose_graph import Constraint

RESOLUTION = 0.05
# The map is drawn anew once a keyframe has moved by this many metres or radians.
MOVED = (0.02, 0.02, 0.005)
# Added to a constraint's information, which is singular along a bare corridor.
LEAST_INFORMATION = 1e-3 * np.eye(3)


class _Keyframe(NamedTuple):
    scan: Scan | None
    cov: Array
    """Of its pose, propagated along the least uncertain chain of constraints from the start."""


@dataclass
class _Memory:
    """What the filter keeps between steps.

    A `Mapper` changes in place, so only the newest step holds it. Stepping on from an older one,
    as after a rewind, builds it again from `updates`.
    """

    start: bf.Gaussian
    blank: "OccupancyGrid"
    grid: "OccupancyGrid"
    updates: tuple[tuple[Pose, Scan | None, float | None], ...] = ()
    keyframes: tuple[_Keyframe, ...] = ()
    drawn_at: Any = ()
    """The graph's poses (keyframes, 3) as `grid` shows them."""
    mapper: "Mapper | None" = None

    def take_mapper(self, inputs: Inputs) -> "Mapper":
        mapper = self.mapper
        self.mapper = None
        if mapper is None:
            mapper = robot.Mapper(inputs.assumed.model(inputs.drive))
            for odometry, scan, stamp in self.updates:
                mapper.update(odometry, scan, stamp=stamp)
        return mapper

    def in_world(self, pose: Pose) -> Pose:
        return compose(tuple(self.start.mean.tolist()), pose)


class _OnOwnMap(NamedTuple):
    """A scan as a reading on the map so far, whose distance field is made only if it is shown."""

    scan: Scan
    floor: OccupancyMap

    def log_likelihood(self, states: Array, /) -> Array:
        return self.scan.on(self.floor).log_likelihood(states)


class MapperSpec(FilterSpec):
    """Builds its own map from lasers and wheel odometry, as `bayesfilter map` does, and the window
    shows that map. Its `prior`, which is `"start"` by default, places the map in the world. Its
    covariance follows the surest chain of matches from the start, and so errs on the wide side."""

    prior: Prior = "start"
    """`"start"`, or a state such as `[x, y, heading]`."""

    def check(self, settings: SettingsView, world: World) -> None:
        super().check(settings, world)
        if not world.angles:
            raise ConfigError("type", "mapper needs a robot with a heading")
        if self.prior in ("uniform", "wide"):
            raise ConfigError("prior", 'must be "start" or a pose, as there is no map to search')
        if {settings.sensors[name].type for name in self.uses(settings)} != {"laser"}:
            raise ConfigError("sensors", "must name one or more lasers, and no other sensor")
        if "log_evidence" in self.expect.stated:
            raise ConfigError(("expect", "log_evidence"), "cannot be measured: a mapper has none")

    def start(self, setup: Setup) -> FilterFrame:
        assert setup.prior is not None
        assert setup.world.floor is not None
        floor = OccupancyMap([[UNKNOWN]], RESOLUTION, setup.world.floor.origin)
        blank = robot.OccupancyGrid.from_map(floor)
        updates = () if setup.stamp is None else ((setup.odometry, None, setup.stamp),)
        frame = self.summary(setup.prior, setup.world)
        memory = _Memory(setup.prior, blank, blank, updates)
        return frame._replace(belief=setup.prior, memory=memory, own_map=OwnMap(floor, 0))

    def step(self, previous: FilterFrame, inputs: Inputs) -> FilterFrame:
        memory = replace(previous.memory)
        mapper = memory.mapper = previous.memory.take_mapper(inputs)
        graph = mapper.closer.graph
        for scan in [reading for _, reading in inputs.readings] or [None]:
            known = len(graph.constraints)
            memory.updates += ((inputs.odometry, scan, inputs.stamp),)
            pose = mapper.update(inputs.odometry, scan, stamp=inputs.stamp)
            if len(graph.poses) > len(memory.keyframes):
                covs = [_cov_by(each, mapper, memory) for each in graph.constraints[known:]]
                cov = min(covs, key=np.trace) if covs else _predicted(previous, inputs).cov
                memory.keyframes += (_Keyframe(scan, cov),)
        if len(memory.keyframes) == len(previous.memory.keyframes):
            belief = bf.Gaussian(memory.in_world(pose), previous.cov, angles=(2,))
            frame = self.summary(belief, inputs.world)
            return previous._replace(
                estimate=frame.estimate, hypotheses=frame.hypotheses, updated=False, memory=memory
            )
        _draw(memory, graph.poses)
        floor = memory.grid.to_map()
        belief = bf.Gaussian(memory.in_world(pose), memory.keyframes[-1].cov, angles=(2,))
        return self.summary(belief, inputs.world)._replace(
            prior=previous.belief,
            predicted=_predicted(previous, inputs),
            belief=belief,
            readings=tuple((name, _OnOwnMap(scan, floor)) for name, scan in inputs.readings),
            memory=memory,
            own_map=OwnMap(floor, mapper.closer.loops),
        )


def _predicted(previous: FilterFrame, inputs: Inputs) -> bf.Gaussian:
    """The belief at the last keyframe, moved on to this step.

    `Gaussian.predict` gives the same, but takes seconds to compile for this one use.
    """
    belief: bf.Gaussian = previous.belief
    now = compose(tuple(previous.estimate.tolist()), inputs.motion)
    then: Pose = tuple(belief.mean.tolist())
    step = relative(then, now)
    root = inputs._replace(motion=step).move.noise_root(np.zeros(3))
    cov = belief.cov
    carry(cov, then[2], step, root @ root.T, STILL)
    return bf.Gaussian(now, (cov + cov.T) / 2, angles=(2,))


def _cov_by(constraint: "Constraint", mapper: "Mapper", memory: _Memory) -> Array:
    """The covariance of the newest keyframe's pose, if only this constraint led to it."""
    cov = memory.keyframes[constraint.start].cov.copy()
    heading = memory.in_world(mapper.closer.graph.pose(constraint.start))[2]
    carry(cov, heading, constraint.step, np.zeros((3, 3)), STILL)
    noise = np.asarray(np.linalg.inv(constraint.information + LEAST_INFORMATION), float)
    carry(cov, heading + constraint.step[2], STILL, noise, STILL)
    return np.asarray((cov + cov.T) / 2)


def _draw(memory: _Memory, poses: Array) -> None:
    """Add the new keyframes to the grid, or all of them to a blank one if any has moved."""
    drawn = np.reshape(memory.drawn_at, (-1, 3))
    if (abs(poses[: len(drawn)] - drawn) > MOVED).any():
        drawn = drawn[:0]
        memory.grid = memory.blank
    new = zip(memory.keyframes[len(drawn) :], poses[len(drawn) :].tolist(), strict=True)
    memory.grid = memory.grid.innovate_all(
        robot.PosedScan(scan, memory.in_world(pose)) for (scan, _), pose in new if scan
    )
    memory.drawn_at = np.concatenate([drawn, poses[len(drawn) :]])
