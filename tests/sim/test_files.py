"""Reading, extending, varying, saving and carrying scenario files."""

import pickle
import re
import shutil

import numpy as np
import pytest

from bayesfilter import BadFile
from bayesfilter_sim import Run, bundled_scenarios, load_scenario, run_scenario

MAPS = bundled_scenarios()["office"].parent / "maps"
EXAMPLE = """\
version = 1
description = "Carried to another room half way through."
seed = 7
duration = 60.0
rate = 10.0

[world]
map = "maps/office.yaml"      # a ROS map; or a floor drawn in ASCII; or a 1-D corridor

[robot]
route = "wander"              # or a list of waypoints; start is random unless given
speed = 0.5

[odometry]
noise = { travel = 0.05, turn = 0.05 }

[sensors.lidar]
type = "laser"
beams = 180
noise = { std = 0.02 }
assumed = { std = 0.05 }

[[faults]]
type = "kidnap"
at = 30.0

[filters.grid]
type = "grid"
prior = "uniform"

[filters.grid.expect]
final_error = 0.2             # metres
recover_within = 5.0          # seconds after each fault
"""
SMALL = """\
duration = 10.0
[world]
floor = '''
######
#rg.b#
#.br.#
######
'''
[robot]
drive = "point"
route = "wander"
[sensors.eye]
type = "colour"
[[faults]]
type = "kidnap"
at = 5.0
[filters.f]
type = "particles"
particles = 200
"""


@pytest.fixture
def maps(tmp_path):
    return shutil.copytree(MAPS, tmp_path / "maps")


def same(one, other):
    for name, result in one.filters.items():
        np.testing.assert_array_equal(result.estimate, other.filters[name].estimate)
    np.testing.assert_array_equal(one.truth, other.truth)


def test_the_example_passes(scenario, maps):
    result = run_scenario(scenario(EXAMPLE))
    assert [verdict.passed for verdict in result.verdicts] == [True, True]


def test_the_example_passes_on_a_real_map(scenario, data):
    intel = (data / "laser" / "intel" / "map.yaml").as_posix()
    assert run_scenario(scenario(EXAMPLE.replace("maps/office.yaml", intel))).passed


def test_everything_but_the_world_has_a_default(scenario, room):
    loaded = scenario(world=room)
    assert (loaded.steps, loaded.duration, loaded.settings.robot.radius) == (600, 60, 0.2)
    assert loaded.settings.sensors["lidar"].fov == pytest.approx(2 * np.pi)
    assert loaded.settings.sensors["lidar"].range_max == 20
    assert loaded.settings.filters["grid"].prior == "uniform"
    assert list(scenario(world={"corridor": "..D."}).settings.sensors) == ["door"]


