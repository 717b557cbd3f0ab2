"""Moves of the form x' = f(x) + Gaussian noise, laid out on cells.

As much of the noise as can be is a blur along each axis, and along a few slants where it is
correlated, which costs the sum of the widths for each cell. The rest, which may be narrow, singular
or different at each state, goes into the links that carry each cell to f(x), and costs the product.
"""

import math
from collections.abc import Iterator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesfilter._checks import arguments
from bayesfilter._grid.blur import Blur
from bayesfilter._grid.mass import Spread
from bayesfilter._grid.slants import Slant, slants_of
from bayesfilter._grid.spreads import CHUNK_LINKS, Chain, Chunk, Links, linked, without_dropped
from bayesfilter._grid.taps import Pairs, taps
from bayesfilter._kernels.grid.bell import SNAP, bell, deposit
from bayesfilter._kernels.grid.edges import CLAMP, WRAP
from bayesfilter.protocols import Array, NoisyFunction
from bayesfilter.spaces import Floor, Space

# Standard deviations to which a blur is followed: far enough for any outlier, at e**-450.
REACH = 30
# In cells squared, the noise that the links need to put a point between cells with no added blur.
PLACING = 1 / 3
MAX_STD = 20_000
MAX_LINKS_PER_CELL = 2_000_000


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


def spread_of(move: NoisyFunction, space: Space) -> Spread:
    """The map that a move makes on a space."""
    # A linear move is known again by its few numbers, and any other by what it does at every cell.
    packed = getattr(move, "packed_move", None)
    key = _effect(move, space) if packed is None else (packed,)
    for known, spread in space.recent_moves:
        if len(known) == len(key) and all(map(np.array_equal, known, key)):
            return spread  # type: ignore[no-any-return]
    means, covs, groups = key if packed is None else _effect(move, space)
    spread = _translation(means, covs, space) or carried(
        Gaussians.on(space, means, covs, groups), space.open_cells(), space
    )
    space.recent_moves = ((key, spread), *space.recent_moves[:1])
    return spread


def _effect(move: NoisyFunction, space: Space) -> tuple[Any, ...]:
    return _means(move, space), *_noise(move, space)


def _translation(means: Array, covs: Array, space: Space) -> Blur | None:
    """The blur that is the whole move, if every cell goes as far and the axes are independent."""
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
        axes.append(taps(_bell_from(round(cell), fraction, variance), size, size, edge))
    return Blur.of(axes)


def _bell_from(middle: int, fraction: float, variance: float) -> Pairs:
    reach = _reach(variance)
    shares = np.empty(2 * reach + 1)
    bell(fraction, variance, reach, shares, reach)
    shares[shares < 1e-250] = 0.0
    return enumerate(shares.tolist(), middle - reach)


def _reach(variance: float) -> int:
    return int(REACH * math.sqrt(variance)) + 1


def carried(gaussians: Gaussians, cells: NDArray[np.int32], space: Space) -> Spread:
    """The map from the sources in `cells` to the cells of `space`."""
    if isinstance(space, Floor):
        # Each link follows its own line, since a blur of one axis after another would turn corners.
        return _links(gaussians, cells, space)
    means, covs, groups = gaussians
    fractions, variances, slants = _separable(means, covs, np.equal(space.edges, WRAP))
    means = means - fractions
    covs = covs - np.diag(variances) - sum(slant.cov for slant in slants)
    if slants:
        covs[np.abs(covs) < 1e-11 * gaussians.covs.max()] = 0.0
    slanted = sum((slant.reach * np.abs(slant.step) for slant in slants), np.zeros(len(variances)))
    axes, origin = [], np.zeros(len(fractions))
    for axis, (size, edge) in enumerate(zip(space.shape, space.edges, strict=True)):
        reach, low, high = _reach(variances[axis]), 0, size - 1
        if edge != WRAP:
            # The links may end outside, from where the blurs bring some of the mass back.
            margin = int(6 * math.sqrt(max(covs[:, axis, axis].max(), 0.0)) + slanted[axis]) + 2
            beyond = reach + 1 + (margin if slants else 0)
            if slants:
                # From further out nothing comes back, and the slants need their whole margin.
                means[:, axis] = means[:, axis].clip(-beyond, size + beyond)
                beyond += margin + 1
            ends = (means[:, axis].min() - margin, means[:, axis].max() + margin)
            low, high = (min(max(round(end), -beyond), size - 1 + beyond) for end in ends)
        axes.append(
            taps(_bell_from(low, fractions[axis], variances[axis]), high - low + 1, size, edge)
        )
        origin[axis] = low
    edges = tuple(WRAP if edge == WRAP else CLAMP for edge in space.edges)
    canvas = Space(tuple(axis.size_in for axis in axes), origin, np.ones(len(axes)), edges)
    blurs = [*(slant.blur(canvas.shape) for slant in slants), Blur.of(axes)]
    return reduce(Chain, blurs, _links(Gaussians(means - origin, covs, groups), cells, canvas))


