"""A run as a stream of frames, which can be stepped, rewound and interfered with."""

import copy
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from bayesfilter._checks import arguments
from bayesfilter._compat import add_note
from bayesfilter_sim.config.section import ConfigError
from bayesfilter_sim.engine.feeding import Feeder, Pending
from bayesfilter_sim.engine.simulation import Simulation
from bayesfilter_sim.faults import ACTIONS, FAULTS
from bayesfilter_sim.faults.base import Action, Fault
from bayesfilter_sim.frames import Frame
from bayesfilter_sim.scenario.loading import Scenario, load_scenario
from bayesfilter_sim.scenario.settings import MAX_SEED
from bayesfilter_sim.scenario.sources.base import Source
from bayesfilter_sim.scene import Scene


class Snapshot(NamedTuple):
    """A moment of a run. It shares its beliefs with the frame, and so costs little more."""

    frame: Frame
    scene: Scene
    pending: dict[str, Pending]


class Runner:
    """Runs filters on a source. `frame` is the latest step; iterating gives the rest."""

    def __init__(self, name: str, source: Source, seed: int) -> None:
        self.name = name
        self.source = source
        self.world = source.world
        self.seed = seed
        settings = source.settings
        self._simulation = Simulation(source, self.seed)
        self._feeders = [Feeder(name, source, self._simulation.models) for name in settings.filters]
        self._pending: dict[str, Pending] = dict.fromkeys(settings.filters)
        self._added: list[Fault | Action] = []
        filters = {}
        for feeder in self._feeders:
            try:
                filters[feeder.name] = feeder.start(self._simulation.scene)
            except ConfigError as problem:
                raise ConfigError(("filters", feeder.name, *problem.key), problem.cause) from None
            except Exception as error:
                add_note(error, f"as the filter {feeder.name!r} started")
                raise
        self.frame = self._simulation.first_frame()._replace(filters=filters)

    def __iter__(self) -> Iterator[Frame]:
        while not self.done:
            yield self.step()

    @property
    def done(self) -> bool:
        """Whether the duration is over."""
        return self.frame.step >= self.source.steps

    @property
    def can_step(self) -> bool:
        """A simulated robot can go on after the duration; a log ends."""
        return self.frame.step < self.source.last_step

    def step(self) -> Frame:
        """Move, sense and filter once."""
        if not self.can_step:
            raise ValueError("the log has ended")
        frame = self._simulation.step()
        filters = {}
        for feeder in self._feeders:
            name = feeder.name
            try:
                filters[name], self._pending[name] = feeder.step(
                    self.frame, self._pending[name], frame, self._simulation.scene
                )
            except Exception as error:
                add_note(error, f"in the filter {name!r} at {frame.time:g} s")
                raise
        self.frame = frame._replace(filters=filters)
        return self.frame

    def snapshot(self) -> Snapshot:
        """This moment, for `restore`."""
        return Snapshot(self.frame, _copied(self._simulation.scene), dict(self._pending))

    def restore(self, snapshot: Snapshot) -> None:
        """Go to a moment of this run. Stepping on repeats what followed, added entries included."""
        self.frame = snapshot.frame
        self._pending = dict(snapshot.pending)
        self._simulation.scene = _copied(snapshot.scene)

    def add(self, entry: Mapping[str, Any]) -> None:
        """Make a fault or an action happen in the next step, as if the file held it.

        `entry` is its table without `at`. Entries that were added for later steps are dropped,
        and snapshots of later steps no longer hold. A bad entry raises and changes nothing.
        """
        if not self.can_step:
            raise ValueError("the log has ended")
        at = self.source.time_of(self.frame.step + 1)
        registry = FAULTS if entry.get("type") in FAULTS.kinds else ACTIONS
        added: Fault | Action = registry.parse({**entry, "at": at})
        self.source.check_entry(added)
        added.check(self.frame.settings, self.world)
        self._added = [*(earlier for earlier in self._added if earlier.at <= at), added]
        self._simulation.schedule(self._added)


class Run(Runner):
    """One run of a scenario. `frame` is the latest step; iterating gives the rest in order.

    `seed` replaces the scenario's own.
    """

    def __init__(self, scenario: str | Path | Scenario, seed: int | None = None) -> None:
        self.scenario = load_scenario(scenario)
        settings = self.scenario.settings
        seed = settings.seed if seed is None else arguments.count("seed", seed, 0, MAX_SEED)
        for name, spec in settings.filters.items():
            if not spec.runs_here and seed != settings.seed:
                cause = (
                    f"holds the poses of one run, with seed {settings.seed}, and cannot be judged"
                    f" on seed {seed}; export each seed to a folder of its own"
                )
                raise self.scenario.blame(ConfigError(("filters", name), cause))
        try:
            super().__init__(self.scenario.name, self.scenario.source, seed)
        except ConfigError as problem:
            raise self.scenario.blame(problem) from None

    def as_scenario(self) -> Scenario:
        """The scenario that replays this run exactly: its seed, and all that was added."""
        end = max([self.frame.time, *(entry.at for entry in self._added)])
        values = {"seed": self.seed} | ({"duration": end} if end > self.scenario.duration else {})
        entries = [entry.model_dump(exclude_unset=True, exclude_none=True) for entry in self._added]
        return self.scenario.with_entries(entries, **values)


def _copied(scene: Scene) -> Scene:
    return copy.deepcopy(scene, {id(scene.settings): scene.settings})
