"""Grid steps and hidden Markov models beside the fastest peers: `python benchmarks/grid.py`.

A grid step is convolve, multiply by a likelihood, and normalize. Ours is
`belief.predict(walk(u)).innovate(reading)`, and reads `probabilities` at every step. Each peer
works in place where it can. The edges wrap in one dimension; in more, mass that leaves is dropped,
which is the border that OpenCV and scipy share with us. On three axes OpenCV blurs each of 72
slices of 300 x 300, then the stack of slices, both sides in float32.

- ready: the `Likelihood` is built once. In every other style it is built at each step, which
  checks and copies the array. The peers do neither.
- new: only that.
- fractions: each command is another fraction of a cell. The peers get their kernels ready made.
- long run: one random likelihood, repeated until the tails pass 1e-308.
- underflow: the same for a peak over a floor of 1e-5, as from a sensor with outliers.
- steep: the same for a Gaussian peak with no floor, where neighbours differ by up to 1e100.

In the last three the peers lose the tails, which we keep.

The Markov models are dense and random, with 16 symbols. Each row is compared with both hmmlearn
(its scaling implementation) and dynamax (compiled, float64, given ready log-likelihoods), and
shows the faster. Every result is checked against the peer's before it is timed.
"""

import timing  # isort: skip

import math
import os
import sys

import cv2
import numpy as np
from filterpy import discrete_bayes
from hmmlearn.hmm import CategoricalHMM
from scipy import ndimage

import bayesfilter as bf

THREE = np.array([0.1, 0.8, 0.1])
FIVE = np.array([0.05, 0.2, 0.5, 0.2, 0.05])
SEVEN = np.array([0.02, 0.08, 0.2, 0.4, 0.2, 0.08, 0.02])
SHAPES = [(n,) for n in (100, 1_000, 10_000, 200_000)]
SHAPES += [(30, 30), (64, 64), (130, 170), (256, 256), (500, 500), (512, 512), (1_000, 1_000)]
TAILS = {
    "long run": lambda away: 1.0,
    "underflow": lambda away: 1e-5 + np.exp(-0.5 * (away / 0.03) ** 2),
    "steep": lambda away: np.exp(-0.5 * (away / 0.03) ** 2),
}


def filterpy_step(belief, likelihood, taps):
    return discrete_bayes.update(likelihood, discrete_bayes.predict(belief, 0, taps))


def scipy_step(belief, likelihood, taps):
    belief = ndimage.convolve1d(belief, taps, mode="wrap")
    belief *= likelihood
    belief *= 1 / belief.sum()
    return belief


def opencv_step(belief, likelihood, taps):
    border = cv2.BORDER_CONSTANT
    if belief.ndim == 2:
        belief = cv2.sepFilter2D(belief, -1, taps, taps, borderType=border)
    else:
        slices = np.empty_like(belief)
        for source, out in zip(belief, slices, strict=True):
            cv2.sepFilter2D(source, -1, taps, taps, dst=out, borderType=border)
        stack = slices.reshape(len(slices), -1)
        belief = cv2.sepFilter2D(stack, -1, np.ones(1), taps, borderType=border)
        belief = belief.reshape(slices.shape)
    belief *= likelihood
    belief *= 1 / belief.sum()
    return belief


def past_underflow(belief, move, reading):
    for _ in range(100):
        for _ in range(400):
            belief = belief.predict(move).innovate(reading)
        if belief.log_probabilities[belief.log_probabilities > -np.inf].min() < -750:
            return belief
    raise AssertionError("the tails never underflow")


