"""Makes the scenario files that a project opts into pytest tests.

pytest loads this in every project, so it reads no file until asked. The simulator is imported only
when a scenario runs.
"""

from collections.abc import Iterator
from pathlib import Path

import pytest

_FOLDERS = pytest.StashKey[dict[Path, list[Path]]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    text = "how many seeds to run each bayesfilter scenario on (default: 1)"
    parser.getgroup("bayesfilter").addoption("--scenario-seeds", metavar="N", help=text)
    parser.addini("scenario_seeds", text, default="")
    parser.addini("scenario_paths", "folders and files of bayesfilter scenarios", type="paths")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "scenario: a bayesfilter scenario file")
    for path in _scenario_paths(config):
        if not path.exists():
            raise pytest.UsageError(f"scenario_paths: {path} does not exist")
        # pytest looks only in `testpaths`, and would pass over the scenarios without a word.
        if config.args_source is pytest.Config.ArgsSource.TESTPATHS:
            searched = [(config.rootpath / each).resolve() for each in config.args]
            if not any(map(path.is_relative_to, searched)):
                config.args.append(str(path))


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix.lower() != ".toml" or file_path.name == "pyproject.toml":
        return None
    if _is_scenario(file_path, parent.session):
        return ScenarioFile.from_parent(parent, path=file_path)
    return None


def _is_scenario(file: Path, session: pytest.Session) -> bool:
    config = session.config
    paths = _scenario_paths(config)
    place = file.parent.resolve() / file.name
    opted_in = any(map(place.is_relative_to, paths)) if paths else bool(_seeds_given(config))
    named = config.args_source is pytest.Config.ArgsSource.ARGS and session.isinitpath(file)
    if place in paths or (opted_in and named):
        return True
    if not (opted_in or named):
        return False
    from bayesfilter_sim.scenario.finding import scenarios_in

    known = config.stash.setdefault(_FOLDERS, {})
    if file.parent not in known:
        known[file.parent] = scenarios_in(file.parent, expected=place.parent in paths)
    return file in known[file.parent]


def _scenario_paths(config: pytest.Config) -> list[Path]:
    return [path.resolve() for path in config.getini("scenario_paths")]


def _seeds_given(config: pytest.Config) -> str:
    return str(config.getoption("scenario_seeds") or config.getini("scenario_seeds"))


class ScenarioFile(pytest.File):
    """Loading waits for the test, so a broken file fails by itself and stops nothing else."""

    def collect(self) -> Iterator[pytest.Item]:
        item = ScenarioItem.from_parent(self, name=self.path.stem)
        item.add_marker("scenario")
        yield item


class ScenarioItem(pytest.Item):
    """Passes if ``bayesfilter test`` would."""

    def runtest(self) -> None:
        from bayesfilter_sim.batch.checking import check_scenario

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
    seeds = _seeds_given(config) or "1"
    if not seeds.isdecimal():
        raise ValueError(f"scenario seeds must be a whole number, but is {seeds!r}")
    return int(seeds)
