"""The scaled unscented transform, arranged so that every term of the covariance is a square.

With sigma points x and x +- c u_i for the rows u_i of U, and y0, a_i, b_i their images (a_i and b_i
less y0), the transform with alpha^2 = c^2 / n, beta = 2 and kappa = 0 is

    mean = y0 + d, where d = sum (a_i + b_i) / 2c^2
    cov  = sum s_i s_i' + sum t_i t_i' + (beta - alpha^2) d d'
    s_i = (a_i - b_i) / 2c, t_i = (a_i + b_i) / 2c

The rows s_i stand where a Kalman filter has U J', and the other terms add to the noise.
"""

import math

from bayesfilter._kernels.angles import wrap
from bayesfilter._kernels.compiling import kernel
from bayesfilter._kernels.kalman.packing import ANGLES, BODY
from bayesfilter._kernels.primitives import min
from bayesfilter.protocols import Array

# A difference of images that is this small, relative to the images, is rounding.
IMAGE_ROUNDING = 2.0**-50


@kernel(_nrt=False)
def sigma_points(state: Array, points: Array) -> tuple[float, bool]:
    """Fill points (2n + 1, n), and return c and whether an angle is too wide for sigma points.

    c^2 = 3 matches a Gaussian's fourth moment. It shrinks to keep every point within a quarter
    turn of the mean, since an angle that went round the circle would come back as a small one.
    """
    n = points.shape[1]
    scale = math.sqrt(min(n, 3))
    wide = False
    for j in range(n):
        if state[ANGLES, j]:
            variance = 0.0
            for i in range(n):
                variance += state[BODY + i, j] ** 2
            wide |= 3 * variance > (0.5 * math.pi) ** 2
            scale = min(scale, 0.5 * math.pi / math.sqrt(variance))
    for j in range(n):
        mean = points[0, j] = state[BODY + n, j]
        for i in range(n):
            points[1 + i, j] = mean + scale * state[BODY + i, j]
            points[1 + n + i, j] = mean - scale * state[BODY + i, j]
    return scale, wide


@kernel(_nrt=False)
def moments(
    images: Array, scale: float, root: Array, circular: Array, slopes: Array, noise: Array
) -> bool:
    """Fill slopes (k, n) with the s_i and noise (k, r + n + 1), and make images[0] the mean.

    Returns whether curvature gives some output more variance than its slopes or its noise do.
    """
    is_curved = False
    n = len(images) // 2
    sources = root.shape[1]
    for j in range(images.shape[1]):
        centre = images[0, j]
        shift = slope_variance = bend_variance = noise_variance = 0.0
        for i in range(n):
            ahead, behind = images[1 + i, j] - centre, images[1 + n + i, j] - centre
            rounding = IMAGE_ROUNDING * (abs(centre) + abs(ahead) + abs(behind))
            if circular[j]:
                ahead, behind = wrap(ahead), wrap(behind)
            slope = 0.0 if abs(ahead - behind) < rounding else (ahead - behind) / (2 * scale)
            curvature = 0.0 if abs(ahead + behind) < rounding else (ahead + behind) / (2 * scale)
            slopes[j, i] = slope
            noise[j, sources + i] = curvature
            shift += curvature / scale
            slope_variance += slope * slope
            bend_variance += curvature * curvature
        images[0, j] = centre + shift
        for i in range(sources):
            noise[j, i] = root[j, i]
            noise_variance += root[j, i] ** 2
        noise[j, sources + n] = math.sqrt(2.0 - scale * scale / n) * shift
        bend_variance += noise[j, sources + n] ** 2
        is_curved |= bend_variance > min(slope_variance, noise_variance)
    return is_curved
