"""The unscented Kalman filter. The transform itself is in `bayesfilter._kalman.sigma`."""

import numpy as np

from bayesfilter._kalman.packing import UNSCENTED, plain, top_rows
from bayesfilter._kalman.sigma import moments, sigma_points
from bayesfilter.beliefs.gaussian import Gaussian
from bayesfilter.protocols import Array, NoisyFunction


class Unscented(Gaussian):
    """A `Gaussian` that passes 2n + 1 sigma points through a model, and needs no Jacobian.

    The transform is exact for a linear model, so those take the plain Kalman step.
    """

    __slots__ = ()

    def _linearize(
        self, model: NoisyFunction, value: Array | None
    ) -> tuple[int, Array, Array, Array]:
        n = self._size
        points = np.empty((2 * n + 1, n))
        reach = sigma_points(self._packed(), points)
        images, root = plain(model.mean(points)), plain(model.noise_root(self.mean))
        self._require_shapes(images[0], value, root, (*images.shape[1:], len(images) // 2))
        k, sources = root.shape
        rows = top_rows(images[0], model.angles, value)
        slopes, noise = np.empty((k, n)), np.empty((k, sources + n + 1))
        moments(images, reach, root, rows, slopes, noise)
        return UNSCENTED, rows, slopes, noise
