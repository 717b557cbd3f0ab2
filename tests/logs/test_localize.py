import copy
import csv
import gzip
import json
import math
import shutil
import sys
import warnings
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from bayesfilter.robot import (
    Localizer,
    OccupancyMap,
    Region,
    Status,
    read_log,
    read_map,
    write_map,
)
from bayesfilter_sim import cli, run_scenario
from bayesfilter_sim.engine.log_run import run_of_log
from bayesfilter_sim.localizing.statistics import ReplayStatistics
from bayesfilter_sim.replay import Step, is_stamped, lasers_on, replay
from logs.writers import CONTAINERS, Recording, flaser

# Boxes of (left, bottom, right, top) in metres: four walls and some furniture.
BOXES = np.array(
    [
        (0, 0, 10, 0.1),
        (0, 6.9, 10, 7),
        (0, 0, 0.1, 7),
        (9.9, 0, 10, 7),
        (3, 4.5, 3.1, 7),
        (6, 0, 6.1, 1.5),
        (7.5, 5, 10, 5.1),
        (8.5, 2, 8.6, 3),
    ]
)
COV_COLUMNS = ["xx xy xh", "xy yy yh", "xh yh hh"]
STEPS = np.arange(60)
TRUTH = np.column_stack([1.5 + STEPS / 10, 2.5 + STEPS / 50, STEPS / 100])
STAMPS = 1_700_000_000.123456 + STEPS / 10
# The same motion in a frame of its own.
ODOMETRY = np.column_stack([-TRUTH[:, 1], TRUTH[:, 0] - 7, TRUTH[:, 2] + math.pi / 2])


def ranges_from(pose, angles, ahead=0.0):
    x, y, heading = pose
    start = np.array([x + ahead * math.cos(heading), y + ahead * math.sin(heading)])
    rays = np.column_stack([np.cos(heading + angles), np.sin(heading + angles)]) + 1e-12
    crossings = (BOXES.reshape(-1, 1, 2, 2) - start) / rays[:, None]
    near, far = crossings.min(axis=2).max(axis=2), crossings.max(axis=2).min(axis=2)
    return np.where((near > 0) & (near <= far), near, np.inf).min(axis=0)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """The command, in a folder with map.yaml, run.clf and truth.tum."""
    monkeypatch.chdir(tmp_path)
    cells = np.zeros((140, 200))
    for left, bottom, right, top in np.rint(BOXES * 20).astype(int):
        cells[bottom:top, left:right] = 100
    write_map("map.yaml", OccupancyMap(cells, 0.05))
    angles = np.radians(np.arange(-90, 90))
    lines = [
        flaser(stamp, ranges_from(pose, angles, 0.2), odometry, (0.2, 0, 0))
        for stamp, pose, odometry in zip(STAMPS, TRUTH, ODOMETRY, strict=True)
    ]
    (tmp_path / "run.clf").write_text("".join(lines), encoding="utf-8")
    turn = [np.sin(TRUTH[:, 2] / 2), np.cos(TRUTH[:, 2] / 2)]
    rows = np.column_stack([STAMPS, TRUTH[:, :2], np.zeros((60, 3)), *turn])
    np.savetxt("truth.tum", rows[30::2], "%.6f")

    def run(*more, log="run.clf", map="map.yaml", out="poses.tum"):
        words = ["bayesfilter", "localize", log, "--out", out, *more]
        words += ["--map", map] if map else []
        monkeypatch.setattr(sys, "argv", [str(word) for word in words])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        said = capsys.readouterr()
        return SimpleNamespace(code=stop.value.code, out=said.out, err=said.err)

    return run


