"""What is kept of one run: a few hundred bytes, however long it was."""

import math
import traceback
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bayesfilter_sim.metrics import measures
from bayesfilter_sim.metrics.diagnosis import Diagnosis
from bayesfilter_sim.metrics.result import Result
from bayesfilter_sim.metrics.verdicts import Verdict


class Scores(NamedTuple):
    """A filter's position errors in metres, and the share of steps at which it was wrong.

    They leave out the steps before its `after`, and are None where there is no finite number.
    """

    rmse: float | None = None
    max_error: float | None = None
    final_error: float | None = None
    wrong: float | None = None

    @classmethod
    def of(cls, result: Result, name: str) -> "Scores":
        subject = measures.Subject.of(result, name)
        wrong = subject.known(subject.filter.wrong | np.isnan(subject.filter.error))
        return cls(
            measures.rmse(subject, math.inf).value,
            measures.max_error(subject, math.inf).value,
            measures.final_error(subject, math.inf).value,
            float(wrong.mean()) if len(wrong) else None,
        )


class Record(NamedTuple):
    """One seed. If the run raised an exception, `error` says which, and the rest is empty."""

    seed: int
    verdicts: list[Verdict]
    scores: dict[str, Scores]
    diagnoses: list[Diagnosis]
    error: str | None = None

    @classmethod
    def of(cls, result: Result) -> "Record":
        scores = {name: Scores.of(result, name) for name in result.filters}
        return cls(result.seed, result.verdicts, scores, result.diagnoses)

    @classmethod
    def of_error(cls, seed: int, error: BaseException) -> "Record":
        place = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{Path(place.filename).name}, line {place.lineno}"
        return cls(seed, [], {}, [], f"{type(error).__name__}: {error} ({where})")

    @property
    def passed(self) -> bool:
        return self.error is None and all(verdict.passed for verdict in self.verdicts)
