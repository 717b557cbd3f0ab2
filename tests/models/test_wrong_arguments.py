"""Every public call, with each argument in turn replaced by each of many wrong things."""

import inspect
import re

import numpy as np
import pytest

import bayesfilter as bf

EYE, PAIR, ZS = np.eye(2), [0.5, 0.25], [[0.5, 0.25], [0.75, 0.5]]
BELIEF, POSE, CLOUD = bf.Gaussian(PAIR, 1), bf.Gaussian([0, 0, 0], 1), bf.Particles(ZS)
MOTION, SENSOR = bf.LinearMotion(EYE, 1, control=EYE), bf.LinearSensor(EYE, 1)
READING, DRIVE = SENSOR(PAIR), bf.Unicycle(1, 1, dt=1)
OWN_MOTION, OWN_SENSOR = bf.Motion(lambda x: x, 1), bf.Sensor(lambda x: x, [1, 1])
BEACON, CAMERA = bf.RangeOnly(ZS, 1), bf.RangeBearing([[3, 4]], 1, 1)

WRONG = {
    "None": None,
    "text": "north",
    "bytes": b"north",
    "object": object(),
    "dict": {"x": 1},
    "set": {1.5, 2.5},
    "empty": [],
    "ragged": [[1.0, 2.0], [3.0]],
    "texts": ["a", "b"],
    "complex": 1 + 2j,
    "complex scalar": np.complex128(1 + 2j),
    "complex list": [np.complex128(1j), 1.0],
    "complex array": np.array([1j, 1]),
    "complex rows": [np.array([1j, 1]), np.array([1, 1j])],
    "infinite": np.inf,
    "huge": 10**400,
    "deep": np.ones((2, 2, 2, 2)),
    "long": np.arange(7.5),
    "function": lambda: 0,
    "class": bf.Gaussian,
    "belief": BELIEF,
    "motion": MOTION,
    "move": MOTION(),
    "sensor": SENSOR,
    "reading": READING,
    "likelihood": bf.Likelihood([1, 2, 3]),
}
# What is right, after all, for an argument of each name.
RIGHT = {
    "None": "rng weights log_weights adapt control offset u jacobian dt value motion controls"
    " hold_motion hold_sensor",
    "empty": "rng angles categories zs",
    "huge": "rng",
    "deep": "states",
    "long": "states categories",
    "belief": "belief prior",
    "motion": "motion",
    "move": "move motion",
    "sensor": "sensor",
    "reading": "reading",
    "dict": "categories",
    "set": "categories",
    **dict.fromkeys(["texts", "complex list", "complex array"], "labels values categories"),
}
# These may be of the right kind and the wrong size, which the other argument may be blamed for.
SIZES = {"None", "empty", "long", "belief", "likelihood"}


def moved(model):
    return BELIEF.predict(model()).mean


def read(model):
    return BELIEF.innovate(model(PAIR)).mean


def timeline(prior, motion, start, window, control):
    return bf.Timeline(prior, motion, start, window, control).at(start + 1)


def started():
    return bf.Timeline(POSE, DRIVE, 0, control=(1, 0))


def steered(time, control):
    line = started()
    line.steer(time, control)
    return line.at(2)


def case(call, then=None, **good):
    name = getattr(call, "__qualname__", type(call).__name__)
    return pytest.param(call, then, good, id=f"{name}-{'-'.join(good)}")


