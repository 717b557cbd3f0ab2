"""Each sensor and each kind of noise, against geometry and statistics."""

import numpy as np
import pytest
from scipy import stats

from bayesfilter import BadFile
from bayesfilter_sim import Run

PARKED = {"start": [2, 2, np.pi / 2], "route": "still"}


@pytest.fixture
def read(simulate, readings, room):
    """What a perfect sensor reads at (2, 2) in the room, facing up."""

    def values(**sensor):
        sensors = {"s": {"noise": {"std": 0}, **sensor}}
        return readings(simulate(world=room, robot=PARKED, sensors=sensors, duration=0.1))[0]

    return values


@pytest.fixture
def errors(simulate, readings, field):
    """The errors of 4,000 position fixes with some noise."""

    def draw(seed=0, duration=400, **noise):
        robot = {"drive": "point", "start": [5, 5], "route": "still"}
        sensors = {"s": {"type": "position", "noise": noise}}
        frames = simulate(
            seed, world=field["world"], robot=robot, sensors=sensors, duration=duration
        )
        return readings(frames) - 5

    return draw


def test_laser(read):
    assert read(type="laser", beams=4) == pytest.approx([1, 9, 4, 1])
    assert read(type="laser", beams=3, fov=np.pi, range_max=5) == pytest.approx([np.inf, 4, 1])
    assert read(type="laser", beams=1, mount=[0.5, 0, np.pi]) == pytest.approx([1.5])


def test_a_sonar_reads_the_nearest_thing_in_its_cone(read):
    slanted = {"type": "sonar", "beams": 1, "mount": [0, 0, np.pi / 2 + 0.5]}
    assert read(**slanted, cone=0.4) == pytest.approx([1 / np.cos(0.3)])


@pytest.mark.parametrize("heading", [0.0, 0.15, 2.0])
def test_a_sonars_echo_is_placed_on_the_wall_that_it_came_from(scenario, heading):
    pose = [5, 3, heading]
    loaded = scenario(
        world={"floor": "############\n" + "#..........#\n" * 5 + "############"},
        robot={"start": pose, "route": "still"},
        sensors={"s": {"type": "sonar", "cone": 0.3, "range_max": 20, "noise": {"std": 0}}},
        filters={"f": {"type": "grid", "prior": "start"}},
    )
    ((_, scan),) = Run(loaded).step().filters["f"].readings
    # The walls are at x = 1 and 11, and y = 1 and 6.
    ends = scan.endpoints(pose)
    gaps = np.abs(np.hstack([ends - (1, 1), ends - (11, 6)])).min(axis=1)
    assert np.median(gaps) < 0.02
    assert gaps.mean() < 0.1


def test_position_and_compass(read):
    assert read(type="position") == pytest.approx([2, 2])
    assert read(type="position", mount=[0.5, 0.25, 0]) == pytest.approx([1.75, 2.5])
    assert read(type="compass") == pytest.approx([np.pi / 2])
    assert read(type="compass", noise={"std": 0, "bias": 2}) == pytest.approx([2 - 1.5 * np.pi])


def test_beacons_are_heard_through_walls_and_landmarks_are_not_seen(read):
    points, nan = [[5, 6], [1, 3], [2, 1], [30, 2]], np.nan
    assert read(type="beacons", points=points) == pytest.approx([5, 2**0.5, 1, nan], nan_ok=True)
    seen = read(type="landmarks", points=points, fov=3, noise={"std": 0, "bearing_std": 0})
    assert seen == pytest.approx([nan, nan, 2**0.5, np.pi / 4, nan, nan, nan, nan], nan_ok=True)


def test_door_colour_and_bumper(simulate):
    kinds = ("door", "colour", "bumper")
    frames = simulate(
        world={"floor": "......\n.rDg.#\n......"},
        robot={"drive": "point", "start": [0.6, 1.5]},
        actions=[{"type": "drive", "speed": 1}],
        sensors={kind: {"type": kind, "noise": {"error": 0}} for kind in kinds},
        rate=1,
        duration=4,
    )
    assert [[reading.text for reading in frame.readings] for frame in frames] == [
        ["no door", "red", "no contact"],
        ["a door", "a doorway", "no contact"],
        ["no door", "green", "no contact"],
        ["no door", "plain floor", "contact"],
    ]


