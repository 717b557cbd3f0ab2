"""The unscented Kalman filter. The transform itself is in `bayesfilter._kernels.kalman.sigma`."""

import numpy as np
from typing_extensions import Self

from bayesfilter._kernels.kalman.packing import SLOPES, flags
from bayesfilter._kernels.kalman.sigma import moments, sigma_points
from bayesfilter._math.angles import wrapped
from bayesfilter.beliefs.curvature import is_repeat
from bayesfilter.beliefs.gaussian import Gaussian
from bayesfilter.beliefs.linearization import Linearization, shape_error
from bayesfilter.beliefs.square_root import layout_of, root_of, rows_of
from bayesfilter.beliefs.wide_angles import regression
from bayesfilter.protocols import Array, NoisyFunction


class Unscented(Gaussian):
    """A `Gaussian` that passes 2n + 1 sigma points through a model, and needs no Jacobian.

    The transform is exact for a linear model, so those take the plain Kalman step.
    """

    __slots__ = ()

    def _linearize(self, model: NoisyFunction, outputs: int) -> Linearization:
        mean = self.mean
        n = len(mean)
        points = np.empty((2 * n + 1, n))
        scale, has_wide_angle = sigma_points(rows_of(self), points)
        images = np.array(model.mean(points), np.float64, order="C")
        root = np.array(model.noise_root(mean), np.float64, order="C")
        if images.shape != (2 * n + 1, outputs) or root.shape[:-1] != (outputs,):
            raise shape_error(n, outputs, mean=images[0], noise_root=root)
        slopes = np.empty((outputs, n))
        noise = np.empty((outputs, root.shape[1] + n + 1))
        circular = flags(tuple(model.angles), outputs)
        is_curved = moments(images, scale, root, circular, slopes, noise) or has_wide_angle
        value = images[0]
        if has_wide_angle:
            value, slopes, root, error = regression(
                model, self.mean, root_of(self), self.angles, slopes
            )
            noise = np.hstack([root, error])
        return Linearization(SLOPES, value, slopes, noise, True, root.shape[1], is_curved)

    def _relinearize(
        self, model: NoisyFunction, z: Array, linear: Linearization
    ) -> tuple[Self, Linearization]:
        if linear.is_curved:
            residual = wrapped(z - linear.value, tuple(model.angles))
            linear.matrix[is_repeat(residual, linear.matrix, *linear.split_noise())] = 0.0
        if model.angles and layout_of(self).is_curved:
            linear.is_curved = True  # Sigma points can miss the curvature of a bearing.
        return self, linear
