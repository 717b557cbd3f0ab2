import math

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from bayesfilter.errors import BadFile
from bayesfilter.robot import read_tum
from bayesfilter.robot.logs.tum import Trajectory, tum_line
from bayesfilter_sim.metrics.trajectory import compare


def test_a_line():
    assert tum_line(976052892.4424, (1.5, -2, math.pi / 2)) == (
        "976052892.442400 1.500000 -2.000000 0 0 0 0.707106781 0.707106781\n"
    )


def test_a_file_as_people_save_it(tmp_path):
    tilted = " ".join(map(str, Rotation.from_euler("ZYX", [-2.5, 0.2, 0.1]).as_quat()))
    text = f"\ufeff# t x y z\r\n\r\n2\t1  2 0 0 0 1 0 \r\n1.5e0 3 4 9 {tilted} # é"
    (tmp_path / "a.tum").write_bytes(text.encode())
    stamps, poses = read_tum(tmp_path / "a.tum")
    assert stamps.tolist() == [2, 1.5]
    assert poses == pytest.approx(np.array([[1, 2, math.pi], [3, 4, -2.5]]))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 2 3 0.5", "line 2: expected 8 numbers"),
        ("1 2,5 3 0 0 0 0 1", "line 2: expected 8 numbers"),
        ("1 nan 3 0 0 0 0 1", "line 2: a number is not finite"),
        ("1 2 3 0 0 0 0 0", "line 2: the quaternion .* length 0"),
        ("1" * 20_000, "line 2: the line is longer"),
        ("", "holds no poses"),
    ],
    ids=range(6),
)
def test_a_bad_line_is_named(tmp_path, line, message):
    (tmp_path / "a.tum").write_text(f"# poses\n{line}\n", encoding="utf-8")
    with pytest.raises(BadFile, match=rf"a\.tum.*{message}"):
        read_tum(tmp_path / "a.tum")


def test_errors_pair_the_nearest_stamps_in_any_order():
    stamps = np.array([3.0, 1.0, 1.008, 2.0, 4.0])
    poses = np.array([[0, 0, 3.1], [9, 9, 0], [3, 4, 0], [9, 9, 0], [9, 9, 0]])
    reference = Trajectory(np.array([1.005, 2.02, 3]), np.array([[0, 0, 0], [0] * 3, [0, 0, -3.1]]))
    errors = compare(Trajectory(stamps, poses), reference)
    turn = math.degrees(math.tau - 6.2)
    assert errors == pytest.approx((2, 12.5**0.5, 2.5, 5, turn / 2**0.5, turn / 2, turn, 1))
    assert compare(Trajectory(stamps + 50, poses), reference) is None
