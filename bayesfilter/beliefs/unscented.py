"""The unscented Kalman filter. The transform itself is in `bayesfilter._kernels.kalman.sigma`."""

import numpy as np

from bayesfilter._kernels.kalman.packing import SLOPES, flags
from bayesfilter._kernels.kalman.sigma import discount_repeats, moments, sigma_points
from bayesfilter.beliefs.gaussian import Gaussian
from bayesfilter.beliefs.wide_angles import regression
from bayesfilter.protocols import Array, NoisyFunction


class Unscented(Gaussian):
    """A `Gaussian` that passes 2n + 1 sigma points through a model, and needs no Jacobian.

    The transform is exact for a linear model, so those take the plain Kalman step.
    """

    __slots__ = ()

    def _linearize(self, model: NoisyFunction, outputs: int) -> tuple[int, Array, Array, Array]:
        n = self._form.size
        points = np.empty((2 * n + 1, n))
        reach, wide = sigma_points(self._packed(), points)
        images = np.array(model.mean(points), np.float64, order="C")
        root = np.array(model.noise_root(self.mean), np.float64, order="C")
        if images.shape != (2 * n + 1, outputs) or root.shape[:-1] != (outputs,):
            raise self._mismatch(outputs, mean=images[0], noise_root=root)
        slopes, noise = np.empty((outputs, n)), np.empty((outputs, root.shape[1] + n + 1))
        moments(images, reach, root, flags(tuple(model.angles), outputs), slopes, noise)
        if wide:
            return SLOPES, *regression(model, self.mean, self._root(), self.angles, slopes)
        return SLOPES, images[0], slopes, noise

    def _refined(
        self, model: NoisyFunction, z: Array, offset: Array, matrix: Array, root: Array
    ) -> tuple[Array, Array]:
        discount_repeats(z.copy(), offset, flags(tuple(model.angles), len(z)), matrix, root)
        return offset, matrix
