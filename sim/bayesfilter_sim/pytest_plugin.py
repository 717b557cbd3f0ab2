"""Makes each scenario file a pytest test. The simulator is imported only when one runs."""

from collections.abc import Iterator
from pathlib import Path

import pytest

_FOLDERS = pytest.StashKey[dict[Path, list[Path]]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    text = "how many seeds to run each bayesfilter scenario on (default: 1)"
    parser.getgroup("bayesfilter").addoption("--scenario-seeds", metavar="N", help=text)
    parser.addini("scenario_seeds", text, default="1")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "scenario: a bayesfilter scenario file")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix.lower() != ".toml" or file_path.name == "pyproject.toml":
        return None
    from bayesfilter_sim.running.finding import scenarios_in

    folder, session = file_path.parent, parent.session
    known = parent.config.stash.setdefault(_FOLDERS, {})
    if folder not in known:
        known[folder] = scenarios_in(folder)
    if file_path in known[folder] or session.isinitpath(file_path):
        return ScenarioFile.from_parent(parent, path=file_path)
    return None


class ScenarioFile(pytest.File):
    """Loading waits for the test, so a broken file fails by itself and stops nothing else."""

    def collect(self) -> Iterator[pytest.Item]:
        item = ScenarioItem.from_parent(self, name=self.path.stem)
        item.add_marker("scenario")
        yield item


class ScenarioItem(pytest.Item):
    """Passes if ``bayesfilter test`` would."""

    def runtest(self) -> None:
        from bayesfilter_sim.running.checking import check_scenario

        try:
            summary = check_scenario(self.path, _seeds(self.config))
        except (ValueError, OSError) as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        if not summary.passed:
            pytest.fail(str(summary), pytrace=False)
        self.add_report_section("call", "scenario", str(summary))

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"scenario {self.name}"


def _seeds(config: pytest.Config) -> int:
    seeds = config.getoption("scenario_seeds") or config.getini("scenario_seeds")
    if not str(seeds).isdecimal():
        raise ValueError(f"scenario seeds must be a whole number, but is {seeds!r}")
    return int(seeds)
