"""The transition operator of a move x' = f(x) + Gaussian noise.

It is a composition of up to three stages:

1. links, which carry each cell to f(x), with the part of the noise that is narrow, singular or
   different at each state; their cost is the product of that noise's widths;
2. convolutions along lattice directions, for correlated noise (see `lattice.py`);
3. a separable convolution, for the noise that is independent along the axes.

The convolutions cost only the sum of the widths, so they take as much of the noise as they can.
The first two stages are cut off at a `reach` of some standard deviations (see `tails.py`).
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesfilter._checks import arguments, roles
from bayesfilter._grid.lattice import LatticeTerm, lattice_terms
from bayesfilter._grid.operators import (
    CHUNK_LINKS,
    Chunk,
    Composition,
    Operator,
    sparse_operator,
    without_dropped,
)
from bayesfilter._grid.separable import Convolution
from bayesfilter._grid.tails import REACH, Truncated
from bayesfilter._grid.taps import Pairs, taps
from bayesfilter._kernels.grid.discrete_gaussian import SNAP, gaussian_kernel, gaussian_links
from bayesfilter._kernels.grid.edges import CLAMP, WRAP
from bayesfilter.protocols import Array, HasNoiseAxes, NoisyFunction, PackedMove, offers
from bayesfilter.spaces import Floor, Space

# A convolution's kernel is cut off at this many standard deviations, where it is e**-450.
RADIUS_STDS = 30
# The variance, in cells squared, that links need to put a mean between cells without adding any.
INTERPOLATION_VARIANCE = 1 / 3
MAX_STD = 20_000
MAX_LINKS_PER_CELL = 2_000_000
# Tails are lengthened only while a move has at most about this many links.
MAX_LINKS_IN_TAILS = 500_000_000


class Gaussians(NamedTuple):
    """Source i goes to N(means[i], covs[groups[i]]), in units of cells and in array order."""

    means: Array
    covs: Array
    groups: NDArray[np.int32]

    @classmethod
    def on(cls, space: Space, means: Array, covs: Array, groups: Any = 0) -> "Gaussians":
        """From means (N, d) and covs (groups, d, d) in the units of the states."""
        order = np.argsort(space.axes)
        covs = (covs / space.step / space.step[:, None])[:, order][:, :, order]
        if not covs.max() <= MAX_STD**2:
            raise ValueError(
                f"noise must have a finite standard deviation of at most {MAX_STD:,} cells,"
                f" but has {math.sqrt(covs.max()):.3g} on {space}"
            )
        return cls(
            space.to_cells(means).clip(-1e15, 1e15),
            np.ascontiguousarray(covs),
            np.full(len(means), groups, np.int32),
        )


def transition_of(move: NoisyFunction, space: Space) -> Operator:
    """The move's operator on a space, which remembers the last two."""
    # A linear move is recognized by its matrices, and any other by its effect on every cell.
    linear = isinstance(move, PackedMove)
    key = move.arrays if isinstance(move, PackedMove) else _effect(move, space)
    for was_linear, known, ready in space.recent_moves:
        if was_linear == linear and all(map(np.array_equal, known, key)):
            return ready  # type: ignore[no-any-return]
    means, covs, groups = _effect(move, space) if linear else key
    operator: Operator | None = _translation(means, covs, space)
    if operator is None:
        gaussians = Gaussians.on(space, means, covs, groups)
        widened = partial(gaussian_operator, gaussians, space.open_cells(), space)
        operator = Truncated(widened(REACH), widened)
    space.recent_moves = ((linear, key, operator), *space.recent_moves[:1])
    return operator


def _effect(move: NoisyFunction, space: Space) -> tuple[Any, ...]:
    """f(x) at every cell, the distinct noise covariances, and which of those each cell has."""
    return _means(move, space), *_noise(move, space)


def _translation(means: Array, covs: Array, space: Space) -> Convolution | None:
    """The move as one convolution, if every cell goes equally far and the axes are independent."""
    if isinstance(space, Floor) or len(covs) > 1 or np.triu(covs[0], 1).any():
        return None
    steps = np.subtract(means.T, space.states.T, order="C")
    if (np.ptp(steps, axis=1) > SNAP * space.step).any():
        return None
    cells, (cov,), _ = Gaussians.on(space, means[:1], covs)
    axes = []
    for cell, variance, size, edge in zip(
        cells[0], cov.diagonal(), space.shape, space.edges, strict=True
    ):
        fraction = cell - round(cell) if abs(cell - round(cell)) > SNAP else 0.0
        axes.append(taps(_gaussian_taps(round(cell), fraction, variance), size, size, edge))
    return Convolution.of(axes)


