"""Whole sequences on a grid: forward, forward-backward and Viterbi.

Each row of `zs` is a predict and then an innovate, so the prior is the belief one move before the
first reading.
"""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesfilter._grid import markov, moments
from bayesfilter._grid.filtering import Distribution, total_probability
from bayesfilter._grid.mass import Mass
from bayesfilter._grid.operators import DenseOperator
from bayesfilter._grid.tails import REACH, Revisable, Truncated, predicted_by
from bayesfilter._kernels.grid.plain import Indices
from bayesfilter._notebook import Drawable
from bayesfilter.beliefs.grid import Grid
from bayesfilter.protocols import Array
from bayesfilter.sequences import inputs
from bayesfilter.sequences.batches import Batch, Result, gathered, split, steps_in
from bayesfilter.sequences.grid_tracks import Track, require_room, shared_space, tracks_of
from bayesfilter.spaces import Labels, Space


class GridSequence(Drawable):
    """The belief at each step. Arrays lead with (T,), or with (tracks, T) for many tracks."""

    def __init__(self, space: Space, shape: tuple[int, ...], tracks: list[Mass]) -> None:
        self.space = space
        self._shape = shape
        self._mass = _joined(tracks)
        evidence = np.array([track.log_scale for track in tracks])
        self.log_evidence: Any = evidence if len(shape) == 2 else float(evidence[0])

    @cached_property
    def probabilities(self) -> Array:
        return self._mass.plain().reshape(*self._shape, *self.space.shape)

    @cached_property
    def log_probabilities(self) -> Array:
        return self._mass.logs().reshape(*self._shape, *self.space.shape)

    @cached_property
    def means(self) -> Array:
        return moments.means(self.space, self._rows).reshape(*self._shape, -1)

    @cached_property
    def covs(self) -> Array:
        covs = moments.covariances(self.space, self._rows)
        return covs.reshape(*self._shape, *covs.shape[1:])

    @property
    def angles(self) -> tuple[int, ...]:
        return self.space.angles

    @property
    def _rows(self) -> Array:
        return self.probabilities.reshape(-1, self.space.size)

    def __repr__(self) -> str:
        return (
            f"GridSequence({self._shape} steps on {self.space}, log_evidence={self.log_evidence})"
        )


class GridSequences(Drawable):
    """As `GridSequence`, for tracks that ran in batches. Ragged results are lists of arrays."""

    def __init__(self, batches: list[Batch], results: list[GridSequence]) -> None:
        self.space = results[0].space
        self.angles = self.space.angles
        self._batches = batches
        self._results = results
        self.log_evidence = self._gathered("log_evidence")

    @cached_property
    def probabilities(self) -> Any:
        return self._gathered("probabilities")

    @cached_property
    def log_probabilities(self) -> Any:
        return self._gathered("log_probabilities")

    @cached_property
    def means(self) -> Any:
        return self._gathered("means")

    @cached_property
    def covs(self) -> Any:
        return self._gathered("covs")

    def _gathered(self, name: str) -> Any:
        return gathered(self._batches, (getattr(result, name) for result in self._results))

    def __repr__(self) -> str:
        return f"GridSequences(on {self.space}, log_evidence={self.log_evidence})"


class Path(NamedTuple):
    """The flat index of each step's cell, and log p(those cells, every reading)."""

    cells: Any  # (T,), (tracks, T), or a list for tracks of different lengths
    log_probability: Any
    space: Space

    @property
    def states(self) -> Any:
        """The centres of the cells, with a last axis of d."""
        if isinstance(self.cells, list):
            return list(map(self.space.to_states, self.cells))
        return self.space.to_states(self.cells)

    @property
    def labels(self) -> list[Any]:
        if not isinstance(self.space, Labels):
            raise AttributeError(f"{self.space} has no labels; use states or cells")
        names = np.fromiter(self.space.names, object)
        if isinstance(self.cells, list):
            return [names[cells].tolist() for cells in self.cells]
        return list(names[self.cells].tolist())


def grid_sequence(
    batches: list[Batch], motion: Any, sensor: Any, smooth: bool
) -> GridSequence | GridSequences:
    """p(x_t | z_1..z_t) for each t or, to smooth, p(x_t | z_1..z_T)."""
    results = _each(batches, partial(_sequence, smooth=smooth), motion, sensor)
    return GridSequences(batches, results) if batches[0].tracks else results[0]


def most_likely_path(
    prior: Grid | list[Grid], motion: Any, sensor: Any, zs: Any, controls: Any = None
) -> Path:
    """The x_1..x_T that maximize p(x_1..x_T | z_1..z_T). Arguments as for `filter_sequence`."""
    batches = split(prior, motion, sensor, zs, controls)
    paths = _each(batches, _path, motion, sensor)
    if not batches[0].tracks:
        return paths[0]
    cells = gathered(batches, (path.cells for path in paths))
    scores = gathered(batches, (path.log_probability for path in paths))
    return Path(cells, scores, paths[0].space)


