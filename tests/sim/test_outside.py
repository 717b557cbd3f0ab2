"""Exporting a scenario, and judging the poses that an outside program made from it."""

import math
from pathlib import Path

import numpy as np
import pytest
from rosbags.highlevel import AnyReader
from typer.testing import CliRunner

from bayesfilter import BadFile
from bayesfilter.robot import read_log, read_map, read_tum
from bayesfilter.robot.logs.tum import tum_line
from bayesfilter.robot.poses import relative
from bayesfilter_sim import Run, load_scenario, run_scenario
from bayesfilter_sim.cli.commands import application

EXPECT = {"converge_within": 3.0, "after": 3.0, "rmse": 0.1, "nees": True}
EXACT = {"noise": {"travel": 0.0, "turn": 0.0}}


def command(*words):
    return CliRunner().invoke(application(), list(map(str, words)), catch_exceptions=False)


@pytest.fixture
def export(scenario, room, tmp_path, monkeypatch):
    """Exports a drive round a room to ./out, and returns its scenario."""
    monkeypatch.chdir(tmp_path)

    def exported(*options, **tables):
        robot = {"start": [2.0, 2.0, 0.5], "route": [[9.5, 2.0], [9.5, 5.0]], "speed": 1.0}
        filters = {"grid": {"type": "grid", "expect": EXPECT}}
        usual = {"duration": 8.0, "world": room, "robot": robot, "filters": filters}
        loaded = scenario(**usual | tables)
        command("export", loaded.path, "--out", "out", *options)
        return loaded

    return exported


def judged(stamps, poses):
    lines = map(tum_line, stamps, poses)
    Path("out/poses.tum").write_text("".join(lines), encoding="utf-8")
    return run_scenario("out/judge.toml")


def test_the_export_holds_the_run_of_its_seed(export):
    laser = {"type": "laser", "fov": 4.0, "mount": [0.1, 0.05, 0.3], "noise": {"latency": 0.2}}
    loaded = export("--seed", 5, sensors={"front lidar": laser})
    run = Run(loaded.with_values({"filters.grid": {"type": "extended", "sensors": []}}), seed=5)
    start = run.frame.odometry
    frames = list(run)
    scans = list(read_log("out/bag"))
    readings = [reading for frame in frames for reading in frame.readings]
    assert len(scans) == len(readings) == 78
    for scan, reading, frame in zip(scans, readings, frames, strict=False):
        assert scan.stamp == pytest.approx(frame.time)
        assert np.allclose(scan.ranges, reading.values)
        assert np.allclose(scan.odometry, relative(start, frame.odometry))
    assert np.allclose(scans[0].geometry.mount, laser["mount"])
    assert np.allclose(scans[0].geometry[:2], (-2, 4 / 179))
    assert np.allclose(read_tum("out/truth.tum").poses, [f.truth for f in frames], atol=1e-6)
    assert read_map("out/map.yaml").matches(loaded.world.floor)
    assert judged(*read_tum("out/truth.tum")).filters["outside"].error.max() < 1e-5


@pytest.mark.parametrize(
    ("source", "topics"), [("wheels", {"/odom", "/tf"}), ("gyro", {"/imu"}), ("none", set())]
)
def test_the_bag_has_the_odometry_that_the_robot_has(export, source, topics):
    export(odometry=EXACT | {"source": source})
    with AnyReader([Path("out/bag")]) as bag:
        assert set(bag.topics) == {"/scan", "/tf_static", *topics}
    if topics:
        headings = [scan.odometry[2] for scan in read_log("out/bag", warn=lambda _: None)]
        errors = np.array(headings) - read_tum("out/truth.tum").poses[:, 2]
        assert np.ptp(headings) > 0.3 and np.median(abs(errors - np.median(errors))) < 1e-3


def test_localize_passes_as_the_outside_program(export):
    export()
    command("localize", "out/bag", "--map", "out/map.yaml", "--out", "out/poses.tum")
    result = command("test", "out/judge.toml", "--report", "report", "--csv", "steps")
    assert result.exit_code == 0 and "ok rmse" in result.stdout and "confident" not in result.stdout


def test_errors_are_those_of_the_file(export):
    export()
    stamps, poses = read_tum("out/truth.tum")
    result = judged(stamps[::-1] + 0.004, poses[::-1] + np.array([0.3, 0, 0]))
    assert np.allclose(result.filters["outside"].error, 0.3, atol=1e-5) and not result.passed
    assert np.isnan(result.filters["outside"].nees).all() and not result.diagnoses


def test_odometry_carries_a_pose_from_between_two_steps(export):
    export(odometry=EXACT, robot={"start": [2.0, 2.0, 0.0], "route": [[10.5, 2.0]], "speed": 1.0})
    stamps, poses = read_tum("out/truth.tum")
    between = np.arange(0.13, 8, 0.7)
    sparse = np.transpose([np.interp(between, stamps, column) for column in poses.T])
    outside = judged(between, sparse).filters["outside"]
    assert outside.status[0] == "lost" and outside.error[1:].max() < 0.002


def test_a_file_that_stops_early_is_lost_and_fails(export):
    export(odometry=EXACT)
    stamps, poses = read_tum("out/truth.tum")
    result = judged(stamps[:40], poses[:40])
    assert result.filters["outside"].status[[39, 45, -1]].tolist() == [*["localized"] * 2, "lost"]
    assert not result.passed


def test_poses_that_cannot_be_judged_are_refused(export):
    export()
    stamps, poses = read_tum("out/truth.tum")
    with pytest.raises(BadFile, match=r"stamps run from 1700000000\.100 .* run's from 0\.100"):
        judged(stamps + 1.7e9, poses)
    assert judged(stamps, poses).passed
    with pytest.raises(BadFile, match="cannot be judged on seed 1"):
        run_scenario("out/judge.toml", seed=1)
    with pytest.raises(BadFile, match="holds only poses"):
        load_scenario("out/judge.toml").with_values({"filters.outside.expect.nees": True})


def test_a_scenario_that_replays_a_bag_judges_by_its_stamps(export, scenario):
    export()
    stamps, poses = read_tum("out/truth.tum")
    judged(stamps, poses + np.array([0, 0.2, 0]))
    world = {"map": "out/map.yaml", "log": "out/bag", "reference": "out/truth.tum"}
    filters = {"outside": {"type": "trajectory", "poses": "out/poses.tum"}}
    result = run_scenario(scenario(world=world, filters=filters))
    assert np.allclose(result.filters["outside"].error, 0.2, atol=1e-5)


def test_the_map_is_the_one_that_filters_are_given(export, room):
    loaded = export(world=room | {"assumed_floor": room["floor"].replace("##.#", "...#")})
    assert read_map("out/map.yaml").matches(loaded.world.assumed_floor)
    assert not loaded.world.assumed_floor.matches(loaded.world.floor)


def test_export_replaces_nothing_and_needs_a_laser(export):
    export(sensors={"a": {"type": "laser"}, "b": {"type": "sonar", "mount": [0, 0, math.pi]}})
    assert len(list(read_log("out/bag", scan_topics=["/scan", "/scan_2"]))) == 160
    with pytest.raises(ValueError, match="bag already exists"):
        export()
    with pytest.raises(BadFile, match="has no laser"):
        command("export", "corridor", "--out", "other")
    assert not Path("other").exists()