def test_assumed_follows_noise_unless_it_is_given(scenario, room):
    loaded = scenario(world=room).with_values({"sensors.lidar.noise.std": np.float64(0.07)})
    assert loaded.settings.sensors["lidar"].assumed.std == 0.07
    told = loaded.with_values({"sensors.lidar.assumed.std": 0.5, "odometry.noise.turn": 0.3})
    assert (told.settings.sensors["lidar"].noise.std, told.settings.odometry.assumed.turn) == (
        0.07,
        0.3,
    )
    assert loaded.settings.odometry.noise.turn == 0.05


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "  \n").replace("\n[", "\n\n\n["),
        lambda text: re.sub(r"(?m)^", "    ", text),
        lambda text: re.sub(r"(?m)^", "\t", text),
        lambda text: text.replace(".0", "").replace("200", "200.0"),
        lambda text: re.sub(r'"(\w+)"', lambda word: word.group().upper(), text),
        lambda text: text.replace("#rg.b#", "#rg b#").rstrip(),
    ],
    ids=["BOM", "CRLF", "blanks", "indented", "tabs", "numbers", "case", "spaces for dots"],
)
def test_files_as_people_save_them(change, scenario, tmp_path):
    path = tmp_path / "mes scénarios" / "été 1.toml"
    path.parent.mkdir()
    path.write_bytes(change(SMALL).encode())
    same(run_scenario(path), run_scenario(scenario(SMALL)))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[filters.grid]", "[filters.grid]\ncell = 1e-3", "filters.grid.cell: must be 0.02 to 1"),
        ("[[faults]]", "[faults]", "faults: is a list, so write"),
        ("duration", "duraton", "duraton: unknown key; did you mean 'duration'"),
        ("[filters.grid]", "[filter.grid]", "filter: unknown key; did you mean 'filters'"),
        ("std = 0.02", "sdt = 0.02", "sensors.lidar.noise.sdt: unknown key; did you mean 'std'"),
        ('"laser"', '"lazer"', "sensors.lidar.type: unknown type 'lazer'; did you mean 'laser'"),
        ('type = "laser"', "", "sensors.lidar.type: is needed"),
        ("std = 0.02", "std = -1", "sensors.lidar.noise.std: must be at least 0, but is -1"),
        ("std = 0.05", "std = inf", "sensors.lidar.assumed.std: must be finite"),
        ("std = 0.05", "std = 0", "sensors.lidar.assumed.std: must be at least"),
        ("travel = 0.05", "travel = nan", "odometry.noise.travel: must be finite"),
        ("{ std = 0.02 }", "0.02", "sensors.lidar.noise: must be a table"),
        ("speed = 0.5", 'speed = "0.5 m/s"', "robot.speed: must be a number"),
        ("speed = 0.5", "speed = true", "robot.speed: must be a number"),
        ('"wander" ', '"roam" ', "robot.route: must be 'wander' or 'still' or a list"),
        ('"wander" ', '[[1, "a"]] ', "robot.route.0.1: must be a number"),
        ('"wander" ', "[[99, 99]] ", "robot.route.0: the robot does not fit .* it does near"),
        ("speed = 0.5", "start = [1]", r"robot.start: must be \[x, y\] or \[x, y, heading\]"),
        ("office.yaml", "ofice.yaml", "world.map: .* does not exist .* did you mean 'office.yaml'"),
        ("[world]", '[world]\ncorridor = ".."', "world: needs exactly one of"),
        ("[world]", "[world]\nring = true", "world.ring: applies only together with"),
        ("at = 30.0", "at = 90.0", "faults.0.at: is 90 s, but the run ends at 60 s"),
        ("at = 30.0", "at = 30.0\nuntil = 3", "faults.0.until: must be after at"),
        ('"kidnap"', '"outage"\nuntil = 30.05\nsensors = "lidr"', "did you mean 'lidar'"),
        ('"kidnap"\nat = 30.0', '"stuck"\nat = 1.01\nuntil = 1.02', "leaves no step"),
        ('"kidnap"', '"denied"', "faults.0.region: is needed"),
        ('"kidnap"', '"denied"\nregion = { x = [90, 99] }', "faults.0.region.x: is off the map"),
        ('type = "grid"', 'type = "extended"', "extended cannot use the sensor 'lidar'"),
        ('type = "grid"', 'type = "kalman"\nsensors = []', "kalman needs a linear problem"),
        ('"laser"\nbeams = 180', '"compass"\nrate = 50', "sensors.lidar.rate: is above"),
        ('"uniform"', "[1, 2]", "filters.grid.prior: must have one entry for each of"),
        ('"uniform"', '"uniform"\nassumed = { lidar = { sd = 1 } }', "assumed.lidar.sd: unknown"),
        ("final_error", "nis = true\nfinal_error", "filters.grid.expect.nis: needs a kalman"),
        ("final_error", 'beats = "grid"\nfinal_error', "expect.beats: there is no other filter"),
        ("final_error", 'fails = ["rmse"]\nfinal_error', "expect.fails: there is no expectation"),
        ("beams = 180", "fov = 270", "fov: is in radians; for 270 degrees, write 4.712"),
        ("final_error", "heading_error = 5\nfinal_error", "heading_error: is in radians"),
        ("version = 1", "version = 2", "version: must be 1"),
        ("seed = 7", "seed = -7", "seed: must be at least 0"),
        ("seed = 7", "seed = 7 7", r"is not valid TOML: .*line 3"),
        ("seed = 7", 'extends = "offise"', "extends: .*did you mean 'office'"),
        ("seed = 7", 'extends = "scenario.toml"', "extends: .* ends up extending itself"),
        ("seed = 7", 'extends = "office"\nwithout = ["sensors.gps"]', "without: .*sensors.gps"),
        # Limits
        ("duration = 60.0", "duration = 1e8", "duration: .* at most 2,000,000 steps"),
        ("beams = 180", "beams = 1e12", "sensors.lidar.beams: must be at most 10,000"),
        ('type = "grid"', 'type = "particles"\nparticles = 1e10', "must be at most 2,000,000"),
        ('"kidnap"', '"people"\ncount = 1001', "faults.0.count: must be at most 1,000"),
        ('"wander"', str([[1, 1]] * 10_001), "robot.route: may have at most 10,000 .* has 10,001$"),
        ("std = 0.02", "latency = 900", "latency: may be at most 1,000 steps"),
        ("seed = 7", "a = " + "[" * 5000 + "]" * 5000, "nested too deeply"),
        ("seed = 7", "a" + ".a" * 5000 + " = 1", "nested too deeply"),
        ("seed = 7", "#" * 4_000_001, "at most 4,000,000 bytes"),
    ],
    ids=lambda value: value[:24],
)
def test_refusals_name_the_file_the_key_and_the_cause(old, new, message, scenario, maps):
    assert old in EXAMPLE
    with pytest.raises(BadFile, match=rf"scenario\.toml: .*{message}"):
        scenario(EXAMPLE.replace(old, new, 1))


