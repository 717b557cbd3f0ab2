import os
import shutil
import subprocess
import sys
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pytest
from PIL import Image

from bayesfilter_sim import bundled_scenarios, cli
from bayesfilter_sim.viewer import launch


@pytest.fixture
def command(monkeypatch, capsys):
    def run(line):
        monkeypatch.setattr(sys, "argv", ["bayesfilter", "watch", *line.split()])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, capsys.readouterr().err

    return run


def picture(path, frame=0):
    with Image.open(path) as image:
        image.seek(frame)
        return np.array(image.convert("RGB"), int)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_with_no_display():
    hidden = ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER", "PYGAME_HIDE_SUPPORT_PROMPT")
    env = {name: value for name, value in os.environ.items() if name not in hidden}
    start = [sys.executable, "-m", "bayesfilter_sim", "watch", "bayes"]
    done = subprocess.run(start, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert all(words in done.stderr for words in ("no display", "--record", "bayesfilter test"))
    done = subprocess.run([*start, "--record", "end.png"], env=env, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    launch.watch("bayes", frames=15, record=Path("last.png"))
    assert (picture("end.png") == picture("last.png")).all()


def test_frames_and_seed_decide_the_picture(command):
    for name, options in {"a": "5", "b": "5", "c": "6", "d": "5 --seed 1"}.items():
        assert command(f"outliers --record {name}.png --frames {options}") == (0, "")
    assert picture("a.png").shape == (720, 1280, 3)
    assert [(picture("a.png") == picture(f"{n}.png")).all() for n in "bcd"] == [True, False, False]
    assert command("--frames 3") == (0, "")


def test_by_the_clock_it_stops_at_the_same_step(watch):
    screen = watch("outliers")
    screen.player.limit, screen.player.speed = 7, 32
    screen.player.play()
    launch.run_by_the_clock(screen.window, None)
    assert screen.frame.step == 7


def test_films_last_as_long_as_the_run_and_end_on_its_last_frame(command):
    for suffix in ("png", "GIF", "mp4"):
        assert command(f"linear --frames 4 --size 800x500 --record run.{suffix}") == (0, "")
    last = picture("run.png")
    with Image.open("run.GIF") as gif:
        durations = [gif.seek(index) or gif.info["duration"] for index in range(gif.n_frames)]
    assert durations == [1000, 500, 500, 500, 500]
    assert abs(picture("run.GIF", 4) - last).mean() < 1 < abs(picture("run.GIF") - last).mean()
    _, *frames = imageio_ffmpeg.read_frames("run.mp4")
    assert len(frames) == 3 * 30
    assert abs(np.frombuffer(frames[-1], np.uint8).reshape(last.shape) - last).mean() < 4


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("--record missing/a.png", "cannot be written"),
        ("--record a.avi", ".png, .gif, .mp4"),
        ("--record a.mp4", "video extra"),
        ("--size 12", "--size"),
        ("kidnapp", "kidnap"),
    ],
)
def test_bad_input_is_reported_before_any_work(command, monkeypatch, line, words):
    monkeypatch.setitem(sys.modules, "imageio_ffmpeg", None)
    monkeypatch.setattr(launch, "Player", None)
    code, message = command(line)
    assert code == 2
    assert words in message
    assert list(Path().iterdir()) == []


def test_a_recording_never_damages_a_file(command):
    shutil.copytree(bundled_scenarios()["office"].parent, ".", dirs_exist_ok=True)
    Path("bad.toml").write_text("rate = 0", encoding="utf-8")
    before = Path("maps/office.png").read_bytes()
    for scenario, words in (("bad.toml", "bad.toml"), ("office.toml", "made from this file")):
        code, message = command(f"{scenario} --frames 1 --record maps/office.png")
        assert code == 2
        assert words in message
    assert Path("maps/office.png").read_bytes() == before
