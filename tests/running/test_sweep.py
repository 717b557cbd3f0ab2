"""`bayesfilter sweep`: its values, where it says filters break, and resuming."""

import csv
import os
import shlex
from pathlib import Path

import pytest
from PIL import Image

from bayesfilter_sim import load_scenario, run_scenario
from bayesfilter_sim.batch import fingerprint
from bayesfilter_sim.sweeps.axes import read_axes
from running.helpers import alive, noisy, parked, posix_only, room, start, strict_json, wait_until

BY = "filters.off.by"


@pytest.fixture
def no_picture(monkeypatch):
    monkeypatch.setattr("bayesfilter_sim.sweeps.picture.save_picture", lambda *_: None)


def table():
    with Path("sweep-a/sweep.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("0.2, 0.1,3", [0.1, 0.2, 3]),
        (".5,-.25,1.,", [-0.25, 0.5, 1.0]),
        ("0.1:0.5:5", [0.1, 0.2, 0.3, 0.4, 0.5]),
        ("0:1:4", [0, 0.333, 0.667, 1]),
        ("-0.3:0.3:3", [-0.3, 0, 0.3]),
        ("1000:10:3:LOG", [10, 100, 1000]),
        ("True,false", [True, False]),
        ("kalman, grid", ["kalman", "grid"]),
        ('"a,b",[1, 2],{std = 0.1}', ["a,b", [1, 2], {"std": 0.1}]),
    ],
)
def test_values_as_people_type_them(text, values):
    assert read_axes([f"faults[0].at ={text}"]) == [("faults.0.at", values)]


@pytest.mark.parametrize(
    ("varied", "message"),
    [
        ([BY], "must be KEY=VALUES"),
        ([f"{BY}=0.1:0.5"], "FIRST:LAST:COUNT"),
        ([f"{BY}=0.1:0.5:0.1"], "FIRST:LAST:COUNT"),
        ([f"{BY}=0,1,0,2"], "has 0 twice"),
        ([f"{BY}=0:1:5:log"], "above 0"),
        ([f"{BY}=0:1:999999999"], "10,000"),
        ([f"{BY}=0:1:200", "rate=1:10:200"], "40,000 combinations"),
        ([f"{BY}=1", f"{BY}=2"], "already set"),
        ([f"{BY}=1,nan"], "must be finite"),
        (["rate=5,2000"], "with rate = 2000: a.toml: rate: must be at most"),
        (["robot.sped=1,2"], "did you mean 'speed'"),
    ],
)
def test_bad_values_are_refused_before_any_run(run, diary, varied, message):
    path = parked("a.toml", diary=diary.folder)
    status, _, err = run("sweep", path, *(f"--vary={text}" for text in varied))
    assert status == 2 and message in err
    assert diary.pids == [] and not Path("sweep-a").exists()


def test_it_shows_where_the_filter_breaks_and_how_to_watch_that(run):
    status, out, _ = run("sweep", parked("a.toml"), "--vary", f"{BY}=-0.2:0.6:5", "--seeds", 2)
    assert status == 0 and "off holds from -0.2 to 0.2; breaks from 0.4 to 0.6" in out
    assert [row["holds"] for row in table()] == ["true"] * 3 + ["false"] * 2
    assert [float(row["median_rmse"]) for row in table()] == pytest.approx([0.2, 0, 0.2, 0.4, 0.6])
    (line,) = (line for line in out.splitlines() if "bayesfilter watch" in line)
    replayed = run_scenario(shlex.split(line, posix=os.name != "nt")[2])
    assert replayed.filters["off"].error == pytest.approx(0.4)
    with Image.open("sweep-a/sweep.png") as picture:
        assert (0, 114, 178) in {rgb for _, rgb in picture.convert("RGB").getcolors(1 << 24)}


def test_several_keys_make_every_combination(run):
    name = "$\\frac{$"
    by, limit = f"filters.{name}.by", f"filters.{name}.expect.rmse"
    varied = "--vary", f"{by}=0.1,0.2,0.3", "--vary", f"{limit}=0.15,0.25"
    assert run("sweep", parked("a.toml", name), *varied, "--seeds", 1).status == 0
    saved = strict_json("sweep-a/sweep.json")
    assert saved["format"] == 1 and len(saved["points"]) == 6
    for point in saved["points"]:
        assert point["passed"] == (point["values"][by] < point["values"][limit])


@pytest.mark.usefixtures("no_picture")
def test_only_new_values_and_seeds_are_run(run, diary):
    path = parked("a.toml", diary=diary.folder)

    def runs(values, *options):
        before = len(diary.pids)
        assert run("sweep", path, "--vary", f"{BY}={values}", *options).status == 0
        return len(diary.pids) - before

    assert runs("0.1,0.2", "--seeds", 2) == 4
    # With a plug-in, one saved run of each value is repeated as a check.
    assert runs("0.2,0.1", "--seeds", 2) == 2
    assert runs("0.1:0.3:3", "--seeds", 3) == 2 + 5
    assert runs("0.3", "--seeds", 1) == 1 and [row["seeds"] for row in table()] == ["1"]
    assert runs("0.3", "--seeds", 2, "--fresh") == 2


@pytest.mark.usefixtures("no_picture")
def test_a_run_that_raised_is_tried_again(run, diary):
    path = parked("a.toml", diary=diary.folder)
    for _ in range(2):
        out = run("sweep", path, "--vary", "filters.off.crash=false,true", "--seeds", 2).out
    # The second sweep checks one run that passed, and repeats both that raised.
    assert "holds at false; breaks at true" in out and len(diary.pids) == 4 + 1 + 2