def _gaussian_taps(middle: int, fraction: float, variance: float) -> Pairs:
    """(offset, weight) pairs with this variance, and a mean of middle + fraction."""
    radius = _radius(variance)
    weights = np.empty(2 * radius + 1)
    gaussian_kernel(fraction, variance, radius, weights, radius)
    weights[weights < 1e-250] = 0.0
    return enumerate(weights.tolist(), middle - radius)


def _radius(variance: float) -> int:
    return int(RADIUS_STDS * math.sqrt(variance)) + 1


def gaussian_operator(
    gaussians: Gaussians, cells: NDArray[np.int32], space: Space, reach: float
) -> Operator:
    """The operator from the sources in `cells` to the cells of `space`."""
    if isinstance(space, Floor):
        # Each link follows its own line, as convolving axis by axis would go round corners.
        return _links(gaussians, cells, space, reach)
    means, covs, groups = gaussians
    fractions, variances, terms = _split_noise(means, covs, np.equal(space.edges, WRAP))
    means = means - fractions
    covs = covs - np.diag(variances) - sum(term.cov for term in terms)
    if terms:
        covs[np.abs(covs) < 1e-11 * gaussians.covs.max()] = 0.0
    lattice_margins = np.zeros(len(variances))
    for term in terms:
        lattice_margins += term.radius(reach) * np.abs(term.step)
    # The links end on a padded space, of which the last convolution keeps only the real cells.
    axes = []
    origin = np.zeros(len(fractions))
    for axis, (size, edge) in enumerate(zip(space.shape, space.edges, strict=True)):
        radius = _radius(variances[axis])
        low = 0
        high = size - 1
        if edge != WRAP:
            # The links may end outside, from where the convolutions bring mass back.
            std = math.sqrt(max(covs[:, axis, axis].max(), 0.0))
            margin = int(reach * std + lattice_margins[axis]) + 2
            beyond = radius + 1 + (margin if terms else 0)
            if terms:
                # From further out nothing comes back, and lattice terms need their whole margin.
                means[:, axis] = means[:, axis].clip(-beyond, size + beyond)
                beyond += margin + 1
            ends = (means[:, axis].min() - margin, means[:, axis].max() + margin)
            low, high = (min(max(round(end), -beyond), size - 1 + beyond) for end in ends)
        pairs = _gaussian_taps(low, fractions[axis], variances[axis])
        axes.append(taps(pairs, high - low + 1, size, edge))
        origin[axis] = low
    edges = tuple(WRAP if edge == WRAP else CLAMP for edge in space.edges)
    padded = Space(tuple(axis.size_in for axis in axes), origin, np.ones(len(axes)), edges)
    links = _links(Gaussians(means - origin, covs, groups), cells, padded, reach)
    along_lattice = [term.convolution(padded.shape, reach) for term in terms]
    return Composition(links, *along_lattice, Convolution.of(axes))


def _split_noise(
    means: Array, covs: Array, wraps: NDArray[np.bool_]
) -> tuple[Array, Array, list[LatticeTerm]]:
    """What the convolutions take over from the links.

    That is a fraction of a cell and a variance on each axis, and the lattice terms.
    """
    identity = np.eye(means.shape[1])
    variances = covs.diagonal(axis1=1, axis2=2)
    std = np.sqrt(variances)
    uncorrelated = np.abs(covs * (1 - identity)) <= 1e-12 * std[:, :, None] * std[:, None]
    independent = np.asarray(uncorrelated.all((0, 1)))
    # An axis is aligned if all means are the same fraction past a cell, and all variances equal.
    fractions = means[0] - np.rint(means[0])
    offsets = means - fractions
    aligned = np.array([np.abs(column - np.rint(column)).max() <= SNAP for column in offsets.T])
    aligned &= (independent | (np.abs(fractions) <= SNAP)) & (np.ptp(variances, axis=0) == 0)
    terms = []
    if len(covs) == 1 and len(means) > 1 and not (wraps & ~independent).any():
        # If possible the links keep more variance than they need, for a more Gaussian shape.
        reserved = np.diag(INTERPOLATION_VARIANCE * ~aligned)
        terms = lattice_terms(covs[0] - 1.5 * reserved, ~independent)
        terms = terms or lattice_terms(covs[0] - reserved, ~independent)
    aligned &= independent
    # The variance that each source could give to a convolution along each axis.
    spare = (variances - INTERPOLATION_VARIANCE * ~aligned).clip(0)
    if terms:
        along_axes = [term.cov for term in terms if np.count_nonzero(term.step) == 1]
        spare[0, ~independent] = sum(along_axes, 0 * identity).diagonal()[~independent]
        terms = [term for term in terms if np.count_nonzero(term.step) > 1]
    elif not independent.all():
        # Correlated axes can give up only the part that leaves the rest positive semidefinite.
        scale = np.sqrt(np.where(spare > 0, spare, variances + 1e-300))[:, ~independent]
        block = covs[:, ~independent][:, :, ~independent] / scale[:, :, None] / scale[:, None]
        block = np.where(identity[~independent][:, ~independent], 1.0, block)
        spare[:, ~independent] *= np.linalg.eigvalsh(block)[:, :1].clip(0)
    fractions = np.where(aligned & (np.abs(fractions) > SNAP), fractions, 0.0)
    return fractions, spare.min(axis=0), terms


