from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import multivariate_normal

import bayesfilter as bf


class Problem:
    """A random linear model, and the answers from conditioning its joint Gaussian outright."""

    def __init__(self, seed, n, m, steps=6, missing=0.25, noise_rank=None):
        rng = self.rng = np.random.default_rng(seed)
        p, q, r = (rng.normal(size=shape) for shape in ((n, n), (n, noise_rank or n), (m, m + 2)))
        self.x, self.P, self.Q, self.R = rng.normal(size=n), p @ p.T, q @ q.T, r @ r.T
        self.F, self.H = rng.normal(size=(n, n)) / np.sqrt(2 * n), rng.normal(size=(m, n))
        self.B, self.b, self.d = rng.normal(size=(n, 2)), rng.normal(size=n), rng.normal(size=m)
        self.motion = bf.LinearMotion(self.F, self.Q, self.B, self.b)
        self.sensor = bf.LinearSensor(self.H, self.R, self.d)
        self.prior = bf.Gaussian(self.x, self.P)
        self.us, self.zs = rng.normal(size=(steps, 2)), 3 * rng.normal(size=(steps, m))
        self.zs[rng.random((steps, m)) < missing] = np.nan

    def as_functions(self):
        motion = bf.Motion(lambda x, u: self.F @ x + self.B @ u + self.b, self.Q)
        return motion, bf.Sensor(lambda x: self.H @ x + self.d, self.R)

    def joint(self, zs, us):
        """Every state given all of zs."""
        steps, n, eye = len(zs), len(self.x), np.eye(len(zs))
        chain = np.linalg.inv(np.eye(steps * n) - np.kron(np.eye(steps, k=-1), self.F))
        drive, noise = us @ self.B.T + self.b, np.kron(eye, self.Q)
        drive[0] += self.F @ self.x
        noise[:n, :n] += self.F @ self.P @ self.F.T
        mean, cov = chain @ drive.ravel(), chain @ noise @ chain.T

        seen = ~np.isnan(zs.ravel())
        H = np.kron(eye, self.H)[seen]
        S = H @ cov @ H.T + np.kron(eye, self.R)[np.ix_(seen, seen)]
        residual, gain = (zs - self.d).ravel()[seen] - H @ mean, np.linalg.solve(S, H @ cov).T
        cov = (cov - gain @ S @ gain.T).reshape(steps, n, steps, n)
        return SimpleNamespace(
            means=(mean + gain @ residual).reshape(steps, n),
            covs=np.einsum("titj->tij", cov),
            log_evidence=multivariate_normal(cov=S).logpdf(residual) if seen.any() else 0.0,
        )


@pytest.fixture(scope="session")
def problem():
    return Problem