@pytest.mark.usefixtures("no_picture")
@pytest.mark.parametrize(
    "changed", ["comment", "scenario", "base", "map", "plug-in", "code", "numpy"]
)
def test_results_of_what_has_changed_are_never_reused(run, diary, monkeypatch, changed):
    room("room.yaml")
    robot = {"start": [1.5, 1.5], "route": "still", "drive": "point"}
    parked("base.toml", top={"world": {"map": "room.yaml"}, "robot": robot}, diary=diary.folder)
    Path("a.toml").write_bytes(b'extends = "base.toml"\n')
    sweep = "sweep", "a.toml", "--vary", f"{BY}=0.1", "--seeds", 2
    assert run(*sweep).status == 0
    additions = {
        "comment": ("a.toml", b"# Nothing new.\n"),
        "scenario": ("a.toml", b"rate = 20\n"),
        "base": ("base.toml", b"max_error = 0.01\n"),
        "plug-in": ("stand_in.py", b"NEW = 1\n"),
    }
    if changed == "map":
        room("room.yaml", columns=41)
    elif changed == "code":
        monkeypatch.setattr(fingerprint, "code_fingerprint", lambda: "another")
    elif changed == "numpy":
        monkeypatch.setattr(fingerprint, "_library_versions", lambda: ["another"])
    else:
        file, text = additions[changed]
        Path(file).write_bytes(Path(file).read_bytes() + text)
    assert run(*sweep).status == 0
    assert len(diary.pids) == (3 if changed == "comment" else 4)


@pytest.mark.usefixtures("no_picture")
def test_results_are_not_reused_after_a_plug_ins_data_has_changed(run):
    path = parked("a.toml")
    source = Path("stand_in.py").read_text(encoding="utf-8")
    source = source.replace("+ self.by", "+ self.by + float(Path('offset').read_bytes())")
    Path("stand_in.py").write_text(source, encoding="utf-8")
    for offset in 0.0, 1.0:
        Path("offset").write_text(str(offset), encoding="utf-8")
        assert run("sweep", path, "--vary", f"{BY}=0.1", "--seeds", 3).status == 0
        (point,) = strict_json("sweep-a/sweep.json")["points"]
        errors = [each["scores"]["off"]["rmse"] for each in point["runs"]]
        assert errors == pytest.approx([0.1 + offset] * 3)


@pytest.mark.usefixtures("no_picture")
def test_with_no_plug_in_no_saved_run_is_repeated(run, monkeypatch):
    sweep = "sweep", noisy("a.toml"), "--vary", "robot.speed=0.5,1", "--seeds", 2
    assert run(*sweep).status == 0
    monkeypatch.delattr("bayesfilter_sim.batch.workers.perform")
    assert run(*sweep).status == 0


def test_an_installed_plug_in_counts_as_part_of_the_scenario(monkeypatch):
    path = parked("s/a.toml", type="installed_off:Off")
    module = Path("s/stand_in.py").rename("installed_off.py")
    monkeypatch.syspath_prepend(".")
    before = fingerprint.scenario_fingerprint(load_scenario(path))
    module.write_bytes(module.read_bytes() + b"NEW = 1\n")
    fingerprint._package_fingerprint.cache_clear()
    assert fingerprint.scenario_fingerprint(load_scenario(path)) != before


def test_a_damaged_ledger_is_named_and_left_alone(run):
    Path("out").mkdir()
    Path("out/runs.sqlite").write_bytes(b"not a database" * 100)
    status, _, err = run("sweep", parked("a.toml"), "--vary", f"{BY}=1", "--out", "out")
    assert status == 2 and "runs.sqlite: is damaged" in err
    assert Path("out/runs.sqlite").read_bytes() == b"not a database" * 100


@posix_only
@pytest.mark.usefixtures("no_picture")
def test_a_killed_sweep_keeps_what_it_finished_and_its_workers_end(run, diary):
    room("room.yaml")
    robot = {"start": [1.5, 1.5], "route": "still", "drive": "point"}
    path = parked("a.toml", top={"world": {"map": "room.yaml"}, "robot": robot}, diary=diary.folder)
    sweep = "sweep", path, "--vary", f"{BY}=0.1:0.5:5", "--seeds", 8
    diary.hold_from(25)
    with start(*sweep, "--jobs", 2) as process:
        wait_until(lambda: len(diary.pids) >= 25 or process.poll())
        process.kill()
        wait_until(lambda: not any(map(alive, diary.pids)), seconds=20)
    diary.release()
    before = len(diary.pids)
    resumed = run(*sweep)
    # Of the 25 that began, at most the four that were handed out at the time are lost.
    # One run of each of the five values is repeated as a check on the plug-in.
    assert 16 <= len(diary.pids) - before - 5 <= 40 - 25 + 4 and "already done" in resumed.err
    whole = run(*sweep, "--out", "whole")
    assert whole.status == resumed.status == 0
    assert strict_json("whole/sweep.json") == strict_json("sweep-a/sweep.json")


def test_a_misspelt_sensor_lists_the_scenarios_own(run):
    status, _, err = run("sweep", noisy("a.toml"), "--vary", "sensors.gsp.noise.std=1,2")
    assert status == 2 and "There is no sensors.gsp; the file has gps" in err


def test_by_default_one_miss_by_chance_is_no_break(run):
    status, out, _ = run("sweep", "overconfident", "--vary", "sensors.gps.noise.std=0.05")
    assert status == 0 and "19/20" in out and "BREAKS" not in out