def _links(gaussians: Gaussians, cells: NDArray[np.int32], space: Space, reach: float) -> Operator:
    """Links from each of `cells` to the cells under its Gaussian."""
    means, covs, groups = gaussians
    d = means.shape[1]
    radius = int(reach * math.sqrt(max(covs.max(), 0.0))) + 2
    # Cells with the same noise go together, so that the kernel can reuse their weights.
    means = np.ascontiguousarray(means)
    cells = cells[np.argsort(groups[cells], kind="stable")]

    def chunks() -> Iterator[Chunk]:
        scratch = (
            np.empty((d, d + 2, d)),
            np.empty(d * (2 * radius + 1)),
            np.empty((d, 4), np.int64),
        )
        room = CHUNK_LINKS
        left = cells
        while len(left):
            links = np.empty(room, np.int32), np.empty((room, d), np.int64), np.empty(room)
            done, count = gaussian_links(left, (means, covs, groups), links, scratch, reach)
            if reach > REACH and count * len(cells) > done * MAX_LINKS_IN_TAILS:
                raise ValueError(f"a move's tails must have at most {MAX_LINKS_IN_TAILS:,} links")
            if done:
                sources = links[0][:count]
                goals = links[1][:count]
                weights = links[2][:count]
                yield without_dropped(sources, space.reached(sources, goals), weights)
            elif room == MAX_LINKS_PER_CELL:
                raise ValueError(
                    f"noise that is not independent along the axes must cover at most {room:,}"
                    " cells; use larger cells"
                )
            else:
                room = MAX_LINKS_PER_CELL
            left = left[done:]

    return sparse_operator(chunks, len(means), space.size, space.lossless)


def _means(move: NoisyFunction, space: Space) -> Array:
    """f(x) at every cell, checked, with angles turned into the range of the space."""
    means = arguments.floats("move's mean", move.mean(space.states))
    if means.shape != space.states.shape:
        raise ValueError(
            f"move must give states of shape {space.states.shape} on {space}, not {means.shape}"
        )
    if not np.isfinite(means).all():
        state = space.states[~np.isfinite(means).all(axis=1)][0]
        raise ValueError(f"move must give a finite state for every cell, but does not at {state}")
    return space.facing(means, (*roles.angles_of(move), *space.adopted))


def _noise(move: NoisyFunction, space: Space) -> tuple[Array, NDArray[np.intp]]:
    """The covariances that the move's noise takes, and which of them each cell has."""

    def covariances(cells: Any) -> Array:
        given = map(move.noise_root, space.states[cells])
        roots = (arguments.floats("move's noise_root", root) for root in given)
        covs = np.array([root @ root.T for root in roots if root.shape[:-1] == (len(space.shape),)])
        if len(covs) != len(space.states[cells]) or np.isnan(covs).any():
            raise ValueError(f"move must give a finite noise_root with {len(space.shape)} rows")
        return covs

    components = move.noise_axes if offers(move, HasNoiseAxes) else None
    if components is not None:
        varying = [space.axes[component] for component in components]
        corner = [size if axis in varying else 1 for axis, size in enumerate(space.shape)]
        covs = covariances(np.ravel_multi_index(tuple(np.indices(corner)), space.shape).ravel())
        groups = np.broadcast_to(np.arange(len(covs)).reshape(corner), space.shape).reshape(-1)
        # A subclass may have inherited `noise_axes` and made it untrue, so check a few cells.
        probes = [int(share * (space.size - 1)) for share in (0.19, 0.5, 0.77, 1.0)]
        if np.array_equal(covariances(probes), covs[groups[probes]]):
            return covs, groups
    return covariances(slice(None)), np.arange(space.size)