SEQUENCE = {"prior": BELIEF, "motion": MOTION, "sensor": SENSOR, "zs": ZS, "controls": ZS}
OWN = {"prior": BELIEF, "motion": OWN_MOTION, "sensor": OWN_SENSOR, "zs": ZS, "controls": None}
FUNCTION = {"function": lambda x: x, "cov": 1, "jacobian": lambda x: EYE, "angles": [0]}
CASES = [
    *(case(kind, mean=PAIR, cov=EYE, angles=[0]) for kind in (bf.Gaussian, bf.Unscented)),
    *(case(each.predict, move=MOTION()) for each in (BELIEF, bf.Unscented(PAIR, 1), CLOUD)),
    *(case(each.innovate, reading=READING) for each in (BELIEF, bf.Unscented(PAIR, 1), CLOUD)),
    *(case(each.sample, count=2, rng=0) for each in (BELIEF, CLOUD, bf.Beta(1, 1))),
    case(BELIEF.log_density, states=ZS),
    case(bf.Particles, states=ZS, weights=PAIR, seed=0, angles=[0], adapt=bf.KLD(PAIR)),
    case(bf.Particles.from_belief, belief=BELIEF, count=3, seed=0, adapt=None),
    case(CLOUD.mixed, states=ZS, weight=0.5, log_weights=PAIR),
    case(CLOUD.resampled, count=3),
    case(bf.KLD, bins=PAIR, error=0.1, confidence=0.9, minimum=1, maximum=5),
    case(bf.KLD(PAIR).particles, occupied=3),
    case(bf.KLD(PAIR).occupied, states=ZS),
    case(bf.Beta, alpha=1, beta=1),
    case(bf.Beta(1, 1).innovate, reading=bf.Trials(1, 1)),
    case(bf.Beta(1, 1).interval, probability=0.5),
    case(bf.Beta(1, 1).predictive, trials=2),
    case(bf.Beta(1, 1).log_density, states=PAIR),
    case(bf.Trials, successes=1, failures=1),
    case(bf.LinearMotion, F=EYE, cov=1, control=EYE, offset=PAIR),
    case(bf.LinearSensor, H=EYE, cov=1, offset=PAIR, angles=[0]),
    case(MOTION, u=PAIR),
    *(case(each.with_cov, cov=1) for each in (MOTION, SENSOR)),
    *(case(each, z=PAIR) for each in (SENSOR, OWN_SENSOR, BEACON, CAMERA)),
    *(case(each.sample, states=ZS, rng=0) for each in (SENSOR, OWN_SENSOR, BEACON, MOTION())),
    *(case(each.log_likelihood, states=ZS) for each in (READING, OWN_SENSOR(PAIR), BEACON(PAIR))),
    case(bf.Trials(1, 1).log_likelihood, states=[[0.5]]),
    case(DRIVE(1, 1).sample, states=[[0, 0, 0]], rng=0),
    case(bf.Motion, moved, **FUNCTION),
    case(bf.Sensor, read, **FUNCTION),
    case(bf.ConstantVelocity, noise=1, dimensions=1, dt=1),
    case(bf.ConstantAcceleration(1), dt=1),
    case(bf.Unicycle, speed_noise=1, turn_noise=1, slip_noise=1, dt=1),
    case(DRIVE, u=PAIR, dt=1),
    case(bf.PositionFix, std=1, axes=[0, 1]),
    case(bf.Compass, std=1, axis=0),
    case(bf.RangeOnly, beacons=ZS, std=1, mount=[0, 0, 0]),
    case(bf.RangeBearing, landmarks=ZS, range_std=1, bearing_std=1, mount=[0, 0, 0]),
    case(bf.GaussianFeature, values=PAIR, labels=["a", "b"], smoothing=1),
    case(bf.GaussianFeature(PAIR, ["a", "b"]), value=1),
    case(bf.CategoricalFeature, values=PAIR, labels=["a", "b"], smoothing=1, categories=[1]),
    case(bf.CategoricalFeature(PAIR, ["a", "b"]), value=0.5),
    case(bf.MultinomialFeature, counts=ZS, labels=["a", "b"], smoothing=1),
    case(bf.MultinomialFeature(ZS, ["a", "b"]), counts=PAIR),
    *(case(each, belief=BELIEF, reading=READING) for each in (bf.innovation, bf.nis)),
    case(bf.gate, belief=BELIEF, reading=READING, probability=0.5),
    case(bf.Gated, belief=BELIEF, probability=0.5, patience=2),
    case(bf.nees, belief=BELIEF, truth=PAIR),
    *(case(each, **SEQUENCE) for each in (bf.filter_sequence, bf.smooth_sequence)),
    *(case(each, **OWN) for each in (bf.filter_sequence, bf.smooth_sequence)),
    case(bf.filter_sequence, **OWN | {"prior": CLOUD}),
    case(bf.fit_noise, **SEQUENCE, hold_motion="all", hold_sensor="all"),
    case(timeline, prior=POSE, motion=DRIVE, start=0, window=1, control=PAIR),
    case(steered, time=1, control=PAIR),
    case(lambda time, reading: started().innovate(time, reading), time=1, reading=CAMERA(PAIR)),
    case(started().at, time=1),
]


def attempt(call, then, given):
    """Arguments that cannot be named go by position."""
    parameters = inspect.signature(call).parameters
    named = {k for k, each in parameters.items() if each.kind == each.KEYWORD_ONLY} & set(given)
    result = call(*(given[k] for k in given if k not in named), **{k: given[k] for k in named})
    return then(result) if then else result


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("call", "then", "good"), CASES)
def test_a_wrong_argument_is_named(call, then, good):
    attempt(call, then, good)
    faults = []
    for name in good:
        for label, wrong in WRONG.items():
            try:
                attempt(call, then, good | {name: wrong})
            except ValueError as error:
                if label not in SIZES and not re.search(rf"\b{name}\b", str(error)):
                    faults.append(f"{name}={label}: {error}")
            except Exception as error:
                faults.append(f"{name}={label}: {error!r}")
            else:
                if name not in RIGHT.get(label, "").split():
                    faults.append(f"{name}={label} is accepted")
    assert not faults, "\n".join(faults)


def fail(*_, **__):
    raise TypeError("my own")


@pytest.mark.parametrize(
    "call",
    [
        lambda: moved(bf.Motion(fail, 1)),
        lambda: moved(bf.Motion(abs, 1, jacobian=fail)),
        lambda: bf.Particles(np.ones((50, 2))).innovate(bf.Sensor(fail, 1)(PAIR)),
        lambda: bf.Unscented(PAIR, 1).innovate(bf.Sensor(fail, 0)(PAIR)),
        lambda: bf.filter_sequence(BELIEF, fail, SENSOR, ZS),
        lambda: bf.filter_sequence(BELIEF, None, fail, ZS),
        lambda: bf.Timeline(BELIEF, fail, 0).at(1),
    ],
)
def test_an_error_inside_a_users_function_passes_through(call):
    with pytest.raises(TypeError, match=r"^my own$"):
        call()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("belief", [BELIEF, bf.Unscented(PAIR, 1), bf.Particles(np.ones((50, 2)))])
@pytest.mark.parametrize(
    "function",
    [lambda x: x * 1j, lambda x: [x[0], x], lambda x: "north", lambda x, u: x, lambda x: READING],
)
def test_a_function_that_does_not_fit_is_named(belief, function):
    with pytest.raises(ValueError, match=r"^function"):
        belief.predict(bf.Motion(function, 1)())


def test_a_refused_control_leaves_a_timeline_usable():
    line = started()
    for control in (), (1,), ("fast", 0), (1, 2, 3, 4):
        with pytest.raises(ValueError, match=r"^control must"):
            line.steer(1, *control)
    # The mean speed along x is exp(-t / 2), as the heading strays.
    assert line.at(2).mean[0] == pytest.approx(2 * (1 - np.exp(-1)))
