"""A model that is not linear, as a linear one that holds near a belief."""

from dataclasses import dataclass

import numpy as np

from bayesfilter._kernels.kalman.packing import (
    EXTENDED,
    HEADER,
    NOISELESS,
    SLOPES,
    ZERO_NOISE,
    pack_model,
)
from bayesfilter._math.covariance import is_regular
from bayesfilter._math.differences import differences
from bayesfilter.beliefs.noiseless import pack_noiseless
from bayesfilter.beliefs.square_root import SquareRootForm, root_of
from bayesfilter.protocols import Array, NoisyFunction, Pointwise, offers

_FLOAT = np.dtype(np.float64)


@dataclass(slots=True)
class Linearization:
    """y = value + J (x - mean) + noise, for a belief N(mean, U'U)."""

    kind: int  # EXTENDED or SLOPES
    value: Array  # (k,)
    matrix: Array  # (k, n): J if EXTENDED, and J U' if SLOPES
    # (k, r): a square root of the noise covariance. If SLOPES, only its first `sources` columns
    # are the model's own noise, and the others are the error of the linearization.
    noise: Array
    # Whether `matrix` comes from differences of the function's values, and so holds their rounding.
    differenced: bool
    sources: int = 0
    # Whether the error of a linearization by sigma points may exceed the slopes or the noise.
    is_curved: bool = False

    def split_noise(self) -> tuple[Array, Array]:
        """For SLOPES, the roots of the model's own noise and of the linearization's error."""
        return self.noise[:, : self.sources], self.noise[:, self.sources :]


def taylor(belief: SquareRootForm, model: NoisyFunction, outputs: int) -> Linearization:
    """The extended Kalman filter's linearization: a first-order Taylor series at the mean."""
    mean = belief.mean
    if offers(model, Pointwise):
        value, jacobian, noise = model.tangent_at(mean)
    else:
        noise = np.asarray(model.noise_root(mean), _FLOAT)
        value = np.asarray(model.mean(mean[None].copy())[0], _FLOAT)
        jacobian = np.asarray(model.jacobian(mean), _FLOAT)
        fits = noise.ndim == 2 and value.shape == (len(noise),) == (outputs,)
        if not fits or jacobian.shape != (outputs, len(mean)):
            raise shape_error(len(mean), outputs, mean=value, jacobian=jacobian, noise_root=noise)
    if len(value) != outputs:
        raise shape_error(len(mean), outputs, mean=value)
    if jacobian is not None:
        return Linearization(EXTENDED, value, jacobian, noise, False)
    jacobian = differences(model.mean, mean, value, model.angles, root_of(belief).copy())[0]
    return Linearization(EXTENDED, value, jacobian, noise, True)


def shape_error(inputs: int, outputs: int, **results: Array) -> ValueError:
    """The kernels check no index, so whatever a model returns is checked first."""
    shapes = ", ".join(f"{name} has shape {array.shape}" for name, array in results.items())
    return ValueError(
        f"the model must map shape ({inputs},) to shape ({outputs},), but its {shapes}"
    )


def pack(
    belief: SquareRootForm, model: NoisyFunction, linear: Linearization, z: Array | None = None
) -> Array:
    """A move, or a reading of z, packed for the kernels. It holds for this belief only."""
    angles = tuple(model.angles)
    packed = pack_model(linear.kind, linear.value, linear.matrix, linear.noise, angles, z)
    if not linear.differenced:
        return packed
    zero_noise = packed[HEADER, ZERO_NOISE]
    if linear.kind == SLOPES:
        own_noise = linear.split_noise()[0]
        alone = pack_model(SLOPES, linear.value, linear.matrix, own_noise, angles, z)
        zero_noise = alone[HEADER, ZERO_NOISE]
    if z is None:
        # Predict divides by nothing. So rounding in the differences matters only if the belief is
        # certain in some direction, which the move may rotate onto a component with no noise.
        zero_noise = zero_noise == NOISELESS and not is_regular(belief.cov)
    if not zero_noise:
        return packed
    parts = linear.kind, linear.value, linear.matrix, linear.noise, linear.sources
    return pack_noiseless(belief, model, z, *parts)
