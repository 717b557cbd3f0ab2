import numpy as np
import pytest

from bayesfilter.robot import Localizer, Status, read_log
from bayesfilter.robot.mapping.consistency import Consistency
from bayesfilter.robot.poses import relative
from bayesfilter_sim.mapping.refresh import Refresh
from bayesfilter_sim.mapping.run import follow
from bayesfilter_sim.replay import lasers_on, replay


@pytest.mark.parametrize(
    ("folder", "metres", "degrees"),
    [
        ("laser/intel", 0.0195, 0.39),
        ("laser/csail", 0.0315, 0.37),
        ("laser/fr079", 0.0355, 0.50),
        ("killian", 0.040, 0.35),
    ],
)
def test_the_benchmarks_relations_are_met(data, folder, metres, degrees):
    mapper, (stamps, poses) = follow(read_log(data / folder / "log.clf.bz2"), stamped=False)
    order = np.argsort(stamps)
    relations = np.loadtxt(data / folder / "relations.txt")
    pairs = poses[order[np.searchsorted(stamps[order], relations[:, :2] - 1e-5)]]
    steps = [relative(*pair) for pair in pairs]
    off = np.array(list(map(relative, relations[:, [2, 3, 7]], steps)))
    assert np.hypot(off[:, 0], off[:, 1]).mean() < metres
    assert np.degrees(np.abs(off[:, 2])).mean() < degrees
    assert mapper.fault() is None


@pytest.mark.parametrize(
    "bag",
    [
        "pioneer_ros1/trace0.bag",
        "pioneer_ros1/trace1.bag",
        "stage_ros1/simpath2.bag",
        "turtlebot4_ros2/macfirst_floor_take_2",
    ],
)
def test_a_bag_is_localized_on_its_own_map(data, bag):
    scans = list(read_log(data / "bags" / bag))
    mapper, path = follow(iter(scans), stamped=True)
    assert mapper.fault() is None
    assert Consistency(mapper.posed_scans()).agreement() > 0.97
    floor = mapper.to_map()
    estimates = [step.estimate for step in replay(scans, Localizer(floor), lasers_on(floor), True)]
    localized = np.array([each.status is Status.LOCALIZED for each in estimates])
    off = np.array([each.pose for each in estimates]) - path.poses
    assert localized.mean() > 0.6
    assert np.hypot(off[:, 0], off[:, 1])[localized].max() < 0.3


def changes_in(folder, bag, old):
    refresh = Refresh(folder / bag, read_log(folder / bag), folder / old, None)
    mapper, _ = follow(refresh.scans, stamped=True)
    refresh.anchor(mapper)
    assert mapper.fault() is None
    return refresh.changes


def test_a_partition_that_is_gone_is_taken_off_the_map(data):
    changes = changes_in(data / "bags/pioneer_ros1", "trace0.bag", "lgfloor.yaml")
    x, y = changes.floor.to_world(*np.nonzero(changes.gone))
    assert np.count_nonzero(np.hypot(x - 20, y - 18.4) < 1) > 40


def test_a_simulated_run_with_a_late_laser_changes_nothing_on_its_map(data):
    changes = changes_in(data / "bags/stage_ros1", "simpath2.bag", "meeting.yaml")
    assert np.count_nonzero(changes.appeared | changes.gone) < 20
