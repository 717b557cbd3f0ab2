"""The manual's scenario files and commands, in a folder that holds the files that they name."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from bayesfilter.robot import Laser, read_map
from bayesfilter.robot.logs.tum import tum_line
from bayesfilter_sim import Run, load_scenario
from logs.writers import Recording
from running.helpers import parked

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MAPS = ROOT / "scenarios" / "maps"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


def commands(page):
    """All but the installs, the summaries of options, and what needs the reader's own cluster."""
    lines = [shlex.split(line, comments=True) for line in "".join(blocks(page, "sh")).splitlines()]
    ours = [words for words in lines if words[0] in ("bayesfilter", "pytest")]
    return [words for words in ours if not re.search(r"\[|HOST", " ".join(words))]


def scenarios(page):
    """Each whole file. A block that starts with a sensor continues the one before."""
    files = []
    for block in blocks(page, "toml"):
        if not block.startswith("[tool."):
            files.append(files[-1] + block if block.startswith("[sensors.") else block)
    return files


def pages_with(examples):
    return pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.name)


@pytest.fixture(autouse=True)
def readers_files(in_scratch_folder, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    shutil.copytree(MAPS, "maps")
    shutil.copy(MAPS / "office.png", ".")
    for name in "office", "map", "lab", "warehouse":
        shutil.copy(MAPS / "office.yaml", f"{name}.yaml")
    laser = Laser(read_map("office.yaml"), -np.pi, np.pi / 90, beams=180)
    bag, truth = Recording(Path(), "bag"), []
    bag.static("base_link", "laser")
    for frame in Run(load_scenario("office").with_values({"duration": 20})):
        bag.odom(100 + frame.time, frame.odometry)
        bag.scan(100 + frame.time, laser.ranges(frame.truth), start=-np.pi, step=np.pi / 90)
        truth.append(tum_line(100 + frame.time, frame.truth))
    bag.save()
    for name in "tour", "other":
        shutil.copy("run.bag", f"{name}.bag")
    Path("truth.tum").write_text("".join(truth), encoding="utf-8")
    parked("scenarios/parked.toml")
    Path("tests").mkdir()
    Path("tests/test_own.py").write_text("def test_own(): ...\n", encoding="utf-8")


@pages_with(scenarios)
def test_the_scenarios_pass(page, run, monkeypatch):
    for text in scenarios(page):
        if page.name == "outside.md":  # its block is a part of the judge.toml that `export` writes
            assert run("export", "kidnap", "--out", "run").status == 0
            monkeypatch.chdir("run")
            assert run("localize", "bag", "--map", "map.yaml", "--out", "poses.tum").status == 0
            judge = Path("judge.toml").read_text(encoding="utf-8")
            text = judge[: judge.index("[filters")] + text
        Path("mine.toml").write_text(text, encoding="utf-8")
        ran = run("test", "mine.toml")
        assert ran.status == 0, ran.out + ran.err


@pages_with(commands)
def test_the_commands_succeed(page, run):
    if page.name == "tutorial.md":
        Path("mine.toml").write_text(scenarios(page)[0], encoding="utf-8")
    if page.name == "homework.md":
        Path("submissions").mkdir()
        Path("submissions/ada.py").write_text("", encoding="utf-8")
    settings = [block for block in blocks(page, "toml") if block.startswith("[tool.")]
    Path("pyproject.toml").write_text("".join(settings), encoding="utf-8")
    for program, *words in commands(page):
        if program == "pytest":
            subprocess.run([sys.executable, "-m", "pytest", *words], check=True)
        else:
            # Nobody is there to close the window.
            ran = run(*words, *(["--frames", "3"] if words[0] == "watch" else []))
            # The homework is blank, so its test fails.
            assert ran.status == int(words == ["test", "hw.toml"]), (words, ran.out + ran.err)
