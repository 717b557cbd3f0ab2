"""How much a place's outcomes say for it: the likelihood ratio of two hidden Markov models.

One model is of the outcomes at the right place, and its hidden state is the condition of the map
there. The other is of those at a wrong place, where a scan may fit by chance for a while. In
either, a probe repeats its neighbour's outcome with some probability, so a long wall counts for
little more than a short one.

The right place's last state is "the map says nothing here", in which outcomes are as at a wrong
place. So a changed or unmapped room costs the right place a bounded amount, not its life.

The numbers are in reliability.json, which benchmarks/fit_reliability.py writes.
"""

import json
import math
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bayesfilter._kernels.robot.outcomes import OUTCOMES
from bayesfilter._kernels.robot.places import SILENT, STATES
from bayesfilter.protocols import Array

# Tempering goes from its first value to its later one in about this many keyframes.
SETTLING = 4.0


class Model(NamedTuple):
    """The two models side by side."""

    initial: Array
    transitions: Array
    """[from, to], at each probe."""
    emissions: Array
    """[outcome, link, repeats, state]. The row of SILENT is not used."""
    tempering: tuple[float, float]
    """What log-likelihood ratios are multiplied by: at the first keyframe, and in the long run."""
    bias: float
    """Nats added to the log-odds of each place that a search finds."""

    @classmethod
    def from_table(cls, table: dict[str, Any]) -> "Model":
        """From the contents of reliability.json."""
        initial = np.zeros(STATES)
        transitions = np.zeros((STATES, STATES))
        emissions = np.zeros((len(OUTCOMES), 3, 2, STATES))
        for first, group in ((0, table["right"]), (SILENT + 1, table["wrong"])):
            for state, row in enumerate(group, first):
                initial[state] = row["initial"]
                transitions[state, first : first + len(group)] = row["next"]
                if state != SILENT:
                    repeat = np.array([0.0, *row["repeat"]])
                    fresh = np.outer([row["outcomes"][name] for name in OUTCOMES], 1 - repeat)
                    emissions[:, :, 0, state] = fresh
                    emissions[:, :, 1, state] = fresh + repeat
        return cls(initial, transitions, emissions, tuple(table["tempering"]), table["bias"])

    def weight(self, age: int) -> float:
        """The tempering of a keyframe with `age` others before it.

        The models miss that a whole building is drawn and furnished in one way, so that a place
        which resembles another tends to go on doing so. Later keyframes therefore count for less.
        """
        first, later = self.tempering
        return later + (first - later) * math.exp(-age / SETTLING)


@cache
def fitted() -> Model:
    """The model that ships with the library."""
    text = Path(__file__).with_suffix(".json").read_text(encoding="utf-8")
    return Model.from_table(json.loads(text))
