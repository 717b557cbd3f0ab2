"""Fitting the noise of a motion and a sensor to readings, by maximum likelihood."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesfilter.beliefs.gaussian import Gaussian
from bayesfilter.models.functions import Motion, Sensor
from bayesfilter.models.linear import LinearMotion, LinearSensor
from bayesfilter.models.scaled import ScaledModel
from bayesfilter.protocols import Array
from bayesfilter.sequences.free_cov import FreeCov, held_entries
from bayesfilter.sequences.run import Tracks

# The coarse search multiplies a deviation by e to each of these powers.
JUMPS = (0.0, *(sign * size for size in (1, 2, 3.5, 5, 7, 9, 12, 16) for sign in (1, -1)))
# The gain in log-likelihood, for each number read, that is worth another round.
WORTHWHILE = 1e-6
MAX_PARAMETERS = 500


@dataclass(frozen=True, eq=False)
class NoiseFit:
    """The models with their fitted noise. Noise that varies is given as it is at the first step."""

    motion: Any
    sensor: Any
    motion_cov: Array
    sensor_cov: Array
    log_evidence: float  # summed over the tracks
    converged: bool


def fit_noise(
    prior: Any,
    motion: Any,
    sensor: Any,
    zs: ArrayLike,
    controls: ArrayLike | None = None,
    *,
    hold_motion: Any = None,
    hold_sensor: Any = None,
) -> NoiseFit:
    """The noise covariances under which `zs` is likeliest, starting from the models' own.

    The first five arguments are those of `filter_sequence`, with a `Gaussian` or `Unscented` prior.
    `hold_motion` and `hold_sensor` say what stays as it is in each covariance:

        "zeros"     its zeros: the default for a model that was given a `cov`
        "shape"     all but one factor: the default for any other model
        "all"       all of it
        "nothing"   none of it
        (k,)        booleans: these variances, and every entry off the diagonal
        (k, k)      booleans: these entries
    """
    tracks = Tracks(prior, zs, controls)
    first, seen = tracks.priors[0], np.count_nonzero(~np.isnan(tracks.zs))
    if not isinstance(first, Gaussian):
        raise ValueError(f"prior must be a Gaussian or an Unscented, not {type(first).__name__}")
    if not (motion is None or callable(motion)):
        raise ValueError("motion must be the model itself, and not a move from it")
    if not seen:
        raise ValueError("zs holds no readings to fit")
    tracks.estimate(motion, sensor, smooth=False, keep=False)

    u = () if tracks.controls is None else (tracks.controls[0, 0].squeeze()[()],)
    moving = _Noise("hold_motion", hold_motion, motion, u, first.mean)
    sensing = _Noise(
        "hold_sensor", hold_sensor, sensor, (np.zeros(tracks.zs.shape[2]),), first.mean
    )
    split = len(moving.initial)
    if (~moving.is_scale).sum() + (~sensing.is_scale).sum() > MAX_PARAMETERS:
        raise ValueError(f"hold_motion and hold_sensor leave over {MAX_PARAMETERS} entries free")

    def models(parameters: Array) -> tuple[Any, Any]:
        return moving.model(parameters[:split]), sensing.model(parameters[split:])

    def cost(parameters: Array) -> float:
        try:
            result = tracks.estimate(*models(parameters), smooth=False, keep=False)
        except ValueError:
            return math.inf
        return float(-result.log_evidence.sum() / seen)

    initial = np.concatenate([moving.initial, sensing.initial])
    best, converged = _minimize(cost, initial, np.concatenate([moving.is_scale, sensing.is_scale]))
    motion, sensor = models(best)
    evidence = float(tracks.estimate(motion, sensor, smooth=False, keep=False).log_evidence.sum())
    return NoiseFit(motion, sensor, moving.cov(motion), sensing.cov(sensor), evidence, converged)


def _minimize(cost: Callable[[Array], float], start: Array, is_scale: Any) -> tuple[Array, bool]:
    """A coarse search of each log scale, alternating with BFGS on the other parameters.

    The likelihood is flat in a variance that is far too small, and there a gradient method alone
    would stop at once.
    """
    from scipy.optimize import minimize

    def fine_cost(fine: Array, around: Array, worst: float) -> float:
        parameters = around.copy()
        parameters[~is_scale] = fine
        value = cost(parameters)
        return value if value < math.inf else worst

    if not len(start):
        return start, True
    best, lowest = start, math.inf
    for _ in range(10):
        for direction in (is_scale * 1.0, *np.eye(len(best))[is_scale]):
            best = min((best + jump * direction for jump in JUMPS), key=cost)
        reached = cost(best)
        if reached > lowest - WORTHWHILE:
            return best, True
        result = minimize(
            fine_cost,
            best[~is_scale],
            (best, reached + 1),
            "L-BFGS-B",
            jac="3-point",
            options={"ftol": 1e-11, "gtol": 1e-7, "maxcor": 30, "maxiter": 300, "maxfun": 10**6},
        )
        best[~is_scale], lowest = result.x, result.fun
        if result.status == 1:  # It ran out of iterations.
            break
    return best, False


class _Noise:
    """One model as a function of the free parameters of its noise."""

    def __init__(
        self, name: str, hold: Any, model: Any, data: tuple[Any, ...], state: Array
    ) -> None:
        self._model, self._data, self._state = model, data, state
        self._has_cov = isinstance(model, LinearMotion | LinearSensor | Motion | Sensor)
        self._start, self._free = self.cov(model), None
        if hold is None:
            hold = "all" if model is None else "zeros" if self._has_cov else "shape"
        if isinstance(hold, str) and hold in ("all", "shape"):
            self.initial = np.array([1.0, 0.0] if hold == "shape" and model is not None else [])
            self.is_scale = self.initial == 0
        elif self._has_cov:
            self._free = FreeCov(self._start, held_entries(name, hold, self._start))
            self.initial, self.is_scale = self._free.initial, self._free.is_scale
        else:
            raise ValueError(f'{name} must be "shape" or "all" for {type(model).__name__}')

    def cov(self, model: Any) -> Array:
        if model is None:
            return np.zeros((len(self._state),) * 2)
        root: Array = model(*self._data).noise_root(self._state)
        return root @ root.T

    def model(self, parameters: Array) -> Any:
        model = self._model
        if not len(parameters):
            return model
        factor = 1.0 if self._free else abs(parameters[0]) * math.exp(parameters[1])
        if not self._has_cov:
            return ScaledModel(model, factor)
        cov = self._free(parameters) if self._free else self._start * factor**2
        if isinstance(model, LinearMotion | LinearSensor):
            return model.with_cov(cov)
        kind = Motion if isinstance(model, Motion) else Sensor
        return kind(model.function, cov, model.jacobian_function, model.angles)
