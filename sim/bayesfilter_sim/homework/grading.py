"""Running one scenario with each of many solutions, each in a process of its own."""

import multiprocessing
import os
import sys
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from bayesfilter import BadFile
from bayesfilter_sim.config.plugins import PluginError, in_words
from bayesfilter_sim.engine.trace import run_scenario
from bayesfilter_sim.results.cases import Case
from bayesfilter_sim.scenario.loading import Scenario


class Grade(NamedTuple):
    """Whether each expectation passed on every seed, and why those that failed did."""

    passed: dict[str, bool]
    remark: str


class Grader:
    """Grades solutions apart, so that one that hangs, exits or alters numpy affects no other."""

    def __init__(self, scenario: Scenario, seeds: int, timeout: float) -> None:
        filters = scenario.settings.filters
        names = [name for name, spec in filters.items() if spec.has_solution()]
        if len(names) != 1 or not filters[names[0]].expect.stated:
            raise BadFile(
                f"{scenario.path}: needs exactly one filter with a solution and expectations;"
                " `bayesfilter new --exercise` writes such a file"
            )
        self._scenario = scenario
        self._name = names[0]
        self._seeds = Case.of(scenario.name, scenario, seeds, "").seeds
        self._timeout = timeout
        self.keys = list(filters[self._name].expect.stated)
        run_scenario(scenario)  # Compiles now, so that no solution's time is spent on that.

    def grade(self, solution: Path) -> Grade:
        # A new interpreter takes a second to load the simulator, but only Linux forks safely.
        context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        receiver, sender = context.Pipe(duplex=False)
        process = context.Process(target=self._send_grade, args=(solution.resolve(), sender))
        process.start()
        sender.close()
        try:
            if not receiver.poll(self._timeout):
                return self._failed(f"did not finish in {self._timeout:g} s")
            grade: Grade = receiver.recv()
            return grade
        except EOFError:
            return self._failed("ended its process")
        finally:
            process.kill()
            process.join()
            receiver.close()

    def _send_grade(self, solution: Path, sender: Connection) -> None:
        os.environ["MPLBACKEND"] = "Agg"  # A solution that shows a plot must not wait for a click.
        silence = os.open(os.devnull, os.O_WRONLY)
        for output in (1, 2):
            os.dup2(silence, output)
        try:
            sender.send(self._run(solution))
        except BadFile as error:
            sender.send(self._failed(f"cannot be read: {str(error).partition('.solution: ')[2]}"))
        except PluginError as error:
            sender.send(self._failed(f"does not load: {in_words(error.__cause__ or error)}"))
        except Exception as error:
            sender.send(self._failed(in_words(error)))

    def _run(self, solution: Path) -> Grade:
        scenario = self._scenario.with_values({f"filters.{self._name}.solution": str(solution)})
        missed: dict[str, str] = {}
        for seed in self._seeds:
            for verdict in run_scenario(scenario, seed).verdicts:
                if verdict.filter == self._name and not verdict.passed:
                    where = f"seed {seed}, " if len(self._seeds) > 1 else ""
                    label = "" if verdict.key.endswith("_matches") else f"{verdict.key} "
                    missed.setdefault(verdict.key, f"{where}{label}{verdict.measured}")
        return Grade({key: key not in missed for key in self.keys}, "; ".join(missed.values()))

    def _failed(self, remark: str) -> Grade:
        return Grade(dict.fromkeys(self.keys, False), remark)


def submissions_in(folder: Path) -> Iterator[Path]:
    """The Python files in and below a folder, except hidden ones and virtual environments."""
    for name, folders, files in os.walk(folder):
        folders[:] = [] if "pyvenv.cfg" in files else sorted(f for f in folders if f[0] != ".")
        for file in sorted(files):
            if file.lower().endswith(".py") and not file.startswith("."):
                yield Path(name, file)
