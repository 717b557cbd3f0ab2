"""The unscented Kalman filter."""

import numpy as np

from bayesfilter.angles import wrapped
from bayesfilter.beliefs.gaussian import Gaussian
from bayesfilter.protocols import Array, NoisyFunction


class Unscented(Gaussian):
    """A `Gaussian` that passes sigma points through a model instead of linearizing it."""

    def _through(self, model: NoisyFunction) -> tuple[Array, Array, Array]:
        x, root = self.mean, self._root
        c = min(len(x), 3) ** 0.5
        ys = model.mean(np.vstack([x, x + c * root, x - c * root]))
        ahead, behind = np.split(wrapped(ys[1:] - ys[0], model.angles), 2)
        bend = (ahead + behind) / (2 * c)
        shift = bend.sum(axis=0) / c
        noise = np.vstack([model.noise_root(x).T, bend, (2 - c * c / len(x)) ** 0.5 * shift])
        return ys[0] + shift, (ahead - behind) / (2 * c), noise
