import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import bayesfilter as bf
from bayesfilter import timeline as timeline_module

GAUGE = bf.LinearSensor([[1]], 1.0)


def walk(dt):
    return bf.LinearMotion([[1]], dt)()


@pytest.mark.parametrize("times", [(1, 2), (2, 1)])
def test_late_reading(times):
    timeline = bf.Timeline(bf.Gaussian([0], 1), walk, start=0)
    for time in times:
        belief = timeline.innovate(time, GAUGE(time))
    assert timeline.time == 2
    assert (belief.mean.item(), belief.cov.item()) == pytest.approx((1.5, 0.625))
    assert timeline.at(1.5).cov.item() == pytest.approx(2 / 3 + 0.5)
    assert timeline.at(4).cov.item() == pytest.approx(2.625)
    assert timeline.belief is belief


@pytest.mark.parametrize("particles", [False, True])
def test_sensors_and_controls_at_their_own_rates_and_delays(particles):
    rng, unicycle = np.random.default_rng(0), bf.Unicycle(0.2, 0.2)
    events = [(t, "steer", (1.0, np.sin(t))) for t in np.arange(0.01, 6, 0.25)]
    events += [(t, "innovate", (bf.Compass(0.5)(0.3),)) for t in np.arange(0.02, 6, 0.1)]
    events += [(t, "innovate", (bf.PositionFix(1)([t, 0]),)) for t in np.arange(0.03, 6, 1.0)]
    belief = bf.Gaussian([0, 0, 0], 0.1)
    belief = bf.Particles.from_belief(belief, 100) if particles else belief
    timeline = bf.Timeline(belief, unicycle, start=0, window=1.0, control=(0, 0))
    for time, verb, given in sorted(events, key=lambda event: event[0] + rng.uniform(0, 0.99)):
        getattr(timeline, verb)(time, *given)

    now, control = 0.0, (0, 0)
    for time, verb, given in sorted(events):
        belief, now = belief.predict(unicycle(*control, time - now)), time
        if verb == "steer":
            control = given
        else:
            belief = belief.innovate(*given)
    np.testing.assert_allclose(timeline.belief.mean, belief.mean)
    assert timeline.belief.log_evidence == pytest.approx(belief.log_evidence)


def test_a_refused_event_changes_nothing():
    timeline = bf.Timeline(bf.Gaussian([0], 1), walk, start=1, window=2)
    with pytest.raises(ValueError, match="too old"):
        timeline.innovate(0.5, GAUGE(0))
    before = timeline.innovate(10, GAUGE(0))
    with pytest.raises(ValueError, match=r"time 7\.9 is too old.* 8\.0.* 2 s"):
        timeline.innovate(7.9, GAUGE(0))
    with pytest.raises(ValueError, match="uncalled"):
        timeline.innovate(9, GAUGE(5), GAUGE)
    assert timeline.belief is before
    assert timeline.innovate(8).mean == 0


@pytest.mark.parametrize("step", [1.0, 0.0])
def test_history_is_bounded(step, monkeypatch):
    monkeypatch.setattr(timeline_module, "MAX_EVENTS", 20)
    timeline, sizes = bf.Timeline(bf.Gaussian([0], 1), walk, start=0), []
    for index in range(200):
        timeline.innovate(index * step, GAUGE(0))
        sizes.append(len(pickle.dumps(timeline)))
    assert sizes[-1] < 1.1 * sizes[50]


def test_threads_lose_no_reading_and_a_copy_goes_on():
    timeline = bf.Timeline(bf.Gaussian([0], 1), walk, start=0)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: timeline.innovate(0, GAUGE(1)), range(398)))
    restored = pickle.loads(pickle.dumps(timeline))
    assert restored.innovate(0, GAUGE(1)).cov.item() == pytest.approx(1 / 400)


def test_a_control_array_may_be_reused():
    timeline, u = bf.Timeline(bf.Gaussian([0, 0, 0], 0), bf.Unicycle(0, 0), 0), np.array([1.0, 0.0])
    timeline.steer(0, u)
    u[0] = 9
    assert timeline.at(2).mean[0] == pytest.approx(2)


@pytest.mark.parametrize("motion", [bf.LinearMotion([[1]], 1, [[1]]), bf.Motion(abs, 1), walk(1)])
def test_a_motion_that_knows_no_time_step_is_refused(motion):
    with pytest.raises(ValueError, match="`dt`"):
        bf.Timeline(bf.Gaussian([0], 1), motion, start=0)