def poses_in(name="poses.tum"):
    rows = np.loadtxt(name)
    return np.column_stack([rows[:, 1:3], 2 * np.arctan2(rows[:, 6], rows[:, 7])])


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_every_output(run, tmp_path):
    done = run("--csv", "a.csv", "--json", "a.json", "--plot", "a.png", "--reference", "truth.tum")
    assert (done.code, done.err) == (0, "")
    lines = [line.split(" ") for line in (tmp_path / "poses.tum").read_text("utf-8").splitlines()]
    assert [words[0] for words in lines] == [f"{stamp:.6f}" for stamp in STAMPS]
    assert {len(words) for words in lines} == {8}
    assert poses_in()[30:] == pytest.approx(TRUTH[30:], abs=0.08)

    rows = list(csv.DictReader((tmp_path / "a.csv").read_text("utf-8").splitlines()))
    listed = [[float(row[key]) for key in ("x", "y", "heading")] for row in rows]
    assert np.array(listed) == pytest.approx(poses_in(), abs=1e-6)
    cov = [[float(rows[-1][f"cov_{key}"]) for key in line.split()] for line in COV_COLUMNS]
    assert 0 < np.linalg.eigvalsh(cov).min() < np.linalg.eigvalsh(cov).max() < 0.05
    assert rows[-1]["status"] == "localized"

    summary = json.loads((tmp_path / "a.json").read_bytes())
    rmse = np.sqrt(((poses_in() - TRUTH)[30::2, :2] ** 2).sum(axis=1).mean())
    assert summary["errors"]["rmse_m"] == pytest.approx(rmse, abs=1e-6)
    assert (summary["scans"], summary["errors"]["poses"]) == (60, 15)
    assert summary["filter_cpu_s"] >= 0 and 0 < summary["updates"] <= 60
    assert summary["status"]["localized"] == sum(row["status"] == "localized" for row in rows)
    assert f"RMSE {rmse:.4f} m" in done.out

    with Image.open("a.png") as picture:
        blue = abs(np.asarray(picture)[..., :3] - np.array([0, 0x72, 0xB2])).max(axis=2) < 30
    assert blue.any(axis=0).sum() > 200


def test_evo_reads_the_poses_and_agrees_on_the_errors(run, tmp_path):
    files = pytest.importorskip("evo.tools.file_interface")
    from evo.core import metrics, sync

    assert run("--json", "a.json", "--reference", "truth.tum").code == 0
    errors = json.loads((tmp_path / "a.json").read_bytes())["errors"]
    pair = sync.associate_trajectories(
        *map(files.read_tum_trajectory_file, ["truth.tum", "poses.tum"])
    )
    assert pair[1].check()[0]
    for unit, relation in [("m", "translation_part"), ("deg", "rotation_angle_deg")]:
        ape = metrics.APE(metrics.PoseRelation[relation])
        ape.process_data(pair)
        for name in ("rmse", "median", "max"):
            theirs = ape.get_all_statistics()[name]
            assert errors[f"{name}_{unit}"] == pytest.approx(theirs, abs=1e-5)


@pytest.mark.parametrize("kind", ["grid", "particles"])
def test_from_an_initial_pose_to_csv(run, kind):
    assert run("--filter", kind, "--initial", 1.5, 2.5, -0.01, out="poses.CSV").code == 0
    poses = np.loadtxt("poses.CSV", delimiter=",", skiprows=1, usecols=(1, 2, 3))
    assert poses == pytest.approx(TRUTH, abs=0.12)


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_bag_with_a_blind_laser_and_one_that_is_backwards_and_upside_down(
    run, tmp_path, container
):
    bag = Recording(tmp_path, container)
    bag.static("base_link", "front", (0.2, 0, 0))
    bag.static("base_link", "rear", (-0.2, 0, math.pi), roll=math.pi)
    angles = math.pi - (-2 + np.arange(200) / 50)
    for stamp, pose, odometry in zip(STAMPS, TRUTH, ODOMETRY, strict=True):
        bag.tf(stamp, "odom", "base_link", odometry)
        bag.scan(stamp, [math.nan] * 3, "/front", "front")
        bag.scan(stamp, ranges_from(pose, angles, -0.2), "/rear", "rear", -2, 1 / 50)
    bag.scan(STAMPS[-1], [], "/rear", "rear", 0, 0)
    path = bag.save()
    assert run("--scan-topic", "/front", "--scan-topic", "/rear", log=path).code == 0
    assert poses_in()[60:-1] == pytest.approx(TRUTH[30:].repeat(2, axis=0), abs=0.08)
    before = contents(tmp_path)
    done = run(log=path, out=path / "metadata.yaml" if path.is_dir() else path)
    assert done.code == 2 and "one of the inputs" in done.err and contents(tmp_path) == before


