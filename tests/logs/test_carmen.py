import bz2
import gzip
import math
import tracemalloc
from contextlib import suppress

import numpy as np
import pytest

from bayesfilter.errors import BadFile
from bayesfilter.robot import read_log
from logs.writers import flaser, robotlaser

RANGES = np.round(np.linspace(1, 4, 180), 2)
ODOM = "ODOM 1.0 2.0 0.5 0.0 0.0 0.0 9.5 host 0.25\n"
LOG = "# a log\nPARAM robot_width 0.5\n" + "".join(
    ODOM + flaser(10 + k, RANGES + k, (k, 2, 0.5)) for k in range(3)
)


@pytest.fixture
def read(tmp_path):
    def read(content, name="run.clf", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_log(tmp_path / name, **{"warn": pytest.fail, **options}))

    return read


def plain(scans):
    return [(*scan[:2], scan.ranges.tolist(), scan.geometry) for scan in scans]


@pytest.mark.parametrize(
    ("beams", "resolution", "first", "last"),
    [
        (180, None, -90, 89),
        (181, None, -90, 90),
        (360, None, -90, 89.5),
        (361, None, -90, 90),
        (401, None, -50, 50),
        (541, None, -135, 135),
        (360, 0.5, -90, 89.5),
        (201, 0.5, -50, 50),
        (1081, 0.25, -135, 135),
    ],
)
def test_flaser_angles(read, beams, resolution, first, last):
    name = "front" if resolution else "rear"
    param = f"PARAM laser_{name}_laser_resolution {resolution} 0.1 host 0.1\n"
    start, step, *_ = read(param + flaser(1, [2] * beams))[0].geometry
    assert np.degrees([start, start + step * (beams - 1)]) == pytest.approx([first, last])


@pytest.mark.parametrize("value", ["0,5", "0", "nan", ""])
def test_a_resolution_that_is_no_angle(read, value):
    with pytest.raises(BadFile, match="line 1: laser_front_laser_resolution must be an angle"):
        read(f"PARAM laser_front_laser_resolution {value}\n" + flaser(1, [2] * 180))


@pytest.mark.parametrize("line", [flaser, robotlaser])
def test_the_stamp_the_robots_pose_and_the_mount(read, line):
    (scan,) = read(line(1134864693.695181, RANGES, (1, 2, 1.5), (0.2, -0.1, 0.5)))
    assert (scan.stamp, scan.odometry) == (1134864693.695181, (1, 2, 1.5))
    assert scan.geometry.mount == (0.2, -0.1, 0.5)
    assert scan.ranges.tolist() == RANGES.tolist()


@pytest.mark.parametrize(("top", "ceiling"), [(30, 30), (81.92, 81.91), (81.9, 81.83)])
def test_robotlaser_states_its_geometry(read, top, ceiling):
    (scan,) = read(robotlaser(1, [1, 29.9, ceiling], top=top, remissions=[7, 8]))
    assert scan.geometry[:4] == (-2, 0.02, 0, min(top, 80))
    assert scan.ranges.tolist() == [1, 29.9, math.inf]


@pytest.mark.parametrize(("ceiling", "repeats"), [(81.83, 1), (81.91, 1), (50, 1), (8.19, 9)])
def test_the_ceiling_is_no_return(read, ceiling, repeats):
    ranges = [*RANGES[repeats + 1 :], 0.9 * ceiling, *[ceiling] * repeats]
    scans = read(flaser(1, [ceiling, *RANGES[1:]]) + flaser(2, ranges))
    assert [np.isposinf(scan.ranges).sum() for scan in scans] == [1, repeats]
    assert scans[0].geometry == scans[1].geometry


def test_the_farthest_wall_of_a_parked_robot_is_no_ceiling(read):
    scans = read("".join(flaser(k, RANGES * 3) for k in range(50)))
    assert np.isfinite([scan.ranges for scan in scans]).all()


@pytest.mark.parametrize("heading", [0.0, math.pi])
def test_rounded_poses_give_one_geometry(read, heading):
    poses = np.random.default_rng(0).uniform(-3, 3, (200, 3))
    scans = read("".join(flaser(1, [1, 2], pose, (0.123455, 0, heading)) for pose in poses))
    assert len({scan.geometry for scan in scans}) == 1


def test_laser_poses_that_are_not_fixed_to_the_robot(read):
    with pytest.raises(BadFile, match=r"line 65: FLASER .* use the raw log"):
        read("".join(flaser(k, [1, 2], mount=(k / 10, 0, 0)) for k in range(99)))


