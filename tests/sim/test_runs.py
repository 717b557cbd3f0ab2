"""Runs repeat exactly, can be rewound, and replay what was done to them."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

import bayesfilter as bf
from bayesfilter.robot import Laser, read_map
from bayesfilter.robot.logs.tum import tum_line
from bayesfilter_sim import Run, Trace, bundled_scenarios, load_scenario, run_scenario
from bayesfilter_sim.config import limits

OFFICE = bundled_scenarios()["office"].parent / "maps" / "office.yaml"
PLUGINS = """
import numpy as np
import bayesfilter as bf
from bayesfilter_sim import FilterSpec, SensorSpec

class Easting(SensorSpec):
    gain: float = 1.0

    def model(self, world, noise):
        return bf.Sensor(lambda state: self.gain * state[0], noise.std**2)

class Mine(FilterSpec):
    def initial(self, setup):
        return setup.prior
"""


def numbers(frame):
    filters = [np.append(state.estimate, state.cov) for state in frame.filters.values()]
    values = [reading.values for reading in frame.readings]
    return np.concatenate([frame.truth, frame.odometry, frame.people.ravel(), *values, *filters])


@pytest.fixture
def busy(scenario, room):
    return scenario(
        duration=6,
        world=room,
        sensors={
            "lidar": {"type": "laser", "beams": 60, "noise": {"drift": 0.01, "dropout": 0.1}},
            "gps": {"type": "position", "rate": 2, "noise": {"latency": 0.4, "tails": 4}},
        },
        faults=[{"type": "people", "count": 2}, {"type": "kidnap", "at": 3}],
        filters={
            "grid": {"type": "grid"},
            "particles": {"type": "particles", "particles": 300, "prior": "start"},
            "extended": {"type": "extended", "sensors": ["gps"]},
        },
    )


def test_the_same_seed_gives_the_same_trace_and_another_does_not(busy):
    first, again, other = (np.concatenate([*map(numbers, Run(busy, seed))]) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert first[0] != other[0]


def test_another_sensor_or_filter_changes_nothing_else(scenario, field):
    sensors, filters = {"gps": {"type": "position"}}, {"f": {"type": "particles", "sensors": "gps"}}
    plain = run_scenario(scenario(**field, duration=3, sensors=sensors, filters=filters))
    sensors, filters = {"a": sensors["gps"], **sensors}, {"a": filters["f"], **filters}
    more = run_scenario(scenario(**field, duration=3, sensors=sensors, filters=filters))
    np.testing.assert_array_equal(plain.filters["f"].estimate, more.filters["f"].estimate)
    assert (more.filters["a"].estimate != more.filters["f"].estimate).any()


def test_a_snapshot_can_be_restored_again_and_again(busy):
    run = Run(busy)
    trace, snapshots, frames = Trace(run), [run.snapshot()], [run.frame]
    for frame in run:
        trace.add(frame)
        frames.append(frame)
        snapshots.append(run.snapshot())
    expected, whole = [numbers(frame) for frame in frames], trace.result()
    for step in (27, 0, 27, 52):
        run.restore(snapshots[step])
        for frame in run:
            trace.add(frame)
            np.testing.assert_array_equal(numbers(frame), expected[frame.step])
    assert trace.result().events == whole.events
    assert trace.result().filters["extended"].fits == whole.filters["extended"].fits
    for frame, before in zip(frames, expected, strict=True):
        np.testing.assert_array_equal(numbers(frame), before)


def test_what_is_done_live_is_saved_and_replays_exactly(busy, tmp_path):
    script = {
        3: [{"type": "drive", "speed": 0.4, "turn": 0.5}],
        9: [{"type": "kidnap", "to": [6.0, 2.0]}, {"type": "furniture", "position": [8.0, 2.0]}],
        12: [{"type": "goal", "to": [10.0, 2.0]}],
        20: [{"type": "set", "key": "sensors.lidar.noise.std", "value": 0.1}],
        22: [{"type": "set", "key": "filters.extended.assumed.gps.std", "value": 2.0}],
        25: [{"type": "set", "key": "odometry.assumed.travel", "value": 0.3}],
        40: [{"type": "set", "key": "sensors.lidar.enabled", "value": False}],
        65: [{"type": "kidnap"}],
    }
    run, live = Run(busy, seed=5), []
    start = run.snapshot()
    for _ in range(10):
        run.step()
    run.add({"type": "kidnap"})  # undone by going back and doing something else
    run.restore(start)
    for step in range(70):
        for entry in script.get(step, []):
            run.add(entry)
        live.append(run.step())
    run.as_scenario().save(tmp_path / "saved.toml")
    for frame, replayed in zip(live, Run(tmp_path / "saved.toml"), strict=True):
        np.testing.assert_array_equal(numbers(frame), numbers(replayed))
    assert live[9].truth[:2].tolist() == [6, 2]
    assert sum(event.type == "kidnap" for frame in live for event in frame.events) == 3
    lidar = live[-1].settings.sensors["lidar"]
    assert (lidar.noise.std, lidar.assumed.std) == (0.1, 0.02)
    assert all(reading.sensor == "gps" for frame in live[40:] for reading in frame.readings)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"type": "kidnap", "to": [0, 0]}, "does not fit"),
        ({"type": "set", "key": "duration", "value": 1}, "key: must be one of"),
        ({"type": "set", "key": "sensors.gsp.noise.std", "value": 1}, "did you mean 'gps'"),
        ({"type": "set", "key": "sensors.gps.noise.std", "value": -1}, "must be at least 0"),
        ({"type": "set", "key": "filters.grid.assumed.gps.sd", "value": 1}, "did you mean 'std'"),
        ({"type": "drive", "left": 1}, "left: needs"),
    ],
)
def test_a_bad_entry_changes_nothing(busy, entry, message):
    run = Run(busy)
    with pytest.raises(ValueError, match=message):
        run.add(entry)
    np.testing.assert_array_equal(numbers(run.step()), numbers(Run(busy).step()))


def test_late_readings_end_in_the_same_belief_as_prompt_ones(scenario, field):
    def last(latency):
        sensors = {
            "a": {"type": "position", "noise": {"latency": latency}},
            "b": {"type": "position", "rate": 2},
        }
        filters = {late: {"type": "kalman", "late": late} for late in ("replay", "ignore")}
        faults = [{"type": "outage", "sensors": "a", "at": 4}]
        tables = {"sensors": sensors, "filters": filters, "faults": faults, "duration": 5}
        return run_scenario(scenario(**field, **tables)).filters

    prompt, late = last(0)["replay"], last(0.7)
    np.testing.assert_allclose(late["replay"].estimate[-1], prompt.estimate[-1], atol=1e-9)
    assert late["replay"].log_evidence[-1] == pytest.approx(prompt.log_evidence[-1])
    assert late["replay"].innovations["a"].size.sum() == 2 * 39
    assert late["replay"].innovations["b"].size.sum() == 2 * 10
    assert abs(late["ignore"].estimate[-1] - prompt.estimate[-1]).max() > 0.01


def test_the_kalman_filter_is_the_textbook_one(scenario):
    tables = {"sensors": {"s": {"type": "position"}}, "filters": {"f": {"type": "kalman"}}}
    run = Run(scenario(world={"corridor": "." * 10}, duration=3, **tables))
    mean, variance = run.frame.truth[0], 0.1**2
    for frame in run:
        mean, variance = mean + frame.motion[0], variance + 0.05**2 * abs(frame.motion[0])
        gain = variance / (variance + 0.3**2)
        mean, variance = mean + gain * (frame.readings[0].values[0] - mean), (1 - gain) * variance
        state = frame.filters["f"]
        assert (state.estimate[0], state.cov[0, 0]) == pytest.approx((mean, variance))


@pytest.mark.parametrize("kind", ["grid", "particles"])
def test_a_filter_with_no_heading_recovers_from_a_kidnap(kind, scenario):
    loaded = scenario(
        world={"corridor": "rgbrbygyrybgg.r.y.bb", "ring": True},
        rate=2,
        sensors={"s": {"type": "colour"}},
        faults=[{"type": "kidnap", "at": 30}],
        filters={"f": {"type": kind, "expect": {"converge_within": 15, "recover_within": 15}}},
    )
    assert run_scenario(loaded).passed


@pytest.mark.parametrize("kind", ["grid", "particles"])
@pytest.mark.parametrize(("error", "cell"), [(0.01, 0.1), (0.1, 0.1), (0.01, 1.0), (0.3, 0.25)])
def test_the_estimate_is_at_one_of_two_like_doors_and_never_between(kind, error, cell, scenario):
    loaded = scenario(
        world={"corridor": "..D.D...."},
        robot={"start": [2.5], "route": "still"},
        sensors={"s": {"type": "door", "noise": {"error": 0}, "assumed": {"error": error}}},
        filters={"f": {"type": kind, "cell": cell}},
        duration=1,
    )
    for frame in Run(loaded):
        state = frame.filters["f"]
        assert (int(state.estimate[0]) in (2, 4), state.status) == (True, "ambiguous")
    assert sorted(int(place.state[0]) for place in state.hypotheses) == [2, 4]


def test_a_gated_filter_says_that_it_is_lost_after_a_kidnap_and_recovers(scenario, field):
    tables = {"faults": [{"type": "kidnap", "at": 1}], "duration": 2}
    loaded = scenario(**field, **tables, filters={"f": {"type": "kalman", "gate": 0.99}})
    result = run_scenario(loaded)
    trace = result.filters["f"]
    assert trace.status[[8, 12, -1]].tolist() == ["localized", "lost", "localized"]
    assert trace.error[12] > 2
    assert trace.error[-1] < 0.3


def test_plug_ins_beside_the_file_run_and_travel_with_it(scenario, field, tmp_path):
    (tmp_path / "mine.py").write_text(PLUGINS, encoding="utf-8")
    filters = {"mine": {"type": "mine:Mine", "prior": "start"}, "ours": {"type": "extended"}}
    sensors = {"s": {"type": "mine.py:Easting", "gain": 2, "noise": {"bias": 0.01}}}
    loaded = scenario(**field, duration=2, sensors=sensors, filters=filters)
    result = run_scenario(loaded)
    np.testing.assert_allclose(result.filters["mine"].estimate, result.filters["ours"].estimate)
    assert result.filters["mine"].cov[-1, 0, 0] < result.filters["mine"].cov[-1, 1, 1] / 10
    assert 'type = "mine.py:Mine"' in loaded.to_toml(tmp_path)
    packed = pickle.dumps(loaded)
    (tmp_path / "mine.py").unlink()
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).settings.sensors['s'].gain)"
    worker = subprocess.run([sys.executable, "-c", code], input=packed, capture_output=True)
    assert worker.stdout.strip() == b"2.0", worker.stderr


def test_an_import_path_must_name_a_subclass(scenario, field):
    installed = {"f": {"type": "bayesfilter_sim.filters.gaussian:KalmanSpec"}}
    assert run_scenario(scenario(**field, duration=1, filters=installed)).filters["f"].innovations
    for name, message in [("math:sqrt", "subclass of FilterSpec"), ("nowhere:F", "cannot import")]:
        with pytest.raises(bf.BadFile, match=rf"filters\.f\.type: .*{message}"):
            scenario(**field, filters={"f": {"type": name}})


@pytest.fixture
def recorded(tmp_path):
    """The `[world]` of a CARMEN log of 100 scans, with a reference pose for every fifth."""
    laser, log, reference = Laser(read_map(OFFICE), -np.pi / 2, np.pi / 180, beams=180), [], []
    for frame in Run(load_scenario("office").with_values({"duration": 10})):
        ranges = " ".join(f"{min(value, 81.83):.3f}" for value in laser.ranges(frame.truth))
        pose, stamp = " ".join(map(str, frame.odometry)), 1000 + frame.time
        log.append(f"FLASER 180 {ranges} {pose} {pose} {stamp} robot {stamp}\n")
        reference += [tum_line(stamp, frame.truth)] * (frame.step % 5 == 0)
    (tmp_path / "run.clf").write_text("".join(log), encoding="utf-8")
    (tmp_path / "run.tum").write_text("".join(reference), encoding="utf-8")
    return {"map": str(OFFICE), "log": "run.clf", "reference": "run.tum"}


def test_a_log_is_a_world(scenario, recorded):
    filters = {"f": {"type": "grid", "expect": {"rmse": 0.1, "status": "localized"}}}
    loaded = pickle.loads(pickle.dumps(scenario(world=recorded, filters=filters)))
    result = run_scenario(loaded)
    assert result.passed
    assert result.time == pytest.approx(np.arange(100) / 10)
    assert np.isfinite(result.filters["f"].error).sum() == 20
    blind = {"faults": [{"type": "outage"}], "filters.f.prior": "start", "duration": 4.95}
    frames = list(Run(loaded.with_values(blind)))
    assert (len(frames), sum(len(frame.readings) for frame in frames)) == (50, 0)
    assert frames[-1].filters["f"].estimate == pytest.approx(frames[-1].truth, abs=0.5)


def test_a_log_at_the_limit_is_whole_and_one_past_it_is_refused(scenario, recorded, monkeypatch):
    monkeypatch.setattr(limits, "STEPS", 100)
    times = [frame.time for frame in Run(scenario(world=recorded))]
    assert times == pytest.approx(np.arange(100) / 10)
    monkeypatch.setattr(limits, "STEPS", 99)
    with pytest.raises(bf.BadFile, match=r"world\.log: may hold at most 99 scans"):
        scenario(world=recorded)


def test_what_a_log_cannot_do_is_refused(scenario, recorded):
    with pytest.raises(bf.BadFile, match="kidnap needs a simulated robot"):
        scenario(world=recorded, faults=[{"type": "kidnap"}])
    del recorded["reference"]
    with pytest.raises(bf.BadFile, match=r"expect\.rmse: needs world\.reference"):
        scenario(world=recorded, filters={"f": {"type": "grid", "expect": {"rmse": 1}}})