def grid_row(shape, steps, style="ready", dtype=np.float64):
    rng, flat = np.random.default_rng(0), len(shape) == 1
    start, array = rng.uniform(0.1, 1, (2, *shape)).astype(dtype)
    taps, step, peer = SEVEN, opencv_step, "OpenCV"
    space = bf.Box([0] * len(shape), shape, shape, edge="drop")
    if flat:
        taps, step, peer, space = FIVE, scipy_step, "scipy.ndimage", bf.Ring(*shape)
    if style == "long run":
        taps = THREE
    if shape == (100,):
        step, peer = filterpy_step, "filterpy"
    prior = bf.Grid(space, start)
    walk = bf.Shift({k - len(taps) // 2: share for k, share in enumerate(taps)})
    commands = [0 if flat else (0,) * len(shape)] * steps
    kernels = [taps] * steps
    if style == "fractions":
        parts = rng.random(steps).tolist()
        commands = parts if flat else [(part,) * len(shape) for part in parts]
        # Turned round for OpenCV, which correlates.
        kernels = [np.convolve(taps, [0, 1 - part, part])[:: 1 if flat else -1] for part in parts]
    if style in TAILS:
        # The distance from a point a third of the way along each axis, in units of the axis.
        array *= TAILS[style](np.linalg.norm(np.indices(shape).T / shape - 1 / 3, axis=-1).T)
        prior = past_underflow(prior, walk(commands[0]), bf.Likelihood(array))
    ready = bf.Likelihood(array)
    # OpenCV's slices are the two long axes.
    order = (2, 0, 1) if len(shape) == 3 else tuple(range(len(shape)))
    their_start, their_array = (a.transpose(order).copy() for a in (prior.probabilities, array))

    def ours():
        belief = prior
        for command in commands:
            reading = ready if style == "ready" else bf.Likelihood(array)
            belief = belief.predict(walk(command)).innovate(reading)
            result = belief.probabilities
        return result

    def theirs():
        belief = their_start
        for kernel in kernels:
            belief = step(belief, their_array, kernel)
        return belief

    tolerance = 1e-10 if dtype is np.float64 else 1e-4
    np.testing.assert_allclose(ours().transpose(order), theirs(), tolerance, 1e-100)
    size = " x ".join(f"{n:,}" for n in shape)
    work = f"grid step, {size}, {len(taps)} taps, {dtype.__name__}, {style}"
    return timing.compare(work, peer, ours, theirs, steps=steps)


def markov_rows(states, steps=100_000):
    os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"
    import jax

    jax.config.update("jax_enable_x64", True)
    from dynamax import hidden_markov_model as dynamax

    rng = np.random.default_rng(states)
    moves, emissions = rng.dirichlet(np.ones(states), states), rng.dirichlet(np.ones(16), states)
    zs, prior = rng.integers(16, size=(steps, 1)), bf.Grid.uniform(bf.Labels(range(states)))
    ours = prior, bf.Transition(moves), bf.TableSensor(emissions), zs
    learn = CategoricalHMM(states, n_features=16, implementation="scaling")
    learn.startprob_, learn.transmat_, learn.emissionprob_ = moves.mean(axis=0), moves, emissions
    given = [jax.numpy.asarray(a) for a in (learn.startprob_, moves, np.log(emissions.T)[zs[:, 0]])]
    smoother = jax.jit(lambda *given: dynamax.hmm_smoother(*given).smoothed_probs)
    jobs = {
        "forward": (
            lambda: bf.filter_sequence(*ours).log_evidence,
            lambda: learn.score(zs),
            lambda: float(dynamax.hmm_filter(*given).marginal_loglik),
        ),
        "both passes": (
            lambda: bf.smooth_sequence(*ours).probabilities,
            lambda: learn.predict_proba(zs),
            lambda: np.asarray(smoother(*given)),
        ),
        "Viterbi": (
            lambda: bf.most_likely_path(*ours).cells,
            lambda: learn.predict(zs),
            lambda: np.asarray(dynamax.hmm_posterior_mode(*given)),
        ),
    }

    def joint(path):
        moved = np.log(learn.startprob_[path[0]]) + np.log(moves[path[:-1], path[1:]]).sum()
        return moved + np.log(emissions[path, zs[:, 0]]).sum()

    for name, sides in jobs.items():
        # Paths can tie, so they are compared by their probability.
        mine, *others = (joint(side()) if name == "Viterbi" else side() for side in sides)
        for other in others:
            np.testing.assert_allclose(mine, other, rtol=1e-9, atol=1e-12)
        mine, *times = timing.best_times(*sides, repeats=3 if states > 16 else 7)
        theirs, peer = min(zip(times, ("hmmlearn", "dynamax"), strict=True))
        yield timing.Row(f"HMM, {steps:,} steps, {states} states: {name}", peer, mine, theirs)


def grid_rows():
    cv2.setNumThreads(1)
    for shape in SHAPES:
        yield grid_row(shape, steps_for(shape))
    yield grid_row((120, 100, 36), 10, dtype=np.float32)
    yield grid_row((300, 300, 72), 4, dtype=np.float32)
    for style in ("new", "fractions", "underflow", "steep"):
        for shape in ((100,), (1_000,), (10_000,), (256, 256), (500, 500)):
            # A ring of 100 cells is too short for gentle tails to underflow.
            if (style, shape) != ("underflow", (100,)):
                yield grid_row(shape, steps_for(shape), style)
    yield grid_row((10_000,), 200, "long run")


def steps_for(shape):
    return min(max(3_000_000 // math.prod(shape), 10), 200)


def rows():
    yield from grid_rows()
    for states in (8, 23, 64):
        yield from markov_rows(states)


if __name__ == "__main__":
    sys.exit(timing.report(rows()))