def test_file_order_is_kept_when_stamps_run_backwards(read):
    stamps = [5, 3, 3, 4]
    assert [scan.stamp for scan in read("".join(flaser(t, RANGES) for t in stamps))] == stamps


@pytest.mark.parametrize("lag", [0, 0.003])
@pytest.mark.parametrize("forms", [(flaser, robotlaser), (robotlaser, flaser)])
def test_a_scan_in_both_forms_counts_once(read, forms, lag):
    lines = [
        form(k + lag * (form is flaser), RANGES, (k // 3, 0, 0))
        for k in range(30)
        for form in forms
    ]
    scans = read("".join(lines) + flaser(30, RANGES, (50, 0, 0)))
    assert [scan.stamp for scan in scans] == list(range(31))
    assert {scan.geometry.angle_min for scan in scans[:-1]} == {-2}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("run.clf.gz", gzip.compress(LOG.encode())),
        ("RUN.BZ2", bz2.compress(LOG.encode())),
        ("café 1.log", "\ufeff" + LOG[LOG.index("FLASER") :].replace("\n", "\r\n\r\n")),
        ("unended.clf", LOG.rstrip()),
        ("spaced.clf", LOG.replace(" ", " \t").replace("\n", " # note\n  ")),
        ("lower.clf", LOG.lower()),
        ("numbers.clf", LOG.replace(" 2.000000 ", " 2 ").replace(" 0.500000 ", " +5e-1 ")),
        ("latin.clf", b"# H\xe4hnel\n" + LOG.encode()),
        ("others.clf", LOG + "TRUEPOS 1 2 3 4 5 6 7.0 host 8.0\nSYNC tag\n"),
    ],
    ids=range(9),
)
def test_a_log_as_people_save_it(read, name, content):
    assert plain(read(content, name)) == plain(read(LOG))


def test_a_log_cut_anywhere_in_its_last_lines(read):
    start = LOG.rindex("ODOM")
    for end in [*range(start + 1, start + 60), *range(len(LOG) - 90, len(LOG) - 5)]:
        if start + len(ODOM) - 5 < end <= start + len(ODOM):
            continue  # nothing shows a cut in the last number of a line
        said = []
        assert plain(read(LOG[:end], warn=said.append)) == plain(read(LOG))[:2]
        line = LOG[:end].count("\n") + 1
        assert len(said) == 1, LOG[start:end]
        assert f"cut off in line {line}; the last whole scan is stamped 11.000000" in said[0]


def test_a_cut_is_a_warning_by_default(tmp_path):
    (tmp_path / "run.clf").write_text(LOG[:-200], encoding="utf-8")
    with pytest.warns(UserWarning, match="cut off in line 8"):
        assert len(list(read_log(tmp_path / "run.clf"))) == 2


@pytest.mark.parametrize("module", [gzip, bz2])
def test_cut_and_damaged_compressed_logs(read, module):
    ranges = np.random.default_rng(0).uniform(1, 9, (400, 180))
    text = "".join(flaser(k, row) for k, row in enumerate(ranges))
    packed, said = module.compress(text.encode(), 1), []
    scans = read(packed[: len(packed) * 3 // 4], warn=said.append)
    assert 150 < len(scans) < 310
    assert plain(scans) == plain(read(text))[: len(scans)]
    assert f"cut off after line {len(scans)};" in said[0]
    with pytest.raises(BadFile, match="before its first whole scan"):
        read(packed[:40])
    with pytest.raises(BadFile, match=r"run\.clf"):
        read(packed[:5000] + bytes(50) + packed[5050:])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no messages at all"),
        ("PARAM a 1\n" + ODOM * 3 + "RAWLASER1 0\n", "no scans .*3 ODOM, 1 PARAM, 1 RAWLASER1"),
        (LOG + "FLASER 2 1.0 2.0 5.0 host 5.0\n", "line 9: FLASER has no poses .* unlike"),
        ("FLASER 2 1.0 2.0 5.0 host 5.0\n" + flaser(6, RANGES), "line 2: FLASER has poses, unlike"),
        ("FLASER 2 1.0 2.0 5.0 6.0 0.5", "cut off in line 1"),
        (LOG.replace(" 1.02 ", " "), "line 4: FLASER with 180 ranges needs 190 fields.* has 189"),
        (LOG.replace(" 1.02 ", " 1,02 "), "line 4: FLASER has a word .*1,02"),
        (LOG[:-400] + "\n" + LOG, "line 8: FLASER"),
        (LOG + flaser(1, RANGES, (math.nan, 0, 0)), "line 9: FLASER has poses that are not finite"),
        (flaser(math.inf, RANGES), "line 1: FLASER has the timestamp inf"),
        (LOG.replace("FLASER 180", "FLASER 9999999999"), "line 4: .* 2 to 100,000"),
        (robotlaser(1, RANGES).replace(" 0.02 ", " 1.0 "), "no scan in radians"),
        (robotlaser(1, RANGES, top=0), "maximum range of 0"),
        ("x" * 1_100_000, "line 1: over 1,000,000 characters"),
    ],
    ids=range(14),
)
def test_what_is_wrong_is_said(read, content, message):
    with pytest.raises(BadFile, match=rf"run\.clf.*{message}"):
        read(content)


