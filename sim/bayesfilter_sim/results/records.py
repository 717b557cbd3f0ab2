"""What is kept of one run: a few hundred bytes, however long it was."""

import math
from typing import NamedTuple

from bayesfilter_sim.config import plugins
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
        wrong = subject.known(subject.filter.wrong)
        return cls(
            measures.rmse(subject, math.inf).value,
            measures.max_error(subject, math.inf).value,
            measures.final_error(subject, math.inf).value,
            float(wrong.mean()) if len(wrong) else None,
        )


class Record(NamedTuple):
    """One seed. If the run raised an exception, it has only `error` and `traceback`."""

    seed: int
    verdicts: list[Verdict]
    scores: dict[str, Scores]
    diagnoses: list[Diagnosis]
    error: str | None = None
    traceback: str | None = None

    @classmethod
    def of(cls, result: Result) -> "Record":
        scores = {name: Scores.of(result, name) for name in result.filters}
        return cls(result.seed, result.verdicts, scores, result.diagnoses)

    @classmethod
    def of_error(cls, seed: int, error: BaseException) -> "Record":
        return cls(seed, [], {}, [], plugins.in_words(error), plugins.traceback_text(error))

    @property
    def passed(self) -> bool:
        return self.error is None and all(verdict.passed for verdict in self.verdicts)
