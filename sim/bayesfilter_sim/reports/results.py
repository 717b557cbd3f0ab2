"""Results as strict JSON, written a run at a time."""

import json
import math
from collections.abc import Iterator
from typing import Any

from bayesfilter_sim.metrics.diagnosis import Diagnosis
from bayesfilter_sim.results.ledger import Ledger
from bayesfilter_sim.results.records import Record
from bayesfilter_sim.results.summary import Summary

FORMAT = 1


def encoded(value: Any, indent: str = "\n") -> Iterator[str]:
    """JSON in pieces. An iterator becomes an array with each item on one line."""
    inner = indent + "  "
    if isinstance(value, Iterator):
        yield "["
        for index, item in enumerate(value):
            yield "," * bool(index) + inner + json.dumps(_finite(item), allow_nan=False)
        yield indent + "]"
    elif isinstance(value, dict) and value:
        for index, (key, item) in enumerate(value.items()):
            yield f"{',' if index else '{'}{inner}{json.dumps(key)}: "
            yield from encoded(item, inner)
        yield indent + "}"
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        for index, item in enumerate(value):
            yield ("," if index else "[") + inner
            yield from encoded(item, inner)
        yield indent + "]"
    else:
        yield json.dumps(_finite(value), allow_nan=False)


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def outcome(summary: Summary, ledger: Ledger) -> dict[str, Any]:
    """The JSON for one scenario of `test`, or for one combination of values in `sweep`."""
    case = summary.case
    return {
        "passed": summary.passed,
        "seeds": len(case.seeds),
        "failing_seeds": [failure.seed for failure in summary.failures],
        "filters": {name: _filter(summary, name) for name in summary.filters},
        "diagnoses": [
            {**_diagnosis(diagnosis), "seeds": seeds} for diagnosis, seeds in summary.findings
        ],
        "runs": map(_run, ledger.records(case.key, case.seeds)),
    }


def _filter(summary: Summary, name: str) -> dict[str, Any]:
    tally, expectations, median, worst = summary.filters[name]
    return {
        "type": summary.case.filters[name].type.rpartition(":")[2],
        "passed": summary.holds(name),
        "pass_rate": tally.rate,
        "required_pass_rate": tally.required,
        "failing_seeds": tally.failing,
        "missed": {verdict.key: missed for verdict, missed in expectations},
        "median": median._asdict(),
        "worst": worst._asdict(),
    }


def _run(record: Record) -> dict[str, Any]:
    return {
        "seed": record.seed,
        "passed": record.passed,
        "error": record.error,
        "traceback": record.traceback,
        "verdicts": [{**each._asdict(), "passed": each.passed} for each in record.verdicts],
        "scores": {name: scores._asdict() for name, scores in record.scores.items()},
        "diagnoses": [_diagnosis(diagnosis) for diagnosis in record.diagnoses],
    }


def _diagnosis(diagnosis: Diagnosis) -> dict[str, Any]:
    fit = {key: getattr(diagnosis.fit, key, None) for key in ("source", "key", "assumed", "fitted")}
    return {"filter": diagnosis.filter, "finding": diagnosis.finding, **fit, "text": str(diagnosis)}
