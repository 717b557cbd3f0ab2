"""Stepping a textbook filter, with a student's solution beside it."""

from contextlib import suppress
from dataclasses import replace
from types import ModuleType
from typing import Any, ClassVar, NamedTuple

from pydantic import PrivateAttr, ValidationInfo, model_validator
from typing_extensions import Self

from bayesfilter import ImpossibleReading
from bayesfilter.protocols import Array
from bayesfilter_sim.config.plugins import import_source
from bayesfilter_sim.config.section import within
from bayesfilter_sim.filters.base import FilterSpec, Inputs, Setup
from bayesfilter_sim.filters.textbook.solution import Arrays, Mistake, require_match, result_of
from bayesfilter_sim.frames import Comparison, FilterFrame
from bayesfilter_sim.world.terrain import World

# The arrays of a belief that hold states, which may wrap round a ring or a full turn.
STATES = ("mean", "states")


class _Progress(NamedTuple):
    """The textbook's belief and the student's. They agree until a comparison fails."""

    step: int
    textbook: Any
    student: Any
    comparisons: dict[str, Comparison]


class TextbookSpec(FilterSpec):
    """What the textbook filters share.

    Each of a student's functions is compared on the textbook's belief, so a wrong `predict` does
    not fail a right `innovate`. The frames hold the belief that the student's functions make alone.
    """

    shares_seed: ClassVar[bool] = True
    returns: ClassVar[dict[str, tuple[str, ...]]]
    """The arrays of the belief that `predict` returns, which is all of them, and `innovate`."""

    solution: str | None = None
    """A Python file whose `predict` and `innovate` run in place of the textbook's, as in
    [homework](homework.md)."""
    _module: ModuleType | None = PrivateAttr(None)

    @model_validator(mode="after")
    def _import_solution(self, info: ValidationInfo) -> Self:
        if self.solution is not None:
            assert info.context is not None
            with within("solution"):
                source = info.context["files"].source(self.solution)
            self._module = import_source(self.solution, source)
        return self

    def move(self, belief: Any, inputs: Inputs) -> Any:
        """This step's motion as the textbook filter takes it."""
        return inputs.move

    def predict_arguments(self, belief: Any, move: Any) -> list[Array]:
        """What a student's `predict` is given."""
        raise NotImplementedError

    def innovate_arguments(self, belief: Any, reading: Any) -> list[Array]:
        """What a student's `innovate` is given."""
        raise NotImplementedError

    def usable(self, belief: Any, world: World) -> Any:
        """A student's belief with its states wrapped, or None if it cannot be drawn."""
        raise NotImplementedError

    def has_solution(self) -> bool:
        return self.solution is not None

    def start(self, setup: Setup) -> FilterFrame:
        frame = super().start(setup)
        if self._module is None:
            return frame
        return frame._replace(memory=_Progress(0, frame.belief, frame.belief, {}))

    def predict(self, belief: Any, inputs: Inputs) -> Any:
        return belief.predict(self.move(belief, inputs))

    def step(self, previous: FilterFrame, inputs: Inputs) -> FilterFrame:
        if self._module is None:
            return super().step(previous, inputs)
        world = inputs.world
        progress = previous.memory._replace(step=previous.memory.step + 1)
        progress = self._half_step("predict", progress, self.move(previous.belief, inputs), world)
        predicted = progress.student
        for _, reading in inputs.readings:
            with suppress(ImpossibleReading):  # Every filter leaves such a reading out.
                progress = self._half_step("innovate", progress, reading, world)
        differing = [each for each in progress.comparisons.values() if each.difference]
        differing.sort(key=lambda each: each.step)
        return self.summary(progress.student, world)._replace(
            prior=previous.belief,
            predicted=predicted,
            belief=progress.student,
            readings=inputs.readings,
            memory=progress,
            problems=tuple(f"At {each.difference}." for each in differing),
            comparisons=progress.comparisons,
        )

    def _half_step(self, name: str, progress: _Progress, model: Any, world: World) -> _Progress:
        """Predict or innovate with both beliefs, and compare until the first difference."""
        expected = getattr(progress.textbook, name)(model)
        agreed = not any(each.difference for each in progress.comparisons.values())
        comparison = progress.comparisons.get(name, Comparison(0, ""))
        given: Arrays = {}
        if not comparison.difference:
            try:
                given = self._call(name, progress.textbook, model)
                for key, array in given.items():
                    right = getattr(expected, key)
                    errors = world.difference(array, right) if key in STATES else array - right
                    require_match(key, array, right, errors)
            except Mistake as mistake:
                comparison = Comparison(progress.step, f"step {progress.step}, {name} {mistake}")
        if not agreed:
            try:
                given = self._call(name, progress.student, model)
            except Mistake:
                given = {}
        before = {key: getattr(progress.student, key) for key in self.returns["predict"]}
        unchanged = replace(expected, **before)
        student = self.usable(replace(unchanged, **given), world) or unchanged
        comparisons = progress.comparisons | {name: comparison}
        return _Progress(progress.step, expected, student, comparisons)

    def _call(self, name: str, belief: Any, model: Any) -> Arrays:
        function = getattr(self._module, name, None)
        if not callable(function):
            raise Mistake("is missing from the file")
        arguments = self.predict_arguments if name == "predict" else self.innovate_arguments
        like = {key: getattr(belief, key) for key in self.returns[name]}
        return result_of(function, arguments(belief, model), like)
