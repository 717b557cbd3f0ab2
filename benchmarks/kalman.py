"""Kalman steps, sequences and tracks beside the fastest peer for each: python benchmarks/kalman.py

Sizes are states/readings, on a dense random model in float64, on one core. Each row first checks
that both sides agree. A step is predict, innovate and reading the mean, through the public API.
In a long sequence, 10% of the readings are missing. Both sides return every mean and covariance,
statsmodels is asked for nothing else, and dynamax is compiled before it is timed. A missing
reading reaches dynamax as one with enormous noise, since it takes no NaN.
"""

import importlib.machinery
import importlib.util
import os
import site
import sys
from functools import partial

from timing import compare, report

# isort: split
import cv2
import kalman_nonlinear
import numpy as np
from filterpy.kalman import KalmanFilter
from statsmodels.tsa.statespace import kalman_filter, kalman_smoother

import bayesfilter as bf

STEPS = 1_000
agree = partial(np.testing.assert_allclose, rtol=1e-6, atol=1e-6)


class Problem:
    def __init__(self, n, m, *shape, missing=0.0):
        rng = np.random.default_rng(n)
        q, r = rng.normal(size=(n, n)), rng.normal(size=(m, m))
        self.n, self.m, self.name = n, m, f"{n}/{m}"
        self.F, self.Q = 0.95 * np.linalg.qr(rng.normal(size=(n, n)))[0], q @ q.T / n + np.eye(n)
        self.H, self.R = rng.normal(size=(m, n)), r @ r.T / m + np.eye(m)
        self.zs = rng.normal(size=(*shape, m))
        self.zs[rng.random(shape) < missing] = np.nan
        self.models = bf.LinearMotion(self.F, self.Q), bf.LinearSensor(self.H, self.R)
        self.prior = bf.Gaussian(np.zeros(n), np.eye(n))
        # Peers that work on sequences start from the belief just before the first reading.
        self.predicted = self.F @ self.F.T + self.Q


def our_steps(problem):
    zs, (motion, sensor) = list(problem.zs), problem.models

    def run():
        belief = problem.prior
        for z in zs:
            belief = belief.predict(motion()).innovate(sensor(z))
            mean = belief.mean
        return mean

    return run


def opencv_steps(problem):
    peer, zs = cv2.KalmanFilter(problem.n, problem.m, 0, cv2.CV_64F), list(problem.zs[:, :, None])
    peer.transitionMatrix, peer.processNoiseCov = problem.F, problem.Q
    peer.measurementMatrix, peer.measurementNoiseCov = problem.H, problem.R

    def run():
        peer.statePost, peer.errorCovPost = np.zeros((problem.n, 1)), np.eye(problem.n)
        for z in zs:
            peer.predict()
            mean = peer.correct(z)
        return mean

    return run


def filterpy_steps(problem):
    peer, zs = KalmanFilter(problem.n, problem.m), list(problem.zs)
    peer.F, peer.Q, peer.H, peer.R = problem.F, problem.Q, problem.H, problem.R

    def run():
        peer.x, peer.P = np.zeros(problem.n), np.eye(problem.n)
        for z in zs:
            peer.predict()
            peer.update(z)
        return peer.x

    return run


def fast_kalman_steps(problem):
    """It takes and returns flat lists. Its package is called `kalman`, as this file is."""
    spec = importlib.machinery.PathFinder.find_spec("kalman", site.getsitepackages())
    package = sys.modules["kalman"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)
    matrices = {name: getattr(problem, name).ravel().tolist() for name in "FQHR"}
    peer, zs = package.LinearKalmanFilter(problem.n, problem.m, **matrices), problem.zs.tolist()

    def run():
        peer.x, peer.P = [0.0] * problem.n, np.eye(problem.n).ravel().tolist()
        for z in zs:
            peer.update(z)
            mean = peer.x
        return mean

    return run