def as_bag(folder, wheels):
    return recording(folder, range(60) if wheels else ()).save()


def recording(folder, steps_with_wheels=range(60)):
    bag = Recording(folder, "bag")
    bag.static("base_link", "laser", (0.2, 0, 0))
    angles = -2 + np.arange(200) / 50
    for step, stamp, pose, odometry in zip(STEPS, STAMPS, TRUTH, ODOMETRY, strict=True):
        if step in steps_with_wheels:
            bag.tf(stamp, "odom", "base_link", odometry)
        bag.scan(stamp, ranges_from(pose, angles, 0.2), start=-2, step=1 / 50)
    return bag


def test_a_zipped_bag_in_parts_with_its_own_map(run, tmp_path, monkeypatch):
    bag = recording(tmp_path)
    bag.map(read_map("map.yaml").occupancy)
    assert run(log=bag.save()).code == 0
    expected = poses_in()
    assert expected[30:] == pytest.approx(TRUTH[30:], abs=0.08)
    (tmp_path / "parts").mkdir()
    first = bag.save(tmp_path / "parts/run_0.bag", slice(61))
    second = bag.save(tmp_path / "parts/run_1.bag", slice(61, None))
    shown = []

    def watch_log(log, map, *, log_options, localizer, reference):
        shown.append(run_of_log(log, map, reference, log_options, localizer).source.steps)

    monkeypatch.setattr("bayesfilter_sim.viewer.require_display", lambda: None)
    monkeypatch.setattr("bayesfilter_sim.viewer.watch_log", watch_log)
    for log, *more in [(shutil.make_archive("all", "zip", "parts"),), (second, first)]:
        done = run(*more, "--watch", log=log, map=None)
        assert (done.code, done.err) == (0, "")
        assert np.array_equal(poses_in(), expected)
    assert shown == [60, 60]
    assert "one of the inputs" in run(second, log=first, out=second).err
    for log in (first, "run.clf"):
        done = run(log=log, map=None)
        assert done.code == 2 and "give a map's YAML file to --map" in done.err


def test_a_scenario_takes_two_lasers_and_the_bags_own_map(run, tmp_path):
    bag = recording(tmp_path, ())
    bag.map(read_map("map.yaml").occupancy)
    bag.static("base_link", "rear", (-0.2, 0, math.pi))
    del bag.messages[1:61]
    angles = -1 + np.arange(100) / 50
    for stamp, pose, odometry in zip(STAMPS, TRUTH, ODOMETRY, strict=True):
        bag.tf(stamp, "odom", "base_link", odometry)
        bag.scan(stamp, ranges_from(pose, angles, 0.2), "/front", "laser", -1, 1 / 50)
        bag.scan(stamp, ranges_from(pose, angles + math.pi, -0.2), "/rear", "rear", -1, 1 / 50)
    bag.save()
    scenario = tmp_path / "log.toml"
    scenario.write_text('world = { log = "run.bag" }', "utf-8")
    with pytest.raises(ValueError, match=r"choose with world\.scan_topic, .*/front, /rear"):
        run_scenario(scenario)
    scenario.write_text('world = { log = "run.bag", scan_topic = ["/front", "/rear"] }', "utf-8")
    (trace,) = run_scenario(scenario).filters.values()
    assert trace.estimate[-60:] == pytest.approx(TRUTH[30:].repeat(2, axis=0), abs=0.08)


def test_scans_in_a_gap_of_the_odometry_are_given_with_none(run, tmp_path, updates):
    done = run(log=recording(tmp_path, [*range(15, 30), *range(45, 60)]).save())
    assert done.code == 0 and "fall in a gap of the odometry odom:base_link" in done.err
    poses = [pose for pose, _ in updates]
    assert poses[:5] + poses[30:45] == [None] * 20
    for first, last in (15, 29), (45, 59):
        driven = math.dist(TRUTH[first, :2], TRUTH[last, :2])
        assert math.dist(poses[first][:2], poses[last][:2]) == pytest.approx(driven)


