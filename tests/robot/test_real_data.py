from itertools import pairwise

import numpy as np
import pytest

from bayesfilter.robot import Localizer, Status, read_log, read_map, read_tum
from bayesfilter.robot.poses import compose, relative
from bayesfilter_sim.replay import is_stamped, lasers_on, replay


def steps(log, floor):
    floor = read_map(floor)
    return list(replay(read_log(log), Localizer(floor), lasers_on(floor), is_stamped(log)))


@pytest.mark.parametrize(("name", "rmse"), [("intel", 0.035), ("csail", 0.030), ("fr079", 0.045)])
def test_real_logs(data, name, rmse):
    folder = data / "laser" / name
    run = {round(s.stamp * 1e6): e for s, e in steps(folder / "log.clf.bz2", folder / "map.yaml")}
    stamps, poses = read_tum(folder / "reference.tum")
    estimates = [run[round(stamp * 1e6)] for stamp in stamps]
    off = np.array([e.pose for e in estimates]) - poses
    off[:, 2] = (off[:, 2] + np.pi) % (2 * np.pi) - np.pi
    assert np.sqrt(np.mean(off[:, 0] ** 2 + off[:, 1] ** 2)) <= rmse
    # Each robot starts by standing still, and one view need not be enough to be sure.
    localized = [e.status is Status.LOCALIZED for e in run.values()]
    assert localized.index(True) < 200
    assert np.mean(localized[localized.index(True) :]) >= 0.98
    # A consistent covariance gives a median of 2.37.
    nees = [d @ np.linalg.solve(e.cov, d) for d, e in zip(off, estimates, strict=True)]
    assert 2.37 / 3 < np.median(nees) < 2.37 * 1.5


@pytest.mark.parametrize(
    ("log", "floor"),
    [
        ("pioneer_ros1/trace0.bag", "lgfloor"),
        ("pioneer_ros1/trace1.bag", "lgfloor"),
        ("stage_ros1/simpath2.bag", "meeting"),
        ("turtlebot4_ros2/macfirst_floor_take_2", "mac_1st_floor_9_23"),
    ],
)
def test_real_bags_never_jump_once_localized(data, log, floor):
    log = data / "bags" / log
    run = steps(log, log.with_name(f"{floor}.yaml"))
    run = run[[estimate.status for _, estimate in run].index(Status.LOCALIZED) :]
    for (before, old), (after, new) in pairwise(run):
        jump = relative(compose(old.pose, relative(before.odometry, after.odometry)), new.pose)
        assert np.hypot(*jump[:2]) < 0.5 and abs(jump[2]) < np.radians(15)
