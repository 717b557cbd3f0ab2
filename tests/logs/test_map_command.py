import sys

import numpy as np
import pytest

from bayesfilter.robot import Laser, read_map, read_tum
from bayesfilter.robot.poses import relative
from bayesfilter_sim import cli
from logs.writers import flaser
from robot.rooms import FLAT, TOUR, draw, odometry_along

LASER = Laser(draw(FLAT), -np.pi / 2, np.pi / 180, beams=180, std=0.01)
SCANS = LASER.sample(np.array(TOUR), np.random.default_rng(0))


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Writes run.clf, and runs a command on it."""
    monkeypatch.chdir(tmp_path)

    def run(command, *words, scans=SCANS):
        lines = map(flaser, np.arange(len(TOUR)) / 10, scans, odometry_along(TOUR))
        (tmp_path / "run.clf").write_text("".join(lines), encoding="utf-8")
        monkeypatch.setattr(sys, "argv", ["bayesfilter", command, "run.clf", *words])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize("options", [(), ("--odom", "scans")])
def test_a_log_is_mapped_and_then_localized_on_its_map(run, tmp_path, options):
    outputs = "--out", "flat.yaml", "--poses", "a.tum", "--plot", "a.svg"
    code, said = run("map", *outputs, "--resolution", "0.04", *options)
    assert code == 0, said
    truth = np.array([relative(TOUR[0], pose) for pose in TOUR])
    assert read_tum("a.tum").stamps == pytest.approx(np.arange(len(TOUR)) / 10)
    assert read_tum("a.tum").poses[:, :2] == pytest.approx(truth[:, :2], abs=0.06)
    assert read_map("flat.yaml").resolution == 0.04
    assert "<svg" in (tmp_path / "a.svg").read_text(encoding="utf-8")
    assert run("localize", "--map", "flat.yaml", "--out", "b.tum")[0] == 0
    assert read_tum("b.tum").poses[-100:, :2] == pytest.approx(truth[-100:, :2], abs=0.1)


def test_a_log_that_cannot_be_mapped_leaves_the_last_map_alone(run, tmp_path):
    run("map", "--out", "flat.yaml")
    before = {file.name: file.read_bytes() for file in tmp_path.glob("flat.*")}
    code, said = run("map", "--out", "flat.yaml", "--poses", "a.tum", scans=SCANS[:, ::-1])
    assert code == 2
    assert "run.clf cannot be mapped: the scans turn the other way" in said
    (tmp_path / "run.clf").unlink()
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--out", "flat.pgm"], "must end in .yaml"),
        (["--out", "flat.yaml", "--plot", "flat.png"], "are the same file"),
        (["--out", "flat.yaml", "--poses", "run.clf"], "is one of the inputs"),
        (["--out", "photo.yaml"], "is not the image of photo.yaml"),
        (["--out", "missing/flat.yaml"], "folder does not exist"),
    ],
)
def test_bad_outputs_are_refused(run, tmp_path, words, cause):
    (tmp_path / "photo.png").write_bytes(b"mine")
    code, said = run("map", *words)
    assert code == 2
    assert cause in said
    assert sorted(file.name for file in tmp_path.iterdir()) == ["photo.png", "run.clf"]
    assert (tmp_path / "photo.png").read_bytes() == b"mine"
