"""`list`, `new` and `schema`, and the pages that are made from the models."""

import json
from pathlib import Path

import jsonschema
import pytest
import tomli
from typer.testing import CliRunner

from bayesfilter_sim import bundled_scenarios, run_scenario
from bayesfilter_sim.cli.commands import application

DOCS = Path(__file__).resolve().parents[2] / "docs"


def output(*words):
    return CliRunner().invoke(application(), list(map(str, words)), catch_exceptions=False).stdout


def test_list_shows_every_scenario():
    first_words = {line.split()[0] for line in output("list").splitlines() if line.strip()}
    assert first_words >= set(bundled_scenarios())


def test_new_writes_a_file_that_passes_and_never_overwrites_one(tmp_path):
    output("new", tmp_path / "mine")
    path = tmp_path / "mine.toml"
    assert [verdict.passed for verdict in run_scenario(path).verdicts] == [True] * 3
    path.write_text("precious", encoding="utf-8")
    with pytest.raises(ValueError, match="already exists"):
        output("new", path)
    assert path.read_text(encoding="utf-8") == "precious"


@pytest.mark.parametrize(
    ("page", "options"), [("scenario.schema.json", []), ("scenario-reference.md", ["--markdown"])]
)
def test_the_generated_pages_are_current(page, options):
    hint = f"run: bayesfilter schema {' '.join(options)} --out docs/{page}"
    assert (DOCS / page).read_text(encoding="utf-8") == output("schema", *options), hint


def test_the_schema_accepts_the_bundled_files_and_catches_mistakes():
    schema = json.loads(output("schema"))
    jsonschema.Draft7Validator.check_schema(schema)
    validator = jsonschema.Draft7Validator(schema)
    for path in bundled_scenarios().values():
        validator.validate(tomli.loads(path.read_text(encoding="utf-8")))
    assert validator.is_valid({"filters": {"f": {"type": "mine:Filter", "anything": 1}}})
    for wrong in [
        {"duraton": 1},
        {"seed": -1},
        {"sensors": {"s": {"type": "lazer"}}},
        {"sensors": {"s": {"type": "compass", "beams": 3}}},
        {"sensors": {"s": {"type": "laser", "beams": 0}}},
        {"sensors": {"s": {"type": "laser", "noise": {"std": -1}}}},
        {"faults": [{"type": "kidnap", "at": "soon"}]},
        {"filters": {"f": {"type": "grid", "expect": {"rms": 1}}}},
    ]:
        assert not validator.is_valid(wrong), wrong
