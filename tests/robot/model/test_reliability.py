"""The model behind the status, against answers that are worked out another way."""

import itertools
import json
import math
from pathlib import Path

import numpy as np
import pytest

from bayesfilter._kernels.robot.outcomes import OUTCOMES, classify
from bayesfilter._kernels.robot.probes import ADJACENT, DETACHED, EMPTY, HIT, ROBOT, STRAIGHT
from bayesfilter.robot import Laser, OccupancyMap, Odometry
from bayesfilter.robot.localization import reliability
from bayesfilter.robot.localization.hypotheses import Hypotheses
from bayesfilter.robot.localization.prepared_map import PreparedMap
from bayesfilter.robot.localization.scan_odometry import ScanOdometry
from bayesfilter.robot.localization.update_gate import Keyframe

TABLE = json.loads(Path(reliability.__file__).with_suffix(".json").read_text(encoding="utf-8"))
MODEL = reliability.fitted()


def hall():
    """Free from 0 to 8 m in x, with a thin wall at 3 m and another at 6 m. Unknown beyond."""
    cells = np.zeros((200, 200), int)
    cells[:, [60, 120]] = 100
    cells[:, 160:] = -1
    cells[180:, :60] = -1
    return OccupancyMap(cells, 0.05)


CHART = PreparedMap(hall(), 0.1, 120).chart
POSE = np.array([1.0, 5.0, 0.0])


def symbols(probes, pose=POSE):
    return classify(CHART, pose, np.array(probes, float), (0.0, 0.0, 0.02))


@pytest.mark.parametrize(
    ("point", "kind", "outcome"),
    [
        ((2.02, 0), HIT, "exact"),
        ((1.9, 0), HIT, "close"),
        ((1.7, 0), HIT, "near"),
        ((1.0, 0), HIT, "short"),
        ((0.0, 4.5), HIT, "unmapped"),
        ((5.02, 0), HIT, "behind"),
        ((3.5, 0), HIT, "through"),
        ((1.5, 0), EMPTY, "clear"),
        ((3.5, 0), EMPTY, "blocked"),
    ],
)
def test_outcomes(point, kind, outcome):
    assert OUTCOMES[symbols([(*point, kind, DETACHED)])[0, 0]] == outcome


@pytest.mark.parametrize(
    ("x", "outcome"), [(1.0, "on the floor"), (3.02, "in a wall"), (9.0, "off the map")]
)
def test_where_the_robot_stands(x, outcome):
    assert OUTCOMES[symbols([(0, 0, ROBOT, DETACHED)], np.array([x, 5, 0.0]))[0, 0]] == outcome


def evidence(probes):
    """The untempered log-likelihood ratio of probes, at a pose that no match moves."""
    scan = Laser(None, 0.0, 0.1, std=0.02)([1.0])
    keyframe = Keyframe((0, 0, 0), None, 0.0, np.empty((0, 2)), np.array(probes, float), scan, 0)
    place = Hypotheses.fresh(POSE[None].copy(), np.eye(3), np.zeros(1), MODEL)
    return place.innovate(keyframe, CHART, MODEL).log_odds[0] / MODEL.weight(0)


def likelihood(rows, sequence, silent=()):
    """By summing over every path of hidden states, straight from the file."""
    total = 0.0
    for path in itertools.product(range(len(rows)), repeat=len(sequence) + 1):
        chance = rows[path[0]]["initial"]
        for k, (outcome, link, repeats) in enumerate(sequence):
            row = rows[path[k + 1]]
            chance *= rows[path[k]]["next"][path[k + 1]]
            if row["state"] == "silent":
                chance *= silent[k]
            else:
                repeat = row["repeat"][link - 1] if link else 0.0
                chance *= repeat * repeats + (1 - repeat) * row["outcomes"][OUTCOMES[outcome]]
        total += chance
    return total


def test_the_evidence_is_the_ratio_of_the_two_models():
    probes = [(2.02, 0, HIT, DETACHED), (2.02, 0.4, HIT, STRAIGHT), (3.5, 1, HIT, ADJACENT)]
    probes.append((1.5, 0, EMPTY, DETACHED))
    sequence = symbols(probes).tolist()
    assert [repeats for *_, repeats in sequence] == [0, 1, 0, 0]
    wrong = np.array([likelihood(TABLE["wrong"], sequence[:count]) for count in range(5)])
    right = likelihood(TABLE["right"], sequence, silent=wrong[1:] / wrong[:-1])
    assert evidence(probes) == pytest.approx(math.log(right / wrong[-1]), abs=1e-3)


@pytest.mark.parametrize("row", TABLE["right"] + TABLE["wrong"], ids=lambda row: row["state"])
def test_the_tables_are_probabilities(row):
    assert sum(row["next"]) == pytest.approx(1, abs=1e-3)
    if row["state"] != "silent":
        chances = [row["outcomes"][name] for name in OUTCOMES]
        sums = [sum(chances[:7]), sum(chances[7:9]), sum(chances[9:])]
        assert sums == pytest.approx([1, 1, 1], abs=1e-3)


def test_the_model_has_the_states_of_the_file_and_no_others():
    assert MODEL.initial.tolist() == [row["initial"] for row in TABLE["right"] + TABLE["wrong"]]


def test_the_fitted_numbers_give_evidence_of_the_right_size():
    def hits(ahead, link, count):
        return [(ahead, 0.01 * k, HIT, link if k else DETACHED) for k in range(count)]

    scattered, wall = evidence(hits(2.02, DETACHED, 20)), evidence(hits(2.02, STRAIGHT, 20))
    assert 12 < scattered < 24 and 4 < wall < 0.75 * scattered
    # However badly the map fits, the right place loses a bounded amount, and then 0.01 a probe.
    assert evidence(hits(3.5, DETACHED, 100)) == pytest.approx(math.log(0.015) - 1.0, abs=0.5)
    # Off the map it loses nothing more.
    unmapped = [(0.0, 4.5, HIT, DETACHED)]
    assert evidence(unmapped * 500) == pytest.approx(evidence(unmapped * 100), abs=0.01)
    assert 0.5 < MODEL.weight(0) < 0.8 and 0.15 < MODEL.weight(100) < 0.35 and 6 < MODEL.bias < 7.5


def test_each_piece_of_wall_is_counted_once():
    floor = OccupancyMap(np.pad(np.zeros((100, 120)), 1, constant_values=100), 0.05)
    laser = Laser(floor, -math.pi, math.tau / 360, beams=360)
    odometry, counts = ScanOdometry(), []
    for turn in np.arange(0, 5 * math.tau, 0.1).tolist():
        pose = (3.0, 2.5, turn)
        if keyframe := odometry.observe(pose, laser(laser.ranges(pose)), Odometry()):
            counts.append(np.count_nonzero(keyframe.probes[:, 3] <= STRAIGHT))
    # The walls are 22 m long, and a square is 0.5 m wide. A wall can straddle two rows of them.
    assert len(counts) > 50 and counts[0] > 35 and sum(counts) < 2 * 44 + 8