def test_the_robot_is_followed_through_a_gap_of_the_odometry(run, tmp_path):
    log = recording(tmp_path, [*range(25), *range(50, 60)]).save()
    assert run("--initial", *TRUTH[0], log=log).code == 0
    assert poses_in() == pytest.approx(TRUTH, abs=0.15)


def test_a_3d_lidar_is_localized(run, tmp_path):
    bag = Recording(tmp_path, "mcap")
    bag.static("base_link", "laser", (0.2, 0, 0), z=0.4)
    angles = np.radians(np.arange(0.1, 360, 0.7))
    slopes = np.tan(np.radians(np.arange(-15, 16, 2)))[:, None]
    for stamp, pose, odometry in zip(STAMPS, TRUTH, ODOMETRY, strict=True):
        floor_or_ceiling = np.where(slopes < 0, -0.4, 1.6) / slopes
        reach = np.minimum(ranges_from(pose, angles, 0.2), floor_or_ceiling)
        points = np.stack([reach * np.cos(angles), reach * np.sin(angles), reach * slopes], -1)
        bag.tf(stamp, "odom", "base_link", odometry)
        bag.cloud(stamp, points.reshape(-1, 3))
    done = run(log=bag.save())
    assert (done.code, done.err) == (0, "")
    assert poses_in()[30:] == pytest.approx(TRUTH[30:], abs=0.08)


@pytest.fixture
def updates(monkeypatch):
    """The odometry and the stamp of each update with a whole scan."""
    calls, update = [], Localizer.update

    def spy(self, odometry, *readings, stamp=None):
        if any(len(getattr(reading, "ranges", ())) in (180, 200) for reading in readings):
            calls.append((odometry, stamp))
        return update(self, odometry, *readings, stamp=stamp)

    monkeypatch.setattr(Localizer, "update", spy)
    monkeypatch.setattr(Localizer, "warm_up", lambda self: None)
    return calls


@pytest.mark.parametrize("kind", ["carmen", "bag", "bag with no odometry"])
def test_what_reaches_the_localizer_in_the_command_and_in_a_scenario(run, tmp_path, updates, kind):
    log = "run.clf" if kind == "carmen" else as_bag(tmp_path, wheels=kind == "bag").name
    assert run(log=log).code == 0
    odometry, stamps = zip(*updates, strict=True)
    assert stamps == ((None,) * 60 if kind == "carmen" else pytest.approx(STAMPS, abs=1e-6, rel=0))
    assert {pose is None for pose in odometry} == {kind == "bag with no odometry"}

    updates.clear()
    (tmp_path / "log.toml").write_text(f'world = {{ map = "map.yaml", log = "{log}" }}', "utf-8")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        run_scenario("log.toml")
    assert [stamp for _, stamp in updates] == list(stamps)
    assert {pose is None for pose, _ in updates} == {kind == "bag with no odometry"}


@pytest.mark.parametrize("kind", ["carmen", "two lasers", "no odometry", "gaps"])
def test_the_window_gives_the_localizer_exactly_what_the_command_does(
    run, tmp_path, monkeypatch, kind
):
    log = tmp_path / "run.clf"
    options = {}
    if kind == "no odometry":
        log = as_bag(tmp_path, wheels=False)
    elif kind == "gaps":
        log = recording(tmp_path, [*range(15, 30), *range(45, 60)]).save()
    elif kind == "two lasers":
        bag = Recording(tmp_path, "bag")
        bag.static("base_link", "front", (0.2, 0, 0))
        bag.static("base_link", "rear", (-0.2, 0, math.pi))
        angles = -2 + np.arange(200) / 50
        for stamp, pose, odometry in zip(STAMPS, TRUTH, ODOMETRY, strict=True):
            bag.tf(stamp, "odom", "base_link", odometry)
            bag.scan(stamp, ranges_from(pose, angles, 0.2), "/front", "front", -2, 1 / 50)
            bag.scan(stamp, [math.nan] * 3, "/rear", "rear")
        bag.scan(STAMPS[-1], [], "/rear", "rear", 0, 0)
        log = bag.save()
        options = {"scan_topics": ("/front", "/rear")}
    calls = []
    update = Localizer.update

    def spy(self, odometry, *readings, stamp=None):
        estimate = update(self, odometry, *readings, stamp=stamp)
        ranges = [reading.ranges.tolist() for reading in readings]
        calls.append((odometry, stamp, repr(ranges), estimate.pose, estimate.status))
        return estimate

    monkeypatch.setattr(Localizer, "update", spy)
    floor = read_map("map.yaml")
    localizer = Localizer(floor, tuple(TRUTH[0]), cell=0.15)
    scans = read_log(log, warn=lambda _: None, **options)
    list(replay(scans, copy.copy(localizer), lasers_on(floor), is_stamped(log)))
    streamed = calls.copy()
    calls.clear()
    list(run_of_log(log, tmp_path / "map.yaml", None, options, localizer))
    assert len(streamed) >= 60 and calls == streamed


