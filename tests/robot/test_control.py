"""Resetting, changing maps, limiting searches, and bounding the work of an update."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import bayesfilter as bf
from bayesfilter.robot import Laser, Localizer, OccupancyMap, Odometry, Region, Status
from bayesfilter.robot.beliefs.global_search import GlobalSearch
from bayesfilter.robot.localization import relocalization
from robot.rooms import FLAT, TOUR, TWINS, draw, errors, follow, lidar, odometry_along

FLOOR = draw(FLAT)
LASER = lidar(FLOOR)


@pytest.mark.parametrize("kind", ["grid", "particles"])
def test_reset_takes_a_pose_or_starts_from_nothing(kind):
    localizer = Localizer(FLOOR, filter=kind)
    follow(localizer, LASER, TOUR[:100], TOUR[:100])
    localizer.reset((8.0, 1.2, 1.0))
    assert localizer.estimate.pose == pytest.approx((8.0, 1.2, 1.0))
    assert localizer.estimate.status is Status.LOST
    localizer.reset(TOUR[99])
    estimates = follow(localizer, LASER, TOUR[100:110], TOUR[100:110])
    assert errors(estimates, TOUR[100:110])[0].max() < 0.05
    assert estimates[0].status is Status.LOCALIZED
    localizer.reset()
    assert localizer.estimate.hypotheses == ()
    last = follow(localizer, LASER, TOUR[110:160], TOUR[110:160])[-1]
    assert last.status is Status.LOCALIZED and last.pose == pytest.approx(TOUR[159], abs=0.05)


def test_set_map_goes_on_with_the_same_lasers():
    localizer = Localizer(draw(TWINS))
    follow(localizer, LASER, TOUR[:60], TOUR[:60])
    localizer.set_map(FLOOR)
    last = follow(localizer, LASER, TOUR[60:160], TOUR[60:160])[-1]
    assert localizer.floor is FLOOR
    assert last.status is Status.LOCALIZED and last.pose == pytest.approx(TOUR[159], abs=0.05)


def test_a_first_pose_outside_the_map_is_refused_and_changes_nothing():
    with pytest.raises(ValueError, match="outside the map"):
        Localizer(FLOOR, (-0.2, 1.0, 0.0))
    localizer = Localizer(FLOOR, TOUR[0])
    with pytest.raises(ValueError, match="cannot start"):
        localizer.reset((50.0, 1.0, 0.0))
    with pytest.raises(ValueError, match="cannot start"):
        localizer.relocalize(Region((50, 60), (0, 1)))
    assert localizer.estimate.pose == pytest.approx(TOUR[0])


def test_odometry_that_comes_back_after_a_gap_is_not_counted_twice():
    odometry = [None if 60 < k < 160 else at for k, at in enumerate(odometry_along(TOUR))]
    estimates = follow(Localizer(FLOOR, TOUR[0]), LASER, TOUR, odometry)
    assert errors(estimates, TOUR)[0].max() < 0.15


def test_a_search_of_a_large_floor_is_shared_out_among_updates(monkeypatch):
    cells = np.pad(np.zeros((1000, 1200), int), 1, constant_values=100)
    cells[:60, :100] = FLOOR.occupancy[::2, ::2]
    localizer, work = Localizer(OccupancyMap(cells, 0.1)), []
    advanced = GlobalSearch.advanced

    def counted(search, lookups):
        result = advanced(search, lookups)
        work[-1] += result[1]
        return result

    monkeypatch.setattr(GlobalSearch, "advanced", counted)
    laser = Laser(None, -np.pi, 2 * np.pi / 180)
    for pose in TOUR[60:160]:
        work.append(0)
        estimate = localizer.update(pose, laser(LASER.ranges(pose)))
    assert max(work) <= relocalization.LOOKUPS < sum(work) / 10
    assert estimate.pose == pytest.approx(TOUR[159], abs=0.1)


AFTER_WARM_UP = """
import gc, sys
from numba.core.dispatcher import Dispatcher
import bayesfilter as bf
from bayesfilter.robot import Localizer
from robot.rooms import FLAT, TOUR, draw, follow, lidar

def compiled():
    kernels = [each for each in gc.get_objects() if isinstance(each, Dispatcher)]
    return {(each.__qualname__, str(types)) for each in kernels for types in each.signatures}

floor = draw(FLAT)
localizer = Localizer(floor, filter=sys.argv[1])
localizer.warm_up()
before = compiled()
follow(localizer, lidar(floor, time_increment=1e-4), TOUR[:90] + TOUR[300:360], TOUR[:150])
localizer.update(None, bf.Compass(0.1)(0.0), stamp=1)
localizer.reset(TOUR[0])
follow(localizer, lidar(floor, upside_down=True), TOUR[:20])
print(compiled() - before)
"""


@pytest.mark.parametrize("kind", ["grid", "particles"])
def test_nothing_compiles_after_warm_up(kind):
    command = [sys.executable, "-c", AFTER_WARM_UP, kind]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.stdout.strip() == "set()", done.stdout + done.stderr


def test_it_takes_the_odometry_that_fit_noise_returns():
    rng, model = np.random.default_rng(0), Odometry(travel=0.06, turn=0.09)
    steps, poses = np.tile([0.3, 0.0, 0.1], (400, 1)), [np.zeros((1, 3))]
    for step in steps:
        poses.append(model(step).sample(poses[-1], rng))
    fix = bf.PositionFix(0.005, axes=(0, 1, 2))
    prior = bf.Gaussian([0, 0, 0], 1e-4, angles=(2,))
    zs = fix.sample(np.concatenate(poses[1:]), rng)
    fit = bf.fit_noise(prior, Odometry(travel=0.2, turn=0.3), fix, zs, steps, hold_sensor="all")
    taken = Localizer(FLOOR, odometry=fit.motion).odometry
    assert (taken.travel, taken.turn) == pytest.approx((0.06, 0.09), rel=0.15)
