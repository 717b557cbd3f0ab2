"""Fitting the noise of a motion and a sensor to readings, by maximum likelihood."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesfilter.beliefs.gaussian import Gaussian
from bayesfilter.models.functions import Motion, Sensor
from bayesfilter.models.linear import LinearMotion, LinearSensor
from bayesfilter.models.scaled import ScaledModel
from bayesfilter.protocols import Array
from bayesfilter.sequences import batches, inputs
from bayesfilter.sequences.free_cov import FreeCov, held_entries
from bayesfilter.sequences.run import Tracks

# The coarse search multiplies a deviation by e to each of these powers.
LOG_STEPS = (0.0, *(sign * size for size in (1, 2, 3.5, 5, 7, 9, 12, 16) for sign in (1, -1)))
# The search stops when a round gains less log-likelihood than this for each number read.
MIN_GAIN = 1e-6
MAX_PARAMETERS = 500
WITH_COV = (LinearMotion, LinearSensor, Motion, Sensor)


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
    zs: Any,
    controls: Any = None,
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

    A list of models is fitted as one if they have the same `cov`, and otherwise by one factor.
    """
    parts = batches.split(prior, motion, sensor, zs, controls)
    groups = [Tracks(part.prior, part.zs, part.controls) for part in parts]
    tracks = max(groups, key=lambda group: group.zs.size)
    first = tracks.priors[0]
    seen = sum(np.count_nonzero(~np.isnan(group.zs)) for group in groups)
    if not isinstance(first, Gaussian):
        raise ValueError(f"prior must be a Gaussian or an Unscented, not {type(first).__name__}")
    if not all(each is None or callable(each) for each in inputs.flattened(motion)):
        raise ValueError("motion must be the model itself, and not a move from it")
    if not seen:
        raise ValueError("zs holds no readings to fit")

    def log_evidence(motion: Any, sensor: Any) -> float:
        total = 0.0
        for part, group in zip(parts, groups, strict=True):
            own = part.models("motion", motion), part.models("sensor", sensor)
            total += group.estimate(*own, smooth=False, keep=False).log_evidence.sum()
        return float(total)

    log_evidence(motion, sensor)  # Bad arguments must raise here, as `cost` hides errors.
    u = () if tracks.controls is None else (tracks.controls[0, 0].squeeze()[()],)
    motion_noise = _Noise("hold_motion", hold_motion, motion, u, first.mean)
    sensor_noise = _Noise(
        "hold_sensor", hold_sensor, sensor, (np.zeros(tracks.zs.shape[2]),), first.mean
    )
    split = len(motion_noise.initial)
    if (~motion_noise.is_scale).sum() + (~sensor_noise.is_scale).sum() > MAX_PARAMETERS:
        raise ValueError(f"hold_motion and hold_sensor leave over {MAX_PARAMETERS} entries free")

    def models(parameters: Array) -> tuple[Any, Any]:
        return motion_noise.model(parameters[:split]), sensor_noise.model(parameters[split:])

    def cost(parameters: Array) -> float:
        try:
            return float(-log_evidence(*models(parameters)) / seen)
        except ValueError:
            return math.inf

    initial = np.concatenate([motion_noise.initial, sensor_noise.initial])
    best, converged = _minimize(
        cost, initial, np.concatenate([motion_noise.is_scale, sensor_noise.is_scale])
    )
    motion, sensor = models(best)
    evidence = log_evidence(motion, sensor)
    return NoiseFit(
        motion, sensor, motion_noise.cov(motion), sensor_noise.cov(sensor), evidence, converged
    )


def _minimize(cost: Callable[[Array], float], start: Array, is_scale: Any) -> tuple[Array, bool]:
    """A coarse search of each log scale, alternating with BFGS on the other parameters.

    The likelihood is flat in a variance that is far too small, and there a gradient method alone
    would stop at once.
    """
    from scipy.optimize import minimize

    def fine_cost(fine: Array, around: Array, worst: float) -> float:
        parameters = around.copy()
        parameters[~is_scale] = fine
        # A variance near zero can cost 1e30, which would derail the line search.
        return min(worst, cost(parameters))

    if not len(start):
        return start, True
    best = start
    lowest = math.inf
    for _ in range(10):
        for direction in (is_scale * 1.0, *np.eye(len(best))[is_scale]):
            best = min((best + log_step * direction for log_step in LOG_STEPS), key=cost)
        reached = cost(best)
        if reached > lowest - MIN_GAIN:
            return best, True
        result = minimize(
            fine_cost,
            best[~is_scale],
            (best, reached + 1),
            "L-BFGS-B",
            jac="3-point",
            options={"ftol": 1e-11, "gtol": 1e-7, "maxcor": 30, "maxiter": 300, "maxfun": 10**6},
        )
        best[~is_scale] = result.x
        lowest = result.fun
        if result.status == 1:  # It ran out of iterations.
            break
    return best, False


class _Noise:
    """A model, or a list of them, as a function of the free parameters of its noise."""

    def __init__(
        self, name: str, hold: Any, model: Any, data: tuple[Any, ...], state: Array
    ) -> None:
        self._model = model
        self._data = data
        self._state = state
        self._start = self.cov(model)
        self._free = None
        each = [one for one in inputs.flattened(model) if one is not None]
        self._covs = {id(one): self.cov(one) for one in each if isinstance(one, WITH_COV)}
        has_cov = bool(each) and all(
            np.array_equal(self._covs.get(id(one), ()), self._start) for one in each
        )
        if hold is None:
            hold = "all" if not each else "zeros" if has_cov else "shape"
        if isinstance(hold, str) and hold in ("all", "shape"):
            self.initial = np.array([1.0, 0.0] if hold == "shape" and each else [])
            self.is_scale = self.initial == 0
        elif has_cov:
            self._free = FreeCov(self._start, held_entries(name, hold, self._start))
            self.initial = self._free.initial
            self.is_scale = self._free.is_scale
        else:
            kind = "models of different noise" if inputs.is_listed(model) else type(model).__name__
            raise ValueError(f'{name} must be "shape" or "all" for {kind}')

    def cov(self, model: Any) -> Array:
        model = inputs.first_of(model)
        if model is None:
            return np.zeros((len(self._state),) * 2)
        root: Array = model(*self._data).noise_root(self._state)
        return root @ root.T

    def model(self, parameters: Array) -> Any:
        if not len(parameters):
            return self._model
        if self._free:
            return self._changed(self._model, 1.0, self._free(parameters))
        return self._changed(self._model, abs(parameters[0]) * math.exp(parameters[1]), None)

    def _changed(self, model: Any, factor: float, cov: Array | None) -> Any:
        """The model with this `cov` or, given none, with its deviation times `factor`."""
        if inputs.is_listed(model):
            return [self._changed(each, factor, cov) for each in model]
        if not isinstance(model, WITH_COV):
            return None if model is None else ScaledModel(model, factor)
        if cov is None:
            cov = self._covs[id(model)] * factor**2
        if isinstance(model, LinearMotion | LinearSensor):
            return model.with_cov(cov)
        kind = Motion if isinstance(model, Motion) else Sensor
        return kind(model.function, cov, model.jacobian_function, model.angles)