def _separable(
    means: Array, covs: Array, wraps: NDArray[np.bool_]
) -> tuple[Array, Array, list[Slant]]:
    """The fraction of a cell and the variance that a blur takes over on each axis, and slants."""
    identity = np.eye(means.shape[1])
    variances = covs.diagonal(axis1=1, axis2=2)
    std = np.sqrt(variances)
    unrelated = np.abs(covs * (1 - identity)) <= 1e-12 * std[:, :, None] * std[:, None]
    alone = np.asarray(unrelated.all((0, 1)))
    fractions = means[0] - np.rint(means[0])
    offsets = means - fractions
    aligned = np.array([np.abs(column - np.rint(column)).max() <= SNAP for column in offsets.T])
    aligned &= (alone | (np.abs(fractions) <= SNAP)) & (np.ptp(variances, axis=0) == 0)
    slants = []
    if len(covs) == 1 and len(means) > 1 and not (wraps & ~alone).any():
        # Where there is enough, the links keep more than they need, for a truer shape.
        placing = np.diag(PLACING * ~aligned)
        slants = slants_of(covs[0] - 1.5 * placing, ~alone) or slants_of(covs[0] - placing, ~alone)
    aligned &= alone
    spare = (variances - PLACING * ~aligned).clip(0)
    if slants:
        straight = [slant.cov for slant in slants if np.count_nonzero(slant.step) == 1]
        spare[0, ~alone] = sum(straight, 0 * identity).diagonal()[~alone]
        slants = [slant for slant in slants if np.count_nonzero(slant.step) > 1]
    elif not alone.all():
        # Correlated axes can give up only the share that leaves the rest positive semidefinite.
        scale = np.sqrt(np.where(spare > 0, spare, variances + 1e-300))[:, ~alone]
        block = covs[:, ~alone][:, :, ~alone] / scale[:, :, None] / scale[:, None]
        block = np.where(identity[~alone][:, ~alone], 1.0, block)
        spare[:, ~alone] *= np.linalg.eigvalsh(block)[:, :1].clip(0)
    fractions = np.where(aligned & (np.abs(fractions) > SNAP), fractions, 0.0)
    return fractions, spare.min(axis=0), slants


def _links(gaussians: Gaussians, cells: NDArray[np.int32], space: Space) -> Spread:
    means, covs, groups = gaussians
    d, reach = means.shape[1], int(6 * math.sqrt(max(covs.max(), 0.0))) + 2
    if not covs.any() and np.abs(means - np.rint(means)).max() <= SNAP:
        targets = space.reached(cells, np.rint(means.take(cells, axis=0)).astype(np.int64))
        chunk = without_dropped(cells, targets, np.ones(len(cells)))
        return Links([chunk], len(means), space.size, space.lossless)
    # Cells with the same noise go together, as their links are often alike.
    means, cells = np.ascontiguousarray(means), cells[np.argsort(groups[cells], kind="stable")]

    def chunks() -> Iterator[Chunk]:
        scratch = np.empty((d, d + 2, d)), np.empty(d * (2 * reach + 1)), np.empty((d, 4), np.int64)
        room, left = CHUNK_LINKS, cells
        while len(left):
            links = np.empty(room, np.int32), np.empty((room, d), np.int64), np.empty(room)
            done, count = deposit(left, (means, covs, groups), links, scratch)
            if done:
                sources, goals, weights = links[0][:count], links[1][:count], links[2][:count]
                yield without_dropped(sources, space.reached(sources, goals), weights)
            elif room == MAX_LINKS_PER_CELL:
                raise ValueError(
                    f"noise that is not independent along the axes must cover at most {room:,}"
                    " cells; use larger cells"
                )
            room, left = room if done else MAX_LINKS_PER_CELL, left[done:]

    return linked(chunks, len(means), space.size, space.lossless)


def _means(move: NoisyFunction, space: Space) -> Array:
    means = arguments.floats("move's mean", move.mean(space.states))
    if means.shape != space.states.shape:
        raise ValueError(
            f"move must give states of shape {space.states.shape} on {space}, not {means.shape}"
        )
    if not np.isfinite(means).all():
        state = space.states[~np.isfinite(means).all(axis=1)][0]
        raise ValueError(f"move must give a finite state for every cell, but does not at {state}")
    return space.facing(means, (*getattr(move, "angles", ()), *space.adopted))


def _noise(move: NoisyFunction, space: Space) -> tuple[Array, NDArray[np.intp]]:
    """The covariances that the move's noise takes, and which of them each cell has."""

    def covariances(cells: Any) -> Array:
        given = map(move.noise_root, space.states[cells])
        roots = (arguments.floats("move's noise_root", root) for root in given)
        covs = np.array([root @ root.T for root in roots if root.shape[:-1] == (len(space.shape),)])
        if len(covs) != len(space.states[cells]) or np.isnan(covs).any():
            raise ValueError(f"move must give a finite noise_root with {len(space.shape)} rows")
        return covs

    components = getattr(move, "noise_axes", None)
    if components is not None:
        varying = [space.axes[component] for component in components]
        corner = [size if axis in varying else 1 for axis, size in enumerate(space.shape)]
        covs = covariances(np.ravel_multi_index(tuple(np.indices(corner)), space.shape).ravel())
        groups = np.broadcast_to(np.arange(len(covs)).reshape(corner), space.shape).reshape(-1)
        # A subclass may have inherited the claim and made it untrue.
        probes = [int(share * (space.size - 1)) for share in (0.19, 0.5, 0.77, 1.0)]
        if np.array_equal(covariances(probes), covs[groups[probes]]):
            return covs, groups
    return covariances(slice(None)), np.arange(space.size)
