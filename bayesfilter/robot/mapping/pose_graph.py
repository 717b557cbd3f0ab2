"""The poses that best meet a set of constraints (Lu and Milios, 1997), by sparse Gauss-Newton."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from bayesfilter.protocols import Array
from bayesfilter.robot.poses import Pose

# The node that stands for the frame in which the poses are given.
WORLD = -1
# A robust constraint has half its weight at this squared Mahalanobis distance.
HALF_WEIGHT = 9.0
# Added to the diagonal of the normal equations, to hold still whatever no constraint fixes.
DAMPING = 1e-7


class Constraint(NamedTuple):
    """Node `end` is at `step` in the frame of node `start`, which may be `WORLD`."""

    start: int
    end: int
    step: Pose
    information: Array
    """The inverse covariance (3, 3) of the error, along the axes of `end`. It may be singular."""
    robust: bool = False
    """Whether it may be false, and so counts for less the worse it fits."""


class PoseGraph:
    """Poses, which are numbered from 0, and constraints between them.

    Unless a constraint starts at `WORLD`, the first pose stays where it is.
    """

    def __init__(self) -> None:
        self.poses: Array = np.empty((0, 3))
        """(N, 3), which can be written to. Headings are not wrapped."""
        self.constraints: list[Constraint] = []

    def pose(self, node: int) -> Pose:
        x, y, heading = self.poses[node].tolist()
        return x, y, heading

    def add(self, guess: Pose) -> None:
        """Add a node."""
        self.poses = np.vstack([self.poses, guess])

    def relate(
        self, start: int, end: int, step: Pose, information: Array, robust: bool = False
    ) -> None:
        """Add a relative constraint. See `Constraint`."""
        self.constraints.append(Constraint(start, end, step, information, robust))

    def anchor(self, node: int, pose: Pose, information: Array, robust: bool = False) -> None:
        """Add an absolute constraint, whose `information` is along the world's axes."""
        cos, sin = np.cos(pose[2]), np.sin(pose[2])
        axes = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
        self.relate(WORLD, node, pose, axes.T @ information @ axes, robust)

    def optimize(self, steps: int = 20, tolerance: float = 1e-3) -> Array:
        """Move the poses, until a step changes no coordinate by `tolerance`.

        Returns each constraint's squared Mahalanobis distance.
        """
        if not self.constraints:
            return np.empty(0)
        starts, ends, measured, information, robust = map(
            np.array, zip(*self.constraints, strict=True)
        )
        first_free = 0 if WORLD in starts else 1
        size = 3 * (len(self.poses) - first_free)
        # The six unknowns of each constraint. Those of fixed nodes are negative.
        nodes = np.column_stack([starts, ends]) - first_free
        unknowns = (3 * nodes[:, :, None] + np.arange(3)).reshape(-1, 6)
        free = unknowns >= 0
        both_free = free[:, :, None] & free[:, None, :]
        rows = np.broadcast_to(unknowns[:, :, None], both_free.shape)[both_free]
        columns = np.broadcast_to(unknowns[:, None, :], both_free.shape)[both_free]
        change = np.full(1, np.inf)
        while True:
            poses = np.vstack([self.poses, np.zeros(3)])  # The last row is WORLD.
            errors, jacobians = _linearize(poses[starts], poses[ends], measured)
            distances: Array = np.einsum("ni,nij,nj->n", errors, information, errors)
            if not steps or np.abs(change).max() < tolerance:
                return distances
            steps -= 1
            weights = np.where(robust, 1 / (1 + distances / HALF_WEIGHT), 1.0)  # Cauchy's
            # The normal equations (J' W J) change = J' W e, summed over the constraints.
            weighted = jacobians.transpose(0, 2, 1) @ (weights[:, None, None] * information)
            blocks = (weighted @ jacobians)[both_free]
            hessian = sparse.csc_matrix((blocks, (rows, columns)), shape=(size, size))
            damped = sparse.csc_matrix(hessian + DAMPING * sparse.identity(size))
            gradient = np.bincount(
                unknowns[free], (weighted @ errors[..., None])[free, 0], minlength=size
            )
            # The matrix is positive definite, so it needs no pivoting, which would fill it in.
            factors = splu(
                damped, "MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options={"SymmetricMode": True}
            )
            change = factors.solve(gradient)
            self.poses[first_free:] -= change.reshape(-1, 3)


def robust_cost(distances: Array) -> float:
    """The sum of squared Mahalanobis distances, in which large ones count for less."""
    return float(HALF_WEIGHT * np.log1p(distances / HALF_WEIGHT).sum())


def _linearize(starts: Array, ends: Array, measured: Array) -> tuple[Array, Array]:
    """Each constraint's error (N, 3), and its Jacobian (N, 3, 6) by the start and the end.

    Positions are complex numbers here, so that a rotation is a product.
    """
    into_end = np.exp(-1j * (starts[:, 2] + measured[:, 2]))
    reached = (ends[:, 0] - starts[:, 0] + 1j * (ends[:, 1] - starts[:, 1])) * into_end
    gap = reached - (measured[:, 0] + 1j * measured[:, 1]) * np.exp(-1j * measured[:, 2])
    turn = np.angle(np.exp(1j * ends[:, 2]) * into_end)
    slopes = np.column_stack([-into_end, -1j * into_end, -1j * reached, into_end, 1j * into_end])
    jacobians = np.zeros((len(gap), 3, 6))
    jacobians[:, 0, :5] = slopes.real
    jacobians[:, 1, :5] = slopes.imag
    jacobians[:, 2, 2] = -1.0
    jacobians[:, 2, 5] = 1.0
    return np.column_stack([gap.real, gap.imag, turn]), jacobians
