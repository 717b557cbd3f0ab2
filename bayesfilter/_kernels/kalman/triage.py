"""Which readings the extended filter checks for curvature. A check costs several plain steps.

A reading is strong if the belief is wider than the noise in some output, and is always checked.
One weak reading changes the belief little, but many add up. So a weak reading is checked too,
unless each of its outputs is like one that was lately found straight. Outputs are alike if they
depend on the same components, and if the noise's and the belief's deviations in them lie between
the same powers of 2. So a new sensor is checked at once, and any other as the belief grows thinner.

A belief holds the straight outputs as a hashed set of bits, in the floats from STRAIGHT on in its
row of SCORES. AGE counts the linearized readings since that set was last emptied.
"""

import math
from collections.abc import Callable
from functools import cache

from numba import typeof, types

from bayesfilter._kernels.compiling import kernel
from bayesfilter._kernels.kalman.matrices import Matrix, at, from_bytes, put
from bayesfilter._kernels.kalman.numbers import LANES, inlined
from bayesfilter._kernels.kalman.packing import (
    AGE,
    ANY_MATRIX,
    ANY_VECTOR,
    BODY,
    SCORES,
    STRAIGHT,
    compiled_for,
)
from bayesfilter._kernels.primitives import max, min, whole
from bayesfilter.protocols import Array

UNCHECKED, WEAK, STRONG, PRECISE = range(4)
# If the belief's deviation in some output is this many times the noise's, the posterior may be far
# from where the model was linearized, however straight the model is across it.
PRECISE_RATIO = 10.0
# A linearization's error is ignored below this share of the noise's deviation. Repeats average the
# noise away but not that error, so it must also be below this share of the belief's deviation.
NEGLIGIBLE = 0.2
# An output with no noise is straight if its error is this small, relative to its terms.
STRAIGHT_ENOUGH = 1e-12
# The set expires after this many readings, since the belief may have moved, or grown along a curve.
MAX_AGE = 128
# A float holds a whole number of this many bits exactly.
FLOAT_BITS = 53
SET_BITS = (LANES - STRAIGHT) * FLOAT_BITS
# The base and the prime modulus of a polynomial hash.
BASE = 1_000_003
MODULUS = 2**31 - 1
# The types of a packed belief, J, a noise root and z.
_READING = typeof(bytearray()), ANY_MATRIX, ANY_MATRIX, ANY_VECTOR


@kernel(nogil=False, _nrt=False)
def _triage(belief: bytearray, jacobian: Array, noise: Array, z: Array, is_straight: bool) -> int:
    """The class of a reading z (k,), from a packed belief, J (k, n) and a noise root (k, r).

    If `is_straight`, the reading's outputs are added to the belief's set, in place.
    """
    n = jacobian.shape[1]
    state = from_bytes(belief, BODY + n + 1)
    has_expired = at(state, SCORES, AGE) >= MAX_AGE
    if is_straight and has_expired:
        for column in range(AGE, LANES):
            put(state, SCORES, column, 0.0)
    result = UNCHECKED
    for j in range(len(jacobian)):
        if math.isnan(z[j]):
            continue
        belief_variance, noise_variance = _variances(state, jacobian, noise, j)
        key = math.frexp(noise_variance)[1] >> 1
        key = key * BASE + (math.frexp(belief_variance)[1] >> 1)
        for i in range(n):
            key = (key * BASE + (jacobian[j, i] != 0.0)) % MODULUS
        column = STRAIGHT + key % SET_BITS // FLOAT_BITS
        bit = 1 << key % SET_BITS % FLOAT_BITS
        bits = whole(at(state, SCORES, column))
        if is_straight:
            put(state, SCORES, column, float(bits | bit))

        if belief_variance > PRECISE_RATIO**2 * noise_variance:
            result = PRECISE
        elif belief_variance > noise_variance:
            result = max(result, STRONG)
        elif has_expired or not bits & bit:
            result = max(result, WEAK)
    return result


@kernel(nogil=False, _nrt=False)
def _tolerances(belief: bytearray, jacobian: Array, noise: Array, z: Array, result: Array) -> bool:
    """Fill `result` (k,) with each output's negligible error. Returns whether any is finite.

    For an output with no noise, it bounds the rounding. It is infinite for one that is missing, or
    that has neither noise nor slope.
    """
    n = jacobian.shape[1]
    state = from_bytes(belief, BODY + n + 1)
    any_finite = False
    for j in range(len(jacobian)):
        result[j] = math.inf
        if not math.isnan(z[j]):
            belief_variance, noise_variance = _variances(state, jacobian, noise, j)
            result[j] = NEGLIGIBLE * math.sqrt(min(belief_variance, noise_variance))
            any_finite = True
            if noise_variance == 0.0:
                terms = 0.0
                for row in range(BODY, BODY + n + 1):  # the root's rows, and the mean
                    for i in range(n):
                        terms += abs(at(state, row, i) * jacobian[j, i])
                result[j] = STRAIGHT_ENOUGH * (terms + abs(z[j])) if terms else math.inf
    return any_finite


@inlined
def _variances(state: Matrix, jacobian: Array, noise: Array, j: int) -> tuple[float, float]:
    """The belief's and the noise's variance in output j."""
    n = jacobian.shape[1]
    belief_variance = noise_variance = 0.0
    for row in range(BODY, BODY + n):
        slope = 0.0
        for i in range(n):
            slope += at(state, row, i) * jacobian[j, i]
        belief_variance += slope * slope
    for i in range(noise.shape[1]):
        noise_variance += noise[j, i] ** 2
    return belief_variance, noise_variance


@cache
def compiled_tolerances() -> Callable[[bytearray, Array, Array, Array, Array], bool]:
    return compiled_for(_tolerances, *_READING, types.float64[::1])


@cache
def compiled_triage() -> Callable[[bytearray, Array, Array, Array, bool], int]:
    return compiled_for(_triage, *_READING, types.boolean)