def test_bag_options_are_refused(read):
    with pytest.raises(ValueError, match="not a bag"):
        read(LOG, scan_topics=["/scan"])


def test_memory_does_not_grow_with_the_log(read, tmp_path):
    read(LOG)
    peaks = []
    for scans in (3000, 9000):
        (tmp_path / "long.clf").write_text(flaser(1, RANGES) * scans, encoding="utf-8")
        tracemalloc.start()
        assert sum(1 for _ in read_log(tmp_path / "long.clf")) == scans
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_progress_follows_the_scans(read):
    shares = []
    read(flaser(1, RANGES) * 2000, progress=shares.append)
    assert shares == pytest.approx(np.arange(2000) / 2000, abs=0.03)


def test_scans_with_no_poses_have_no_odometry(read):
    said = []
    scans = read("FLASER 2 1.0 2.0 5.0 host 5.0\nFLASER 2 1.5 2.5 6.0 host 6.0\n", warn=said.append)
    found = [(scan.stamp, scan.odometry, scan.ranges.tolist()) for scan in scans]
    assert found == [(5, None, [1, 2]), (6, None, [1.5, 2.5])]
    assert len(said) == 1 and "by scans alone" in said[0]


def test_odometry_can_be_declined(read):
    [scan] = read(flaser(1, RANGES, (1, 2, 0), (0.25, 0, 0)), odom="none")
    assert (scan.odometry, scan.geometry.mount) == (None, (0.25, 0, 0))


def damaged(rng):
    """A log with a few of its words, or of its bytes, changed."""
    text = ODOM + flaser(1, [1, 2, 3]) + robotlaser(2, [1, 2, 3], remissions=[4]) + ODOM
    odd = [*b"nan inf -inf 1e308 -1 0 2.5 1e9 # - . FLASER \xff \0".split(), b"", b"\n", b"\r"]
    split = b" " if rng.random() < 0.7 else b""
    pieces = text.encode().split(b" ") if split else [each.encode() for each in text]
    for index in rng.integers(len(pieces), size=rng.integers(1, 4)):
        pieces[index] = odd[rng.integers(len(odd))]
    return split.join(pieces)[: None if rng.random() < 0.7 else rng.integers(len(text))]


@pytest.mark.filterwarnings("error")
def test_a_damaged_log_gives_sound_scans_or_a_message(read):
    rng, sound = np.random.default_rng(0), 0
    for _ in range(1000):
        with suppress(BadFile):
            for scan in read(damaged(rng), warn=len):
                numbers = scan.stamp, *scan.odometry, *scan.geometry[:4], *scan.geometry.mount
                assert np.isfinite(numbers).all() and 0 < len(scan.ranges) < 6
                sound += 1
    assert 200 < sound < 1800


@pytest.mark.parametrize(("name", "ceiling"), [("csail", 81.91), ("fr079", 81.91)])
def test_real_logs(data, name, ceiling):
    path = data / "laser" / name / "log.clf.bz2"
    lines = bz2.decompress(path.read_bytes()).splitlines()
    rows = np.array([line.split()[2:-2] for line in lines if line.startswith(b"FLASER")], float)
    scans = list(read_log(path))
    ranges = np.where(rows[:, :-7] == ceiling, np.inf, rows[:, :-7])
    assert np.array_equal([scan.ranges for scan in scans], ranges)
    assert np.array_equal([(*scan.odometry, scan.stamp) for scan in scans], rows[:, -4:])
    assert len({scan.geometry for scan in scans}) == 1