def test_minus_zero_is_zero(scenario, field):
    def run(zero):
        noise = {"outliers": 0.5, "outlier_std": zero}
        sensors = {"gps": {"type": "position", "noise": noise}}
        return Run(scenario(**field, sensors=sensors)).step().readings[0].values.tolist()

    assert run(-0.0) == run(0.0)


def test_sizes_are_refused_before_they_are_allocated(scenario, field):
    with pytest.raises(BadFile, match=r"filters\.f\.cell: makes 20,000,000,000 cells"):
        scenario(**field, filters={"f": {"type": "grid", "cell": 1e-4}})
    with pytest.raises(BadFile, match=r"world\.floor: must have 1 to 250,000 tiles"):
        scenario(world={"floor": "." * 100_000 + "\n." * 100_000})
    with pytest.raises(BadFile, match=r"world\.floor: may have at most 62,500 tiles of 1 m"):
        scenario(world={"floor": ("." * 400 + "\n") * 400})


def test_a_missing_file_suggests_a_name():
    with pytest.raises(BadFile, match="did you mean 'kidnap'"):
        load_scenario("kidnapp")


def test_extends_merges_tables_and_keeps_each_path_relative_to_its_own_file(scenario, maps):
    scenario(EXAMPLE, "base.toml")
    text = 'extends = "../base.toml"\nfaults = []\n[sensors.lidar]\nnoise = { dropout = 0.5 }\n'
    child = scenario(text, "deeper/child.toml")
    noise = child.settings.sensors["lidar"].noise
    assert (noise.std, noise.dropout, child.settings.faults) == (0.02, 0.5, [])
    assert [file.name for file in child.files] == ["child.toml", "base.toml"]


def test_an_error_names_the_file_that_wrote_the_key(scenario, tmp_path, maps):
    (tmp_path / "base.toml").write_text(EXAMPLE.replace("180", "-1"), encoding="utf-8")
    with pytest.raises(BadFile, match=r"base\.toml: sensors\.lidar\.beams"):
        scenario('extends = "base.toml"\n[sensors.lidar]\nfov = 1')
    with pytest.raises(BadFile, match=r"scenario\.toml: sensors\.lidar\.fov"):
        scenario('extends = "base.toml"\n[sensors.lidar]\nbeams = 9\nfov = 9')


def test_extends_can_drop_keys_and_change_the_kind_of_world(scenario, maps):
    loaded = scenario(extends="kidnap", without=["faults.0"])
    assert [fault.at for fault in loaded.settings.faults] == [28]
    assert scenario(extends="twin-rooms", world={"map": "maps/office.yaml"}).world.tiles is None


def test_the_depth_of_extends_is_limited(scenario):
    scenario(SMALL, "0.toml")
    for depth in range(1, 17):
        scenario(name=f"{depth}.toml", extends=f"{depth - 1}.toml")
    with pytest.raises(BadFile, match="at most 16 files deep"):
        scenario(extends="16.toml")


def test_any_key_can_be_varied(scenario):
    loaded = scenario(SMALL)
    varied = loaded.with_values({"faults.0.at": 2, "faults[0].to": [1.5, 1.5], "rate": 2})
    assert (varied.settings.faults[0].at, varied.steps, loaded.steps) == (2, 20, 100)
    for key, message in [
        ("robot.sped", "did you mean 'speed'"),
        ("faults.3.at", "faults.3: unknown key"),
        ("duration.x", "has no key 'x'"),
        ("extends", "cannot be varied"),
    ]:
        with pytest.raises(BadFile, match=message):
            loaded.with_values({key: 1})


def test_a_saved_scenario_runs_the_same_from_another_folder(scenario, maps, tmp_path):
    loaded = scenario(EXAMPLE).with_values({"duration": 3, "faults.0.at": 1})
    (tmp_path / "elsewhere").mkdir()
    loaded.save(tmp_path / "elsewhere" / "copy.toml")
    assert 'map = "../maps/office.yaml"' in loaded.to_toml(tmp_path / "elsewhere")
    same(run_scenario(tmp_path / "elsewhere" / "copy.toml"), run_scenario(loaded))


def test_a_pickled_scenario_needs_no_files(scenario, maps):
    loaded = scenario(EXAMPLE).with_values({"duration": 3, "faults": []})
    packed = pickle.dumps(loaded)
    shutil.rmtree(maps)
    loaded.path.unlink()
    assert len(packed) < 20_000
    result = run_scenario(pickle.loads(packed).with_values({"seed": 7}))
    same(pickle.loads(pickle.dumps(result)), run_scenario(loaded))


def test_a_pose_grid_past_the_limit_is_refused_at_load(scenario):
    world = {"floor": "..\n..", "tile": 50}
    with pytest.raises(BadFile, match=r"filters\.g\.cell: makes 18,000,000,000 cells"):
        scenario(world=world, filters={"g": {"type": "grid", "cell": 0.02, "headings": 720}})
