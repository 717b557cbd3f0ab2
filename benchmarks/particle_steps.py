"""Particle filter steps beside the `particles` package, and resampling beside filterpy's.

    pip install --no-deps particles    # it pins an older numpy, but runs on this one
    python benchmarks/particle_steps.py

Both sides run a bootstrap filter over the same readings, and resample systematically when the
effective size falls below half. A step is predict, innovate and reading the mean. Before timing a
model, the final means and log evidences must agree, with enough particles for that to be sharp.
"""

import sys
from importlib.util import find_spec

from timing import compare, report

# isort: split
import numpy as np
from filterpy.monte_carlo import systematic_resample

import bayesfilter as bf

COUNTS = (100, 1_000, 10_000, 100_000, 1_000_000)


def random_walk():
    from particles.kalman import LinearGauss

    peer = LinearGauss(rho=0.9, sigmaX=0.5, sigmaY=1.0, sigma0=1.0)
    motion, sensor = bf.LinearMotion([[0.9]], 0.25), bf.LinearSensor([[1]], 1.0)
    return "linear 1/1", peer, bf.Gaussian([0], 1), motion, sensor


def tracking():
    from particles.kalman import MVLinearGauss

    motion, sensor = bf.ConstantVelocity(0.1, 2, dt=1.0), bf.PositionFix(1.0)
    matrix, root = motion().jacobian(np.zeros(4)), motion().noise_root(np.zeros(4))
    peer = MVLinearGauss(
        F=matrix, G=np.eye(2, 4), covX=root @ root.T, covY=np.eye(2), cov0=np.eye(4)
    )
    return "constant velocity 4/2", peer, bf.Gaussian(np.zeros(4), 1), motion, sensor


def own_functions():
    """Ours are written for one state, the peer's for all particles at once."""
    from particles import distributions
    from particles.state_space_models import StateSpaceModel

    class Swing(StateSpaceModel):
        def PX0(self):
            return distributions.MvNormal(loc=np.zeros(2), cov=np.eye(2))

        def PX(self, t, xp):
            loc = np.column_stack([xp[:, 0] + 0.1 * xp[:, 1], xp[:, 1] - 0.1 * np.sin(xp[:, 0])])
            return distributions.MvNormal(loc=loc, cov=0.01 * np.eye(2))

        def PY(self, t, xp, x):
            return distributions.Normal(loc=np.sqrt(1 + (x[:, 0] - 4) ** 2), scale=0.5)

    motion = bf.Motion(lambda x: [x[0] + 0.1 * x[1], x[1] - 0.1 * np.sin(x[0])], 0.01)
    sensor = bf.Sensor(lambda x: np.sqrt(1 + (x[0] - 4) ** 2), 0.25)
    return "own functions 2/1", Swing(), bf.Gaussian([0, 0], 1), motion, sensor


def filters(count, steps, peer, prior, motion, sensor):
    """Our run and the peer's. Each returns the last mean and the log evidence."""
    import particles
    from particles.state_space_models import Bootstrap

    rng, truth, zs = np.random.default_rng(0), prior.mean[None], []
    for _ in range(steps):
        zs.append(sensor.sample(truth, rng)[0])
        truth = motion().sample(truth, rng)

    def ours():
        belief = bf.Particles.from_belief(prior, count).innovate(sensor(zs[0]))
        for z in zs[1:]:
            belief = belief.predict(motion()).innovate(sensor(z))
            mean = belief.mean
        return np.append(mean, belief.log_evidence)

    def theirs():
        smc = particles.SMC(fk=Bootstrap(ssm=peer, data=zs), N=count, collect="off")
        for _ in smc:
            mean = smc.W @ smc.X
        return np.append(mean, smc.logLt)

    return ours, theirs


def step_rows(name, *model):
    np.random.seed(0)  # noqa: NPY002 - the peer draws from numpy's global generator
    ours, theirs = filters(300_000, 15, *model)
    np.testing.assert_allclose(ours(), theirs(), atol=0.04)
    for count in COUNTS:
        steps = int(np.clip(1_000_000 // count, 5, 200))
        work, runs = f"particle step, {name}, {count:,} particles", filters(count, steps, *model)
        yield compare(work, "particles", *runs, steps=steps, repeats=3 if count > 1e5 else 5)


def resampling_row(count):
    rng = np.random.default_rng(0)
    belief = bf.Particles(np.arange(count), rng.exponential(size=count))
    states, weights, calls = belief.states, belief.weights, max(100_000 // count, 1)
    for drawn in belief.resampled(count).states, states[systematic_resample(weights)]:
        copies = np.bincount(drawn[:, 0].astype(int), minlength=count)
        assert np.abs(copies - count * weights).max() < 1

    def ours():
        for _ in range(calls):
            belief.resampled(count)

    def theirs():
        for _ in range(calls):
            states[systematic_resample(weights)]

    return compare(f"resampling, {count:,} particles", "filterpy", ours, theirs, steps=calls)


def rows():
    for count in COUNTS[:4]:
        yield resampling_row(count)
    if find_spec("particles") is None:
        print("Particle steps skipped: pip install --no-deps particles", file=sys.stderr)
        return
    for model in (random_walk, tracking, own_functions):
        yield from step_rows(*model())


if __name__ == "__main__":
    sys.exit(report(rows()))