def test_a_bag_with_no_odometry_is_followed_by_its_scans(run, tmp_path):
    done = run("--initial", *TRUTH[0], log=as_bag(tmp_path, wheels=False))
    assert done.code == 0 and "warning: " in done.err and "by scans alone" in done.err
    assert poses_in() == pytest.approx(TRUTH, abs=0.5)


def test_problems_that_last_are_reported_once(run, tmp_path, monkeypatch, updates):
    spans = {"It blinked.": range(8, 13), "It froze.": range(15, 45), "It turned.": range(58, 61)}
    named = property(lambda _: tuple(text for text in spans if len(updates) in spans[text]))
    monkeypatch.setattr(Localizer, "problems", named)
    assert run("--json", "a.json").err == "warning: It froze.\nwarning: It turned.\n"
    summary = json.loads((tmp_path / "a.json").read_text("utf-8"))
    assert summary["warnings"] == ["It froze.", "It turned."]

    updates.clear()
    write_map("closet.yaml", OccupancyMap(np.pad(np.zeros((16, 20)), 2, constant_values=100), 0.05))
    done = run(map="closet.yaml")
    assert done.code == 2 and "It froze. It turned. Is it the map" in done.err


@pytest.mark.parametrize(
    ("words", "wanted"),
    [
        (["--relocalize", "never"], "on request"),
        (["--relocalize-within", -1, 2, 3, 4], Region((-1, 2), (3, 4))),
    ],
)
def test_the_search_can_be_limited(run, monkeypatch, words, wanted):
    given = {}

    def stop(self, *_, **options):
        given.update(options)
        raise ValueError("far enough")

    monkeypatch.setattr(Localizer, "__init__", stop)
    run(*words)
    assert given["relocalize"] == wanted


def test_a_cut_log_gives_the_poses_so_far(run, tmp_path):
    (tmp_path / "cut.clf").write_bytes((tmp_path / "run.clf").read_bytes()[:-300])
    done = run(log="cut.clf")
    assert done.code == 0 and "warning: cut.clf: the log is cut off in line 60" in done.err
    assert len(poses_in()) == 59


