"""Every argument of every public call, given each kind of wrong thing."""

import re
from types import SimpleNamespace

import numpy as np
import pytest

import bayesfilter as bf

RING, PAIR = bf.Ring(2), bf.Labels(["a", "b"])
FLOOR = bf.Floor(np.ones((2, 2)))
BELIEF, WALK, EYE = bf.Grid.uniform(RING), bf.Shift({0: 1.0}), np.eye(2)
SENSOR, READING, STATES = bf.TableSensor(EYE), bf.Likelihood([1, 1]), np.zeros((1, 1))
SEQUENCE = {"prior": BELIEF, "motion": WALK, "sensor": SENSOR, "zs": [0, 0], "controls": [0, 0]}
NUMERIC = {**SEQUENCE, "sensor": bf.LinearSensor([[1]], [[1]])}
MARKOV = {"prior": BELIEF, "motion": bf.Transition(EYE), "sensor": bf.Likelihood, "zs": EYE + 1}

WRONG = {
    "None": None,
    "text": "left",
    "bytes": b"left",
    "model": WALK,
    "move": WALK(1),
    "reading": READING,
    "belief": BELIEF,
    "class": object,
    "object": object(),
    "ragged": [[1], [1, 2]],
    "complex": 1 + 1j,
    "complex list": [1j, 1],
    "complex array": np.array([[1j]]),
    "text list": ["left", "right"],
    "None list": [None, None],
    "empty": [],
    "empty dictionary": {},
    "dictionary of text": {"left": "right"},
    "set": {0, 1},
    "tuple of lists": ([0], [1j]),
    "nan": np.nan,
    "infinity": np.inf,
    "huge": 10**400,
    "four axes": np.ones((1, 2, 1, 3)),
}

CALLS = {
    "Labels": (bf.Labels, {"names": ["a"]}),
    "Ring": (bf.Ring, {"cells": 2, "length": 1}),
    "Box": (bf.Box, {"low": [0], "high": [1], "cells": 2, "edge": "drop", "wrap": ()}),
    "Floor": (bf.Floor, {"free": EYE, "cell": 1, "origin": (0, 0), "wall": "stop"}),
    "centres": (RING.centres, {"component": 0}),
    "index": (RING.index, {"states": STATES}),
    "Grid": (bf.Grid, {"space": RING, "probabilities": [1, 1]}),
    "Grid by label": (bf.Grid, {"space": PAIR, "probabilities": {"a": 1, "b": 1}}),
    "uniform": (bf.Grid.uniform, {"space": RING}),
    "from_logs": (bf.Grid.from_logs, {"space": RING, "log_probabilities": [0, 0]}),
    "from_belief": (bf.Grid.from_belief, {"belief": bf.Gaussian([0], [[1]]), "space": RING}),
    "predict": (BELIEF.predict, {"move": WALK(1)}),
    "innovate": (BELIEF.innovate, {"reading": READING}),
    "marginal": (BELIEF.marginal, {"components": 0}),
    "interval": (BELIEF.interval, {"probability": 0.5, "component": 0}),
    "sample": (BELIEF.sample, {"count": 1, "rng": 0}),
    "Shift": (lambda slips, space: bf.Shift(slips, space=space), {"slips": {0: 1}, "space": RING}),
    "slip": (lambda slips: bf.Shift({0: slips}), {"slips": 1}),
    "shift": (lambda cells: BELIEF.predict(WALK(cells)), {"cells": 1}),
    "shift by a tuple": (lambda cells: BELIEF.predict(WALK((cells,))), {"cells": 1}),
    "shift's sample": (WALK(1).sample, {"states": STATES, "rng": 0}),
    "floor's sample": (bf.Shift(space=FLOOR)().sample, {"states": EYE, "rng": 0}),
    "Likelihood": (
        lambda likelihood, space: BELIEF.innovate(bf.Likelihood(likelihood, space)),
        {"likelihood": [1, 1], "space": RING},
    ),
    "LogLikelihood": (
        lambda log_likelihood: BELIEF.innovate(bf.LogLikelihood(log_likelihood)),
        {"log_likelihood": [1, 1]},
    ),
    "log_likelihood": (READING.log_likelihood, {"states": STATES}),
    "missing": (SENSOR(None).log_likelihood, {"states": STATES}),
    "TableSensor": (bf.TableSensor, {"table": EYE, "symbols": [0, 1], "space": RING}),
    "symbol": (SENSOR, {"symbol": 0}),
    "sensor's sample": (SENSOR.sample, {"states": STATES, "rng": 0}),
    "Transition": (bf.Transition, {"matrix": EYE, "space": RING}),
    "transition's sample": (bf.Transition(EYE)().sample, {"states": STATES, "rng": 0}),
    "own move": (
        lambda move: BELIEF.predict(SimpleNamespace(mean=lambda _: move, noise_root=np.diag)),
        {"move": [[1], [0]]},
    ),
    "own noise": (
        lambda root: BELIEF.predict(SimpleNamespace(mean=np.array, noise_root=lambda _: root)),
        {"noise_root": [[1]]},
    ),
    "own reading": (
        lambda logs: BELIEF.innovate(SimpleNamespace(log_likelihood=lambda _: logs)),
        {"reading": [0, -1]},
    ),
    "filter_sequence": (bf.filter_sequence, SEQUENCE),
    "smooth_sequence": (bf.smooth_sequence, NUMERIC),
    "most_likely_path": (bf.most_likely_path, SEQUENCE),
    "Markov path": (bf.most_likely_path, MARKOV),
}

# What is right after all, by argument.
LABELS = {"complex list", "text list", "dictionary of text"}
ALLOWED = {
    "names": LABELS,
    "symbols": LABELS | {"None"},
    "length": {"None"},
    "wrap": {"empty", "empty dictionary"},
    "move": {"move"},
    "reading": {"reading"},
    "rng": {"None", "empty", "huge", "ragged"},
    "symbol": {"None", "nan"},
    "prior": {"belief"},
    "motion": {"None", "None list", "model", "move"},
    "zs": {"None list", "ragged"},
    "controls": {"None", "None list"},
}
# Calls for which these are left out.
OPTIONAL = {"Shift": "space", "Likelihood": "space", "TableSensor": "space", "Transition": "space"}
OPTIONAL["shift"] = "cells"


@pytest.mark.parametrize("call", CALLS)
def test_wrong_arguments_are_refused_by_name(call):
    function, good = CALLS[call]
    function(*good.values())
    faults = []
    for name in good:
        for kind in WRONG.keys() - ALLOWED.get(name, set()):
            if kind == "None" and OPTIONAL.get(call) == name:
                continue
            try:
                function(*{**good, name: WRONG[kind]}.values())
                faults.append(f"{name}={kind} is accepted")
            except Exception as error:
                if not (isinstance(error, ValueError) and re.search(rf"\b{name}\b", str(error))):
                    faults.append(f"{name}={kind} gives {error!r}")
    assert not faults, "\n".join(sorted(faults))


@pytest.mark.parametrize("key", ["c", ["a"], None])
def test_an_unknown_label_is_a_key_error(key):
    with pytest.raises(KeyError, match="is not one of"):
        bf.Grid.uniform(PAIR)[key]
