"""`bayesfilter map --from`."""

import sys

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import maximum_filter

from bayesfilter.robot import Laser, OccupancyMap, read_map, read_tum, write_map
from bayesfilter.robot.poses import compose
from bayesfilter_sim import cli
from logs.writers import flaser
from robot.rooms import draw, odometry_along, path

# The wall at "g" is gone, the box at "n" is new, and the old map lacks the six columns on the left.
PLAN = """
############################
#.....#.....#..............#
#..#..#.....#....##........#
#.....#..........##...g....#
#.....................g....#
#.....................g....#
##....#...####....#####..###
#.....#........#...........#
#.#...#....nn..#........#..#
#.....#..#.................#
#.....#....................#
############################
"""
ORIGIN = (4.0, -7.0, 0.6)
ROUTE = path(
    (13, 4.5),
    (12.2, 3.7),
    (10, 3.5),
    (8.2, 3.5),
    (8.2, 1),
    (4.2, 0.9),
    (4, 3.5),
    (1.9, 3.5),
    (2, 1.2),
)


def on_floor(floor, x, y):
    """The occupancy at a point of the plan."""
    row, column = np.rint(floor.to_cell(*compose(ORIGIN, (x, y, 0))[:2])).astype(int)
    return floor.occupancy[row - 1 : row + 2, column - 1 : column + 2].max()


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """The command, in a folder with old.yaml and run.clf."""
    monkeypatch.chdir(tmp_path)
    old = draw(PLAN.replace("g", "#")).occupancy[:, 60:]
    write_map("old.yaml", OccupancyMap(old, 0.05, compose(ORIGIN, (3, 0, 0))))
    laser = Laser(draw(PLAN.replace("n", "#")), -np.pi / 2, np.pi / 180, beams=180, std=0.01)
    scans = laser.sample(np.array(ROUTE), np.random.default_rng(0))
    lines = map(flaser, np.arange(len(ROUTE)) / 10, scans, odometry_along(ROUTE))
    (tmp_path / "run.clf").write_text("".join(lines), encoding="utf-8")

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["bayesfilter", "map", "run.clf", *words])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, "".join(capsys.readouterr())

    return run


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_it_updates_and_extends_the_map_in_its_own_frame(run, tmp_path):
    before = contents(tmp_path)
    code, said = run(
        "--from", "old.yaml", "--out", "new.yaml", "--poses", "a.tum", "--plot", "a.png"
    )
    assert code == 0, said
    assert before.items() <= contents(tmp_path).items()
    truth = np.array([compose(ORIGIN, pose) for pose in ROUTE])
    assert np.hypot(*(read_tum("a.tum").poses - truth).T[:2]).max() < 0.08

    old, new = read_map("old.yaml"), read_map("new.yaml")
    assert on_floor(old, 11.25, 3.8) == 100
    assert on_floor(new, 11.25, 3.8) == 0
    assert on_floor(old, 6.0, 1.5) == 0
    assert on_floor(new, 6.0, 1.5) == 100
    assert on_floor(new, 1.5, 2.0) == 100  # a pillar beyond the old map's edge
    assert on_floor(new, 2.4, 2.2) == 0
    cells = np.array(new.to_cell(*old.to_world(*np.indices(old.occupancy.shape))))
    np.testing.assert_allclose(cells, np.rint(cells), atol=1e-6)
    changed = new.occupancy[tuple(np.rint(cells).astype(int))] != old.occupancy
    altered = draw(PLAN.replace("#", ".").replace("g", "#").replace("n", "#")).walls[:, 60:]
    assert not (changed & ~maximum_filter(altered, 5)).any()
    picture = np.array(Image.open("a.png").convert("RGB"))[:-120]  # without the legend
    for colour in (0xD5, 0x5E, 0x00), (0x00, 0x9E, 0x73), (0xC5, 0xE5, 0xF7):
        assert (picture == colour).all(axis=2).sum() > 200


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--from old.yaml --out old.yaml", "old.yaml"),
        ("--from old.yaml --out old.yml", "old.png"),
        ("--from old.yaml --out new.yaml --plot old.png", "old.png"),
        ("--from old.yaml --out new.yaml --resolution 0.1", "keeps the old map's resolution"),
        ("--out new.yaml --initial 0 0 0", "needs --from"),
        ("--from other.yaml --out new.yaml", "other.yaml"),
    ],
)
def test_a_refusal_changes_no_file(run, tmp_path, words, cause):
    write_map("other.yaml", OccupancyMap(np.pad(np.zeros((30, 30)), 1, constant_values=100), 0.05))
    before = contents(tmp_path)
    code, said = run(*words.split())
    assert code == 2
    assert cause in said
    assert contents(tmp_path) == before