@pytest.mark.parametrize(
    ("more", "files", "message"),
    [
        ([], {"map": "closet.yaml"}, "closet.yaml fits none of the 60 scans"),
        ([], {"log": "broken.clf"}, "broken.clf, line 61"),
        ([], {"log": "missing.clf"}, "missing.clf: No such file"),
        ([], {"log": "map.png"}, "holds no scans"),
        ([], {"out": "run.clf"}, "--out run.clf is one of the inputs"),
        ([], {"out": "./map.yaml"}, "one of the inputs"),
        ([], {"out": "missing/poses.tum"}, "cannot be written"),
        (["--plot", "map.png"], {}, "--plot map.png is one of the inputs"),
        (["--reference", "poses.tum"], {}, "one of the inputs"),
        (["--csv", "a", "--json", "a"], {}, "--json and --csv are the same file"),
        (["--plot", "a.doc"], {}, "must end in"),
        (["--reference", "late.tum", "--json", "a"], {}, "late.tum: no stamp is within"),
        (["--relocalize-within", 2, 1, 0, 1], {}, "takes XMIN XMAX YMIN YMAX: x must be"),
        (["--relocalize", "never", "--relocalize-within", 0, 1, 0, 1], {}, "contradict"),
        (["--cell", "0"], {}, "cell must be"),
        (["--initial", "nan", 0, 0], {}, "initial must be"),
    ],
)
def test_a_failed_run_changes_nothing(run, tmp_path, more, files, message):
    closet = np.pad(np.zeros((16, 20)), 2, constant_values=100)
    write_map("closet.yaml", OccupancyMap(closet, 0.05))
    log = (tmp_path / "run.clf").read_bytes()
    (tmp_path / "broken.clf").write_bytes(log + b"FLASER 180 1.0\n" + log)
    (tmp_path / "late.tum").write_bytes(b"5 0 0 0 0 0 0 1\n")
    (tmp_path / "poses.tum").write_bytes(b"precious")
    before = contents(tmp_path)
    done = run(*more, **files)
    assert done.code == 2 and message in done.err
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("log", "floor", "end"),
    [
        ("pioneer_ros1/trace0.bag", "lgfloor", (29.9, 17.6, -0.8)),
        ("pioneer_ros1/trace1.bag", "lgfloor", (30.9, 16.0, 0.45)),
        ("stage_ros1/simpath2.bag", "meeting", (12.7, 27.4, -2.5)),
        ("turtlebot4_ros2/macfirst_floor_take_2", "mac_1st_floor_9_23", (8.2, -14.7, -1.0)),
    ],
)
def test_real_bags_end_where_they_should_with_no_options(run, data, log, floor, end):
    path = data / "bags" / log
    assert run(log=path, map=path.with_name(f"{floor}.yaml")).code == 0
    assert poses_in()[-1] == pytest.approx(end, abs=0.3)


@pytest.mark.parametrize(
    ("stretches", "localized_only_by_chance"),
    [
        ([("localized", 6), ("lost", 6)] * 9, True),
        ([("localized", 12), ("lost", 90)], False),  # it drove off the map
        ([("lost", 3), ("localized", 5)], False),
        ([("localized", 6), ("ambiguous", 6)] * 9, True),
    ],
)
@pytest.mark.parametrize("source", ["wheels", "gyro", "none"])
def test_which_runs_are_localized_no_longer_than_chance_allows(
    stretches, localized_only_by_chance, source
):
    tally = ReplayStatistics()
    statuses = [Status(name) for name, metres in stretches for _ in range(2 * metres)]
    for index, status in enumerate(statuses):
        pose = index / 2, 0, 0
        scan = SimpleNamespace(odometry={"wheels": pose, "gyro": (0, 0, 1), "none": None}[source])
        tally.add([Step(scan, SimpleNamespace(status=status, pose=pose))])
    assert tally.localized_only_by_chance == localized_only_by_chance


def test_the_map_of_another_real_building_is_reported(run, data):
    bags = data / "bags"
    done = run(
        log=bags / "turtlebot4_ros2/macfirst_floor_take_2", map=bags / "pioneer_ros1/lgfloor.yaml"
    )
    assert done.code == 2 and "fits none of the 357 scans" in done.err