def test_a_label_is_wrong_as_often_as_its_likelihood_says(simulate, readings):
    frames = simulate(
        world={"corridor": "bgr"},
        robot={"start": [0.5], "route": "still"},
        sensors={"s": {"type": "colour", "noise": {"error": 0.3}}},
        duration=300,
    )
    shares = np.bincount(readings(frames)[:, 0].astype(int)) / 3000
    model = frames[0].readings[0].model
    likelihoods = [np.exp(model([z]).log_likelihood(np.array([[0.5]])))[0] for z in range(3)]
    assert likelihoods == pytest.approx([0.7, 0.15, 0.15])
    assert shares == pytest.approx(likelihoods, abs=0.03)


def test_a_sensor_that_the_state_cannot_support_is_refused(scenario, field):
    with pytest.raises(BadFile, match=r"compass needs a state of \(x, y, heading\)"):
        scenario(**field, sensors={"s": {"type": "compass"}})
    with pytest.raises(BadFile, match=r"sensors\.s\.mount: needs a robot with a heading"):
        scenario(**field, sensors={"s": {"type": "position", "mount": [1, 0, 0]}})


def test_gaussian_noise_with_a_bias(errors):
    assert stats.kstest(errors(std=0.3, bias=1).ravel(), stats.norm(1, 0.3).cdf).pvalue > 0.001


def test_heavy_tails(errors):
    drawn = errors(std=0.3, tails=2).ravel()
    assert stats.kstest(drawn, stats.t(2, scale=0.3).cdf).pvalue > 0.001


def test_drift_is_a_random_walk(errors):
    steps = np.diff(errors(std=0, drift=0.2), axis=0).ravel()
    assert stats.kstest(steps, stats.norm(0, 0.2 * 0.1**0.5).cdf).pvalue > 0.001


def test_outliers_dropout_and_quantization(errors):
    drawn = errors(std=0, outliers=0.1, outlier_std=3, dropout=0.25)
    assert len(drawn) == pytest.approx(3000, abs=100)
    assert np.mean(drawn != 0) == pytest.approx(0.1, abs=0.015)
    assert drawn[drawn != 0].std() == pytest.approx(3, rel=0.1)
    rounded, plain = errors(duration=5, std=1, quantize=0.5), errors(duration=5, std=1)
    np.testing.assert_allclose(rounded, np.round(plain * 2) / 2, atol=1e-12)


def test_rate_and_latency(simulate, field):
    sensors = {"s": {"type": "position", "rate": 2.5, "noise": {"latency": 0.3}}}
    frames = simulate(**field, sensors=sensors, duration=1.6)
    arrivals = [(frame.step, reading.step) for frame in frames for reading in frame.readings]
    assert arrivals == [(7, 4), (11, 8), (15, 12)]


@pytest.mark.parametrize("rate", [2, 20])
def test_odometry_errors_after_a_metre_and_a_radian_do_not_depend_on_the_rate(rate, simulate):
    def totals(component, **drive):
        frames = simulate(
            world={"floor": "." * 210},
            robot={"start": [0.5, 0.5]},
            sensors={},
            odometry={"noise": {"travel": 0.1, "turn": 0.2}},
            actions=[{"type": "drive", **drive}],
            rate=rate,
            duration=200,
        )
        return np.reshape([frame.motion[component] for frame in frames], (200, rate)).sum(axis=1)

    assert stats.kstest(totals(0, speed=1), stats.norm(1, 0.1).cdf).pvalue > 0.001
    assert totals(0, speed=1).std() == pytest.approx(0.1, rel=0.15)
    assert totals(2, turn=1).std() == pytest.approx(0.2, rel=0.15)
    assert not totals(2, speed=1).any()


def test_systematic_odometry_errors(simulate, room):
    noise = {"travel": 0, "turn": 0, "scale_error": 0.1, "pull": 0.2}
    actions = [{"type": "drive", "speed": 1}]
    (frame,) = simulate(
        world=room, robot=PARKED, odometry={"noise": noise}, actions=actions, rate=1, duration=1
    )
    assert frame.motion == pytest.approx((1.1, 0, 0.2))
