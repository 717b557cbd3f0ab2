"""The files that ``bayesfilter test`` writes, all checked before the first run."""

import errno
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from bayesfilter.output import check_distinct, replacing
from bayesfilter_sim.reports import results
from bayesfilter_sim.reports.console import note
from bayesfilter_sim.reports.junit import junit_xml
from bayesfilter_sim.reports.text import file_stems
from bayesfilter_sim.results.cases import Case
from bayesfilter_sim.results.ledger import Ledger
from bayesfilter_sim.results.summary import Summary

PAGE = "index.html"


class Timing(NamedTuple):
    """Wall time in seconds: for the whole command, and summed over the runs of each scenario."""

    total: float
    scenarios: list[float]


class Outputs:
    """Where to save. `json` and `junit` are files; `report` and `csv` are folders to be made."""

    def __init__(
        self,
        cases: Sequence[Case],
        json: Path | None,
        junit: Path | None,
        report: Path | None,
        csv: Path | None,
    ) -> None:
        self.json = json
        self.junit = junit
        self.report = report and report / PAGE
        self.csv = csv
        self._stems = file_stems(case.name for case in cases)
        named = {"--json": json, "--junit": junit, "--report": self.report}
        files = {option: path for option, path in named.items() if path}
        check_distinct(files, (path for case in cases for path in case.scenario.inputs))
        for folder in filter(None, (report, csv)):
            make_folder(folder)
        for path in files.values():
            check_writable(path)
        for index, case in enumerate(cases if csv else ()):
            for seed in case.seeds:
                if (path := self._steps_file(index, seed)).exists() or seed == case.seeds[0]:
                    check_writable(path)

    def _steps_file(self, case: int, seed: int) -> Path:
        assert self.csv is not None
        return self.csv / f"{self._stems[case]}-seed{seed}.csv"

    def save_steps(self, case: int, seed: int, text: str) -> None:
        write(self._steps_file(case, seed), [text])

    def save(
        self,
        summaries: Sequence[Summary],
        ledger: Ledger,
        timing: Timing,
        figures: dict[int, tuple[int, dict[str, str]]],
    ) -> None:
        """Write JSON, JUnit and the report. If one of them fails, the others are still written."""
        with ExitStack() as each:
            if self.report:
                from bayesfilter_sim.reports.page import render_page

                each.callback(write, self.report, render_page(summaries, figures))
            if self.junit:
                each.callback(write, self.junit, [junit_xml(summaries, timing.scenarios)])
            if self.json:
                each.callback(write_json, self.json, _document(summaries, ledger, timing))
        if saved := [str(path) for path in (self.json, self.junit, self.csv, self.report) if path]:
            note(f"Saved {', '.join(saved)}")


def _document(summaries: Sequence[Summary], ledger: Ledger, timing: Timing) -> dict[str, Any]:
    names = [summary.case.name for summary in summaries]
    return {
        "passed": all(summary.passed for summary in summaries),
        "scenarios": [
            {
                "name": summary.case.name,
                "source": summary.source,
                "description": summary.case.scenario.description,
                **results.outcome(summary, ledger),
            }
            for summary in summaries
        ],
        "timing": {
            "total_s": timing.total,
            "scenarios_s": dict(zip(names, timing.scenarios, strict=True)),
        },
    }


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except FileExistsError:
        raise NotADirectoryError(errno.ENOTDIR, "is a file; name a folder", str(folder)) from None


def check_writable(path: Path) -> None:
    """Raise now any error that writing to `path` would raise later, and leave no file behind."""
    with suppress(InterruptedError), replacing(path):
        raise InterruptedError


def write(path: Path, pieces: Iterable[str]) -> None:
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        file.writelines(pieces)


def write_json(path: Path, document: dict[str, Any]) -> None:
    """Save `document` with the version of its format."""
    write(path, chain(results.encoded({"format": results.FORMAT, **document}), "\n"))