def test_a_terminal_shows_progress(run, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    assert "Localizing" in run().err


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_watch_with_no_display_is_refused_before_the_work(run, monkeypatch, tmp_path):
    for name in "DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER":
        monkeypatch.delenv(name, raising=False)
    ran = run("--watch")
    assert ran.code == 2 and "no display" in ran.err
    assert not (tmp_path / "poses.tum").exists()


def test_a_folder_of_bags_lists_them(run, tmp_path):
    (tmp_path / "bags" / "monday").mkdir(parents=True)
    (tmp_path / "bags" / "monday" / "metadata.yaml").touch()
    (tmp_path / "bags" / "friday.bag").touch()
    ran = run(log="bags")
    assert ran.code == 2 and "name one of the bags in it: friday.bag, monday" in ran.err


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize("full", ["poses.tum", "a.csv", "a.json", "a.png", "a.pdf"])
def test_a_full_disk_is_blamed_on_the_output_that_is_on_it(run, tmp_path, full):
    (tmp_path / full).symlink_to("/dev/full")
    before = set(tmp_path.iterdir())
    ran = run("--csv", "a.csv", "--json", "a.json", "--plot", full if "pdf" in full else "a.png")
    assert (ran.code, ran.err) == (2, f"error: {full}: No space left on device\n")
    assert set(tmp_path.iterdir()) == before


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["日本 $\\frac{$.clf", "caf\udce9.clf"])
def test_any_name_of_a_log_can_title_its_plot(run, tmp_path, name):
    if sys.platform != "linux":
        pytest.skip("other systems forbid these names")
    (tmp_path / "run.clf").rename(name)
    ran = run("--plot", "path.png", log=name)
    assert (ran.code, ran.err) == (0, "") and Image.open("path.png").copy().width > 1000


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (b"#ROSBAG V2.0\n", "a ROS 1 bag"),
        (gzip.compress(b"#ROSBAG V2.0\n"), "a ROS 1 bag"),
        (b"\x89MCAP0\r\n", "a ROS 2 bag"),
        (b"\xfd7zXZ\x00", "compressed with xz"),
        ("FLASER 2 1 1".encode("utf-16"), "UTF-16 text"),
    ],
    ids=["bag", "gzip", "mcap", "xz", "utf-16"],
)
def test_a_file_of_another_kind_is_named_as_such(run, tmp_path, content, kind):
    (tmp_path / "run.active").write_bytes(content)
    ran = run(log="run.active")
    assert ran.code == 2 and f"run.active: is {kind}" in ran.err


def test_a_wrong_map_is_doubted_before_the_log_ends(run, monkeypatch):
    monkeypatch.setattr("bayesfilter_sim.localizing.run.KEPT_LASERS", 20)
    monkeypatch.setattr("bayesfilter_sim.localizing.run.EARLY_CHECK", 2)
    assert run().err == ""
    write_map("closet.yaml", OccupancyMap(np.pad(np.zeros((20, 20)), 1, constant_values=100), 0.05))
    note, error = run(map="closet.yaml").err.splitlines()
    assert note.startswith("note: the map closet.yaml does not fit the first 20 scans.")
    assert "fits none of the 60 scans" in error


def test_messages_about_a_bag_name_the_flags(run, tmp_path):
    bag = Recording(tmp_path, "bag")
    angles = -2 + np.arange(200) / 50
    for stamp, pose, odometry in zip(STAMPS, TRUTH, ODOMETRY, strict=True):
        bag.tf(stamp, "world", "base_link", odometry)
        for topic in "/front", "/rear":
            bag.scan(stamp, ranges_from(pose, angles), topic, "laser", -2, 1 / 50)
    path = bag.save()
    front = "--scan-topic", "/front"
    for words, expected in [
        ((), "choose with --scan-topic, naming each one to use: /front, /rear"),
        (("--upside-down",), "--upside-down describes --mount, so"),
        ((*front, "--odom", "/x"), "--odom can be: world:base_link"),
        (
            (*front, "--odom", "world:base_link"),
            "with --mount X Y HEADING, or name the base with --base-frame.",
        ),
    ]:
        done = run(*words, log=path)
        assert done.code == 2 and expected in done.err
    done = run(*front, "--json", "summary.json", log=path)
    assert "give --odom PARENT:CHILD." in done.err
    assert "give --odom PARENT:CHILD." in (tmp_path / "summary.json").read_text(encoding="utf-8")


def test_smooth_revises_every_output(run, tmp_path):
    def summary(*flags):
        assert run("--json", "a.json", *flags, out="a.csv").code == 0
        return json.loads((tmp_path / "a.json").read_text(encoding="utf-8"))

    # The laser starts late.
    lines = (tmp_path / "run.clf").read_text(encoding="utf-8").splitlines(keepends=True)
    for k in range(5):
        lines[k] = flaser(STAMPS[k], np.zeros(180), ODOMETRY[k], (0.2, 0, 0))
    (tmp_path / "run.clf").write_text("".join(lines), encoding="utf-8")
    filtered = summary()
    smoothed = summary("--smooth")
    assert filtered["status"]["localized"] < len(TRUTH) == smoothed["status"]["localized"]
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text(encoding="utf-8").splitlines()))
    assert {row["status"] for row in rows} == {"localized"}
    assert [float(row["x"]) for row in rows] == pytest.approx(TRUTH[:, 0], abs=0.05)
