"""Extended and unscented filters beside filterpy's: python benchmarks/kalman_nonlinear.py

A step tracks a target at constant velocity by its range and bearing (4/2). Both sides call the
same Python functions, and filterpy is given the care for angles that it needs. Where
../shared/data is present, both then follow a real robot with the same `Unicycle` and
`RangeBearing`, and the row gives the RMS errors against its true poses.
"""

import math
import sys
from functools import partial
from pathlib import Path

from timing import compare, report

# isort: split
import kalman_woods
import numpy as np
from filterpy.kalman import ExtendedKalmanFilter, MerweScaledSigmaPoints, UnscentedKalmanFilter

import bayesfilter as bf
from bayesfilter._math.angles import wrap

WOODS = Path(__file__).resolve().parents[2] / "shared/data/kalman/lost_in_the_woods.mat"
STEPS = 300
F = np.eye(4) + 0.1 * np.eye(4, k=2)
Q, R, START = 1e-3 * np.eye(4), np.diag([1e-2, 1e-4]), np.array([20.0, 5.0, 0.5, 0.2])

# Steps whose errors do not count. From the wide prior, filterpy's unscented filter lands 14 mm from
# the exact posterior mean and ours 1 mm, so which starts nearer to the true pose is chance.
SETTLING = 1_000


def advance(x, dt=None):
    return F @ x


def sight(x):
    return np.array([math.hypot(x[0], x[1]), math.atan2(x[1], x[0])])


def sight_jacobian(x):
    r = math.hypot(x[0], x[1])
    return np.array([[x[0] / r, x[1] / r, 0.0, 0.0], [-x[1] / r**2, x[0] / r**2, 0.0, 0.0]])


def difference(angles, a, b):
    result = a - b
    result[angles] = wrap(result[angles])
    return result


def average(angles, points, weights):
    offsets = points - points[0]
    offsets[:, angles] = wrap(offsets[:, angles])
    return points[0] + weights @ offsets


def sigma_points(n):
    """The parameters that `Unscented` uses."""
    return MerweScaledSigmaPoints(n, alpha=min(1, 3 / n) ** 0.5, beta=2, kappa=0)


def our_steps(kind, motion, sensor, zs):
    belief = kind(START, np.eye(4))
    for z in zs:
        belief = belief.predict(motion()).innovate(sensor(z))
        mean = belief.mean
    return mean


def extended_steps(zs):
    peer, residual = ExtendedKalmanFilter(4, 2), partial(difference, 1)
    peer.x, peer.F, peer.Q, peer.R = START.copy(), F, Q, R
    for z in zs:
        peer.predict()
        peer.update(z, sight_jacobian, sight, residual=residual)
    return peer.x


def unscented_steps(zs):
    care = {"z_mean_fn": partial(average, 1), "residual_z": partial(difference, 1)}
    peer = UnscentedKalmanFilter(4, 2, 0.1, sight, advance, sigma_points(4), **care)
    peer.x, peer.Q, peer.R = START.copy(), Q, R
    for z in zs:
        peer.predict()
        peer.update(z)
    return peer.x


def step_rows():
    rng = np.random.default_rng(0)
    path = [np.linalg.matrix_power(F, t + 1) @ START for t in range(STEPS)]
    zs = [rng.multivariate_normal(sight(x), R) for x in path]
    sensor = bf.Sensor(sight, R, sight_jacobian, angles=[1])
    # filterpy's extended filter takes linear motion only. Its unscented filter does not draw new
    # sigma points after adding Q, so it agrees only to a fraction of the uncertainty.
    for name, kind, motion, peer, tolerance in [
        ("extended", bf.Gaussian, bf.LinearMotion(F, Q), extended_steps, 1e-8),
        ("unscented", bf.Unscented, bf.Motion(advance, Q), unscented_steps, 2e-2),
    ]:
        ours, theirs = partial(our_steps, kind, motion, sensor, zs), partial(peer, zs)
        np.testing.assert_allclose(ours(), theirs(), atol=tolerance)
        yield compare(f"{name} step, 4/2", "filterpy", ours, theirs, steps=STEPS, repeats=15)


def extended_update(peer, move, z, expected, jacobian, noise):
    peer.F, moved = move.jacobian(peer.x), move.mean(peer.x[None])[0]
    peer.predict()
    peer.x = moved
    if len(z):
        peer.dim_z = len(z)
        peer.update(z, jacobian, expected, noise, residual=partial(difference, slice(1, None, 2)))


def unscented_update(peer, move, z, expected, jacobian, noise):
    peer.predict(fx=lambda x, dt: move.mean(x[None])[0])
    if len(z):
        peer._dim_z = len(z)
        peer.update(z, noise, hx=expected)


def filterpy_in_the_woods(woods, unscented):
    peer, update = ExtendedKalmanFilter(3, 2), extended_update
    if unscented:
        peer = UnscentedKalmanFilter(3, 2, kalman_woods.DT, None, None, sigma_points(3))
        peer.x_mean, peer.residual_x = partial(average, 2), partial(difference, 2)
        bearings, update = slice(1, None, 2), unscented_update
        peer.z_mean, peer.residual_z = partial(average, bearings), partial(difference, bearings)
    peer.x, peer.P = (array.copy() for array in woods.start)
    means = []
    for u, z in zip(woods.controls, woods.zs, strict=True):
        move, reading, seen = woods.motion(u), woods.sensor(z), ~np.isnan(z)
        q, r = move.noise_root(peer.x), reading.noise_root(peer.x)[seen]
        peer.Q = q @ q.T

        def expected(x, reading=reading, seen=seen):
            return reading.mean(x[None])[0, seen]

        def jacobian(x, reading=reading, seen=seen):
            return reading.jacobian(x)[seen]

        update(peer, move, z[seen], expected, jacobian, r @ r.T)
        means.append(peer.x.copy())
    return np.array(means)


def woods_rows():
    woods = kalman_woods.load(WOODS)
    woods.valid[:SETTLING] = False
    data = woods.motion, woods.sensor, woods.zs, woods.controls
    for name, kind in (("extended", bf.Gaussian), ("unscented", bf.Unscented)):
        ours = partial(bf.filter_sequence, kind(*woods.start), *data)
        theirs = partial(filterpy_in_the_woods, woods, kind is bf.Unscented)
        our, their = (kalman_woods.errors(woods, means) for means in (ours().means, theirs()))
        np.testing.assert_array_less(our, their * (1 + 1e-9))
        work = f"{name}, real robot: RMSE {our[0]:.6f} m, theirs {their[0]:.6f} m"
        yield compare(work, "filterpy", ours, theirs, steps=len(woods.zs), repeats=3, target=None)


def rows():
    yield from step_rows()
    if WOODS.exists():
        yield from woods_rows()


if __name__ == "__main__":
    sys.exit(report(rows()))