def step_rows():
    opencv, filterpy = ("OpenCV", opencv_steps), ("filterpy", filterpy_steps)
    for n, m, (name, peer), target in [
        (4, 2, opencv, 2),
        (4, 2, ("fast-kalman", fast_kalman_steps), None),
        (6, 3, opencv, 2),
        (9, 3, opencv, 2),
        (10, 2, opencv, 2),
        (12, 4, opencv, 2),
        (15, 6, opencv, 2),
        (17, 1, opencv, 2),
        (20, 8, opencv, 2),
        (25, 10, opencv, 2),
        (35, 14, filterpy, 1),
        (50, 20, filterpy, 1),
    ]:
        problem = Problem(n, m, STEPS)
        ours, theirs = our_steps(problem), peer(problem)
        agree(ours(), np.ravel(theirs()))
        work = f"Kalman step, {problem.name}"
        yield compare(work, name, ours, theirs, steps=STEPS, repeats=300 // n, target=target)


def statsmodels_run(problem, smooth):
    peer = kalman_smoother.KalmanSmoother(problem.m, problem.n)
    peer.bind(problem.zs.copy())
    peer["transition"], peer["state_cov"] = problem.F, problem.Q
    peer["design"], peer["obs_cov"], peer["selection"] = problem.H, problem.R, np.eye(problem.n)
    peer.initialize_known(np.zeros(problem.n), problem.predicted)
    if smooth:
        peer.smoother_output = kalman_smoother.SMOOTHER_STATE | kalman_smoother.SMOOTHER_STATE_COV
    else:
        peer.conserve_memory = kalman_filter.MEMORY_NO_SMOOTHING | kalman_filter.MEMORY_NO_GAIN

    def run():
        if smooth:
            result = peer.smooth()
            return result.smoothed_state.T, result.smoothed_state_cov.T
        result = peer.filter()
        return result.filtered_state.T, result.filtered_state_cov.T

    return run


def dynamax_run(problem, smooth):
    os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
    import jax

    jax.config.update("jax_enable_x64", True)
    from dynamax.linear_gaussian_ssm import inference

    gaps = np.isnan(problem.zs)
    F, Q, H, R = map(jax.numpy.array, (problem.F, problem.Q, problem.H, problem.R))

    def track(zs, gap):
        noise = R + 1e30 * gap[:, :, None] * np.eye(problem.m) if gaps.any() else R
        model = inference.make_lgssm_params(np.zeros(problem.n), problem.predicted, F, Q, H, noise)
        if smooth:
            result = inference.lgssm_smoother(model, zs)
            return result.smoothed_means, result.smoothed_covariances
        result = inference.lgssm_filter(model, zs)
        return result.filtered_means, result.filtered_covariances

    tracks = jax.jit(jax.vmap(track))
    data = jax.numpy.array(np.nan_to_num(problem.zs)), jax.numpy.array(gaps)
    return lambda: jax.block_until_ready(tracks(*data))


def sequence_rows():
    statsmodels, dynamax = ("statsmodels", statsmodels_run), ("dynamax", dynamax_run)
    for work, n, m, shape, missing, (name, peer) in [
        ("100,000 steps", 4, 2, [100_000], 0.1, statsmodels),
        ("100,000 steps", 9, 3, [100_000], 0.1, statsmodels),
        ("100,000 steps", 15, 6, [100_000], 0.1, statsmodels),
        ("1,000 tracks of 1,000 steps", 4, 2, [1_000, 1_000], 0.0, dynamax),
        ("1,000 tracks, each with its own gaps", 4, 2, [1_000, 1_000], 0.1, dynamax),
    ]:
        problem = Problem(n, m, *shape, missing=missing)
        for verb, function in (("filter", bf.filter_sequence), ("smoother", bf.smooth_sequence)):
            ours = partial(function, problem.prior, *problem.models, problem.zs)
            theirs = peer(problem, verb == "smoother")
            result, (means, covs) = ours(), theirs()
            agree(result.means, means)
            agree(result.covs[::7], covs[::7])
            del result, means, covs
            yield compare(f"{work}, {problem.name}: {verb}", name, ours, theirs, repeats=3)


def rows():
    yield from step_rows()
    yield from sequence_rows()
    yield from kalman_nonlinear.rows()


if __name__ == "__main__":
    sys.exit(report(rows()))