def _each(
    batches: list[Batch], function: Callable[..., Result], motion: Any, sensor: Any
) -> list[Result]:
    """``function(tracks, shape)`` for each batch."""
    if batches[0].tracks:
        priors = list(inputs.flattened([batch.prior for batch in batches]))
        require_room(steps_in(batches), shared_space(priors).size)
    return [function(*batch.run(tracks_of, motion, sensor)) for batch in batches]


def _path(tracks: list[Track], shape: tuple[int, ...]) -> Path:
    cells, scores = zip(*map(_best_path, tracks), strict=True)
    if len(shape) == 1:
        return Path(cells[0], scores[0], tracks[0].space)
    return Path(np.array(cells), np.array(scores), tracks[0].space)


def _sequence(tracks: list[Track], shape: tuple[int, ...], smooth: bool) -> GridSequence:
    masses = [_posteriors(track, smooth) for track in tracks]
    return GridSequence(tracks[0].space, shape, masses)


def _posteriors(track: Track, smooth: bool) -> Mass:
    """Every step's probabilities end to end, with the log evidence as their scale."""
    transition = track.transition(0)
    if isinstance(transition, DenseOperator) and track.has_one_move:
        first = total_probability(track.start, transition).evaluated()
        return markov.posteriors(first, transition, *track.log_table(), smooth)
    masses, widened = _forward_pass(track)
    if smooth and widened is not track:
        masses, _ = _forward_pass(widened)
    log_evidence = masses[-1].log_scale
    if smooth:
        _backward_pass(widened, masses)
    return Mass(_joined(masses).values, 0.0, log_evidence)


def _forward_pass(track: Track) -> tuple[list[Mass], Track]:
    """Each filtered belief, and the track with the longer tails that its outliers need."""
    belief: Distribution = track.start
    masses = []
    reaches = np.full(len(track.zs), REACH)
    for step in range(len(track.zs)):
        if not (step and track.has_one_move):
            transition = track.transition(step)
        likelihood = track.likelihood(step)
        if transition is not None:
            belief = predicted_by(belief, transition)
        if likelihood is not None and not belief.is_zero:
            belief = belief.times(likelihood)
        if belief.is_zero:
            raise markov.impossible(step)
        if isinstance(belief, Revisable) and belief.needed > REACH:
            recent = reaches[max(step + 1 - len(belief.steps), 0) : step + 1]
            np.maximum(recent, belief.needed, out=recent)
        mass = belief.evaluated()
        masses.append(Mass(mass.values, mass.least, mass.log_scale))
    return masses, track._replace(reaches=reaches) if reaches.max() > REACH else track


def _backward_pass(track: Track, masses: list[Mass]) -> None:
    """Multiply each filtered belief by p(later readings | x)."""
    later = Mass(np.ones(track.space.size), 1.0)
    forward = backward = None
    for step in range(len(masses) - 1, 0, -1):
        later = later.times(track.likelihood(step))
        transition = track.transition(step)
        if transition is not forward:
            forward = transition
            backward = None if transition is None else transition.transposed()
        if backward is not None:
            later = total_probability(later, backward).evaluated()
        masses[step - 1] = masses[step - 1].times(later)


def _best_path(track: Track) -> tuple[Indices, float]:
    """The Viterbi path, and the log of its joint probability with the readings."""
    if isinstance(track.transition(0), Truncated):
        _, track = _forward_pass(track)
    first = track.start
    transition = track.transition(0)
    if transition is not None:
        first = total_probability(first, transition).evaluated()
    if first.is_zero:
        raise markov.impossible(0)
    if isinstance(transition, DenseOperator) and track.has_one_move:
        return markov.best_path(first, transition, *track.log_table())
    scores = first.logs() + (first.log_scale - track.prior.log_evidence)
    choices = []
    previous = links = None
    for step in range(len(track.zs)):
        if step and (transition := track.transition(step)) is not None:
            if transition is not previous:
                previous = transition
                matrix = transition.matrix().tocoo()
                with np.errstate(divide="ignore"):
                    links = matrix.row, matrix.col, np.log(matrix.data)
            scores, choice = _best_moves(scores, links)
            choices.append(choice)
        if (likelihood := track.likelihood(step)) is not None:
            scores = scores + likelihood.logs() + likelihood.log_scale
        if scores.max() == -math.inf:
            raise markov.impossible(step)
    path = np.full(len(track.zs), scores.argmax(), np.int64)
    for step in reversed(range(len(choices))):
        path[step] = choices[step][path[step + 1]]
    return path, float(scores.max())


def _best_moves(scores: Array, links: Any) -> tuple[Array, NDArray[np.int32]]:
    """The best score with which each cell is reached, and the cell that it comes from."""
    sources, targets, logs = links
    candidates = scores[sources] + logs
    best = np.full(len(scores), -np.inf)
    np.maximum.at(best, targets, candidates)
    taken = candidates == best[targets]
    choice = np.zeros(len(scores), np.int32)
    choice[targets[taken]] = sources[taken]
    return best, choice


def _joined(masses: list[Mass]) -> Mass:
    """The values end to end, in the widest storage among them."""
    if len(masses) == 1:
        return masses[0]
    storage = max(mass.storage for mass in masses)
    return Mass(np.concatenate([mass.stored_as(storage) for mass in masses], axis=-1), 0.0)
