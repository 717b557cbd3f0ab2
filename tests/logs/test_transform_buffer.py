"""The transform buffer, against matrices and scipy's interpolation of rotations."""

import tracemalloc
from types import SimpleNamespace as Fields

import numpy as np
import pytest
from scipy.spatial.transform import Rotation, Slerp

from bayesfilter.robot.logs.transform_buffer import NoTransform, NoTransformYet, TransformBuffer
from bayesfilter.robot.logs.transforms import Transform


def matrix(transform):
    result = np.eye(4)
    result[:3, :3] = Rotation.from_quat(transform[3:]).as_matrix()
    result[:3, 3] = transform[:3]
    return result


def driving(stamps):
    buffer = TransformBuffer()
    for stamp in stamps:
        buffer.add("odom", "base", stamp, Transform(x=stamp))
    return buffer


@pytest.mark.parametrize("seed", range(5))
def test_any_two_frames_are_joined_at_a_stamp(seed):
    rng = np.random.default_rng(seed)
    early, late, laser, dock = (
        Transform(*rng.normal(size=3), *Rotation.from_quat(rng.normal(size=4)).as_quat())
        for _ in range(4)
    )
    buffer = TransformBuffer()
    buffer.add("/odom", "base", 3.0, late)
    buffer.add("odom", "/base", 1.0, early)
    buffer.join("base", "laser", laser)
    buffer.join("odom", "dock", dock)
    turn = Slerp([1, 3], Rotation.from_quat([early[3:], late[3:]]))(1.5).as_quat()
    base = matrix([*(0.75 * np.array(early[:3]) + 0.25 * np.array(late[:3])), *turn])
    poses = {"odom": np.eye(4), "base": base, "laser": base @ matrix(laser), "dock": matrix(dock)}
    for target in poses:
        for source in poses:
            expected = np.linalg.inv(poses[target]) @ poses[source]
            assert matrix(buffer.lookup(target, f"/{source}", 1.5)) == pytest.approx(expected)
    assert buffer.lookup("odom", "base") == late
    assert buffer.lookup("base", "laser", 99.0) == laser


def test_a_failed_lookup_says_whether_to_wait():
    buffer = driving([1, 2, 6])
    for source, stamp, kind, cause in [
        ("base", 6.5, NoTransformYet, "odom -> base is known only until 6.0"),
        ("laser", 1.5, NoTransformYet, "no transforms join 'laser' to 'odom'"),
        ("base", 0.5, NoTransform, "only from 1.0"),
    ]:
        with pytest.raises(NoTransform, match=cause) as caught:
            buffer.lookup("odom", source, stamp)
        assert caught.type is kind
    assert [buffer.lookup("odom", "base", t).x for t in (1, 3, 6)] == [1, 3, 6]


def test_a_link_recovers_from_a_clock_that_was_ahead():
    buffer = driving([3600, 3601, 2, 3])
    assert buffer.lookup("odom", "base", 2.5).x == 2.5
    assert buffer.lookup("odom", "base").x == 3


def test_clearing_keeps_static_links_and_a_loop_ends():
    buffer = driving([1])
    buffer.join("base", "laser", Transform(x=2))
    buffer.clear()
    assert buffer.lookup("laser", "base").x == -2
    buffer.join("laser", "base", Transform(x=-2))
    with pytest.raises(NoTransformYet):
        buffer.lookup("odom", "base")


def test_messages_add_their_valid_transforms():
    def stamped(child, w):
        header = Fields(frame_id="/odom", stamp=Fields(sec=4, nanosec=500_000_000))
        pose = Fields(translation=Fields(x=1, y=2, z=3), rotation=Fields(x=0, y=0, z=0, w=w))
        return Fields(header=header, child_frame_id=child, transform=pose)

    buffer = TransformBuffer()
    message = Fields(transforms=[stamped("base", 1), stamped("arm", 0), stamped("odom", 1)])
    assert buffer.add_message(message) == 2
    assert buffer.lookup("odom", "base", 4.5) == Transform(1, 2, 3)
    buffer.add_message(message, static=True)
    assert buffer.lookup("odom", "base", 99) == Transform(1, 2, 3)


def test_memory_is_flat_while_frames_come_and_go():
    buffer = TransformBuffer()
    buffer.join("base", "laser", Transform())
    sizes = []
    tracemalloc.start()
    for start in (0, 3000):
        for step in range(start, start + 3000):
            buffer.add("odom", "base", step / 50, Transform(x=step / 50))
            buffer.add("laser", f"tag{step}", step / 50, Transform())
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] < 1.1 * sizes[0]
    assert buffer.lookup("odom", "laser", 111.111).x == pytest.approx(111.111)
