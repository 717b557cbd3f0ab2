"""Bags whose odometry stops, or whose stamps are wrong. The robot is at x = t at time t."""

import numpy as np
import pytest

from bayesfilter.robot import read_log
from logs.writers import Recording

START = 1_700_000_000
SCANS = np.arange(120) / 2 + 0.125
every_source = pytest.mark.parametrize("source", ["tf", "topic", "gyro"])


def true(t):
    return START + t


def ahead_at_first(seconds):
    return lambda t: true(t) + seconds * (t < 5)


def zero(t):
    return 0


def drive(folder, source, odometry_clock=true, scan_clock=true):
    """Each scan's stamp and x (NaN for none), and the warnings. A clock's None drops a message."""
    bag = Recording(folder, "bag")
    for t in np.arange(481) / 8:
        bag.now = 9000 + t  # The recorder has a clock of its own.
        if t in SCANS:
            bag.scan(scan_clock(t), frame="base_link")
        elif (stamp := odometry_clock(t)) is None:
            continue
        elif source == "tf":
            bag.tf(stamp, "odom", "base_link", (t, 0, 0))
        elif source == "topic":
            bag.odom(stamp, (t, 0, 0))
        else:
            bag.imu(stamp, (0, 0, 0.01), frame="base_link")
    said = []
    scans = list(read_log(bag.save(), odom="none" if source == "gyro" else None, warn=said.append))
    poses = np.array([scan.odometry or [np.nan] * 3 for scan in scans])
    x = poses[:, 2] * 100 if source == "gyro" else poses[:, 0]
    return [scan.stamp for scan in scans], x, "\n".join(said)


@every_source
@pytest.mark.parametrize("seconds", [2, 40])
def test_scans_in_a_gap_have_no_odometry(tmp_path, source, seconds):
    _, x, said = drive(tmp_path, source, lambda t: None if 10 < t < 10 + seconds else true(t))
    inside = (SCANS > 10) & (10 + seconds > SCANS)
    unseen = seconds * (SCANS > 10) if source == "gyro" else 0
    assert x == pytest.approx(np.where(inside, np.nan, SCANS - unseen), nan_ok=True)
    assert f"{2 * seconds} of 120 scans fall in a gap" in said
    assert f"from {true(10.125):.6f} to {true(9.625 + seconds):.6f}" in said


@every_source
@pytest.mark.parametrize(
    ("clock", "paired"),
    [
        (ahead_at_first(3600), 10),
        (ahead_at_first(-3600), 10),
        (ahead_at_first(20), 10),
        (lambda t: true(t) + 20, 120),
        (lambda t: true(t) - 20, 120),
        (lambda t: true(t) + 20 * (t >= 30), 60),
        (zero, 120),
        (lambda t: START, 120),
        (lambda t: 77 + t, 120),
    ],
    ids=["ahead", "behind", "a bit ahead", "early", "late", "stepping", "zero", "stuck", "uptime"],
)
def test_odometry_on_a_wrong_clock_is_paired_by_the_time_of_recording(
    tmp_path, source, clock, paired
):
    _, x, said = drive(tmp_path, source, clock)
    assert x == pytest.approx(SCANS)
    assert f"at {paired} of 120 scans" in said and "paired by the time of recording" in said


@pytest.mark.parametrize(("offset", "words"), [(4, "after"), (-4, "before")])
def test_an_offset_that_may_be_a_delay_is_believed_and_said(tmp_path, offset, words):
    _, x, said = drive(tmp_path, "tf", lambda t: true(t) + offset)
    assert x[20:100] == pytest.approx(SCANS[20:100] - offset)
    assert np.isnan(x).sum() == 6 and f" s {words} scans that were recorded with it" in said


def test_odometry_that_was_merged_in_with_other_times_of_recording_goes_by_its_stamps(tmp_path):
    bag = Recording(tmp_path, "bag")
    for t in np.arange(-60, 121) / 2:
        bag.now = 9000 + t
        if t <= 30:
            bag.odom(true(t + 30), (t + 30, 0, 0))
        if t >= 0:
            bag.scan(true(t), frame="base_link")
    scans = read_log(bag.save(), warn=pytest.fail)
    assert [scan.odometry[0] for scan in scans] == list(np.arange(121) / 2)


@every_source
@pytest.mark.parametrize("stray", [0, START + 3600])
def test_one_stray_stamp_in_the_odometry_does_no_harm(tmp_path, source, stray):
    _, x, said = drive(tmp_path, source, lambda t: stray if t == 7 else true(t))
    assert (x, said) == (pytest.approx(SCANS), "")


@every_source
@pytest.mark.parametrize("seconds", [20, 3600])
def test_the_whole_robots_clock_is_set_back(tmp_path, source, seconds):
    clock = ahead_at_first(seconds)
    stamps, x, said = drive(tmp_path, source, clock, clock)
    assert (stamps, x) == (list(map(clock, SCANS)), pytest.approx(SCANS))
    assert f"steps back from {clock(4.625):.6f} to {clock(5.125):.6f}" in said


@pytest.mark.parametrize("odometry_clock", [true, zero])
@pytest.mark.parametrize("scan_clock", [zero, lambda t: 5])
def test_scans_with_no_stamps_take_the_time_of_recording(tmp_path, odometry_clock, scan_clock):
    stamps, x, said = drive(tmp_path, "tf", odometry_clock, scan_clock)
    assert (stamps, x) == (list(9000 + SCANS), pytest.approx(SCANS))
    assert "120 of 120 scans on /scan have a stamp that is zero" in said


@pytest.mark.parametrize("when", SCANS[[0, 1, 50]])
def test_one_scan_stamped_zero_is_put_on_its_lasers_clock(tmp_path, when):
    stamps, x, said = drive(tmp_path, "tf", true, lambda t: 0 if t == when else true(t))
    assert (stamps, x) == (list(true(SCANS)), pytest.approx(SCANS))
    assert "1 of 120 scans" in said and "\n" not in said


def test_simulated_time_may_begin_at_zero(tmp_path):
    def clock(t):
        return max(t - 0.125, 0)

    stamps, _, said = drive(tmp_path, "tf", clock, clock)
    assert (stamps, said) == (list(SCANS - 0.125), "")
