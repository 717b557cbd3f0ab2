"""Bags as recorders leave them: split, compressed, killed, zipped or damaged."""

import shutil
import sqlite3
from contextlib import closing
from zipfile import ZipFile

import pytest
import zstandard
from mcap.writer import CompressionType, IndexType, Writer

from bayesfilter.errors import BadFile
from bayesfilter.robot import read_bag_map, read_log, read_map
from logs.writers import CONTAINERS, Recording

WHOLE = [(10.125 + step / 4, step + 0.5) for step in range(12)]
ros2 = pytest.mark.parametrize("container", ["db3", "mcap"])


def recording(folder, container):
    """Three messages, and then two for each scan."""
    bag = Recording(folder, container)
    bag.static("base_link", "laser")
    bag.map([[0, 100]])
    bag.tf(10, "odom", "base_link", (0, 0, 0))
    for stamp, x in WHOLE:
        bag.scan(stamp)
        bag.tf(stamp + 0.125, "odom", "base_link", (x + 0.5, 0, 0))
    return bag


def read(path, warn=pytest.fail):
    return [(scan.stamp, scan.odometry[0]) for scan in read_log(path, warn=warn)]


def split(bag, name, count):
    """A folder of `count` parts, as a recorder that was killed leaves it."""
    folder = bag.path.with_name("parts")
    folder.mkdir()
    parts = []
    for number in range(count):
        part = slice(27 * number // count, 27 * (number + 1) // count)
        saved = bag.save(bag.path.with_name(f"{number}{bag.path.suffix}"), part)
        file = saved if saved.is_file() else next(saved.glob(f"*.{bag.container}"))
        parts.append(file.rename(folder / f"{name.format(number)}.{bag.container}"))
    return folder, parts


def as_mcap(bag, path, **options):
    """With the format's own library, and with topics that no ROS type describes."""
    ros1 = bag.container == "bag"
    with path.open("wb") as file:
        writer = Writer(file, **options)
        writer.start("ros1" if ros1 else "ros2")
        for encoding in ("unknown", "", None):
            name = "nav2_msgs/action/Spin_FeedbackMessage"
            schema = 0 if encoding is None else writer.register_schema(name, encoding, b"")
            qos = {"offered_qos_profiles": "- history: ["}
            writer.add_message(
                writer.register_channel(f"/a{encoding}", "cdr", schema, qos), 0, b"", 0
            )
        schema = writer.register_schema("sensor_msgs/msg/LaserScan", "jsonschema", b"{}")
        writer.add_message(writer.register_channel("/web", "json", schema), 0, b"{}", 0)
        channels = {}
        for topic, time, message in bag.messages:
            if topic not in channels:
                name = message.__msgtype__.replace("/msg/", "/" if ros1 else "/msg/")
                schema = writer.register_schema(name, "ros1msg" if ros1 else "ros2msg", b"")
                channels[topic] = writer.register_channel(topic, "ros1" if ros1 else "cdr", schema)
            writer.add_message(channels[topic], time, bag.encode(message), time)
        writer.finish()
    return path


def edit(folder, script):
    with closing(sqlite3.connect(folder / "run.db3")) as database:
        database.executescript(script)


@ros2
def test_a_killed_compressed_split_recording(tmp_path, container):
    folder, parts = split(recording(tmp_path, container), "run_{}", 3)
    for part in parts:
        packed = zstandard.compress(part.read_bytes())
        # The last part was being compressed.
        part.with_name(f"{part.name}.zstd").write_bytes(packed[:50] if part == parts[2] else packed)
    parts[0].unlink()
    parts[1].unlink()
    assert read(folder) == WHOLE
    (folder / f"run_3.{container}").touch()
    said = []
    assert read(folder, said.append) == WHOLE and "run_3" in said[0]


@ros2
@pytest.mark.parametrize("mode", ["FILE", "MESSAGE"])
def test_compression_with_and_without_metadata(tmp_path, container, mode):
    folder = recording(tmp_path, container).save(compression=mode)
    assert read(folder) == WHOLE
    (folder / "metadata.yaml").unlink()
    assert read(folder) == read(next(folder.iterdir())) == WHOLE


@pytest.mark.parametrize("name", ["run_{}", "run_2024-05-01-10-{0:02}-00_{0}"])
def test_the_parts_of_a_ros1_recording(tmp_path, name):
    folder, parts = split(recording(tmp_path, "bag"), name, 12)
    assert read(folder) == read(sorted(parts)) == read([*parts[::-1], parts[3]]) == WHOLE
    parts[5].unlink()
    said = []
    assert len(read(folder, said.append)) == 11 and "part 5 of the recording is missing" in said[0]
    shutil.copy(parts[0], folder / "other_0.bag")
    with pytest.raises(BadFile, match=r"name one of the bags in it: other_0\.bag"):
        read(folder)
    (tmp_path / "run.clf").touch()
    with pytest.raises(ValueError, match=r"run\.clf is not a bag"):
        read([parts[0], tmp_path / "run.clf"])


@pytest.mark.parametrize("encoding", ["unknown", ""])
def test_qos_and_definitions_make_no_difference(tmp_path, encoding):
    folder = recording(tmp_path, "db3").save()
    edit(
        folder,
        f"""
        UPDATE topics SET offered_qos_profiles = '- history: 3', type_description_hash = 'other';
        INSERT INTO topics VALUES (99, '/spin/_action/feedback', 'a/action/B', 'cdr', '', '');
        INSERT INTO message_definitions VALUES (99, 'a/action/B', '{encoding}', '', '');
        INSERT INTO messages VALUES (999, 99, 0, x'00');
        """,
    )
    assert read(folder) == WHOLE


def test_what_the_metadata_lists_is_checked(tmp_path):
    folder = recording(tmp_path, "db3").save()
    edit(folder, "DELETE FROM messages WHERE id = 4")
    said = []
    assert read(folder, said.append) == WHOLE[1:]
    assert said == [f"{folder}: lists 12 messages on /scan, but only 11 can be read"]
    (folder / "run.db3").rename(folder / "other.db3")
    with pytest.raises(BadFile, match=r"lacks run\.db3, which its metadata\.yaml lists"):
        read(folder)
    (folder / "metadata.yaml").write_bytes(b"rosbag2_bagfile_information:\n  vers")
    assert read(folder, said.append) == WHOLE[1:] and "metadata.yaml: is damaged" in said[1]


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_message_that_cannot_be_decoded_is_skipped(tmp_path, container):
    bag = recording(tmp_path, container)
    topic, time, message = bag.messages[5]
    bag.messages[5] = topic, time, bag.encode(message)[:30]
    said = []
    assert read(bag.save(), said.append) == [WHOLE[0], *WHOLE[2:]]
    assert len(said) == 1 and said[0].endswith("only 11 can be read; 1 cannot be decoded")


@pytest.mark.parametrize("container", ["bag", "mcap"], ids=["ros1", "ros2"])
@pytest.mark.parametrize(
    "options",
    [{}, {"use_chunking": False}, {"use_statistics": False}, {"index_types": IndexType.CHUNK}],
)
def test_mcap_of_either_profile_with_foreign_topics(tmp_path, container, options):
    assert read(as_mcap(recording(tmp_path, container), tmp_path / "a.mcap", **options)) == WHOLE


@pytest.mark.parametrize("compression", CompressionType)
def test_a_killed_mcap_recording_is_read_up_to_the_cut(tmp_path, compression):
    bag = recording(tmp_path, "mcap")
    path = as_mcap(bag, tmp_path / "a.mcap", chunk_size=300, compression=compression)
    content = path.read_bytes()
    counts = []
    for size in range(len(content) // 3, len(content), 211):
        path.write_bytes(content[:size])
        said = []
        *scans, _ = read(path, said.append)
        assert scans == WHOLE[: len(scans)] and "cut off" in said[0]
        counts.append(len(scans) + 1)
    assert counts == sorted(counts) and counts[0] < 8 and counts[-1] == 12


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_zipped_bag(tmp_path, container):
    path = recording(tmp_path, container).save()
    with ZipFile(tmp_path / "run.zip", "w") as archive:
        for file in [path] if path.is_file() else path.iterdir():
            archive.write(file, f"day/run/{file.name}")
            archive.writestr(f"__MACOSX/day/run/._{file.name}", "notes")
        archive.writestr("day/README.txt", "notes")
    assert read(tmp_path / "run.zip") == WHOLE
    assert read_bag_map(tmp_path / "run.zip").occupancy.tolist() == [[0, 100]]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["run.clf"], "no bag in it"),
        (["a/a_0.db3", "b/b_0.db3"], "several bags; unpack it, and name one of: a, b"),
        (["a/a_0.db3"], r"run\.zip.a.a_0\.db3: is no ROS 1, SQLite or MCAP bag"),
    ],
)
def test_a_zip_archive_that_is_not_one_bag(tmp_path, names, message):
    with ZipFile(tmp_path / "run.zip", "w") as archive:
        for name in names:
            archive.writestr(name, "text")
    with pytest.raises(BadFile, match=message):
        read(tmp_path / "run.zip")


@pytest.mark.parametrize(
    ("container", "spoil", "message"),
    [
        ("bag", lambda data: b"", "is empty"),
        ("bag", lambda data: b"version https://git-lfs", "begins with b'version https"),
        ("bag", lambda data: data.replace(b"V2.0", b"V1.2"), "version 102 is not supported"),
        ("bag", lambda data: data.replace(b"=none", b"=gzip"), "'gzip' is not supported"),
        ("db3", lambda data: data.replace(b"topics", b"tropic"), "no such table: topics"),
        ("mcap", lambda data: data[:-28] + b"\1" * 20 + data[-8:], "cannot be read"),
    ],
)
def test_only_a_cut_is_called_a_cut(tmp_path, container, spoil, message):
    path = recording(tmp_path, container).save()
    file = path if path.is_file() else path / f"run.{container}"
    file.write_bytes(spoil(file.read_bytes()))
    with pytest.raises(BadFile, match=message) as caught:
        read(path)
    assert "cut off" not in str(caught.value)


def test_a_bags_last_map_is_read_as_it_lies(tmp_path):
    bag = recording(tmp_path, "bag")
    bag.map([[0, 100, -1], [50, 120, -7]], 0.05, (1, 2, 0.5))
    bag.map([[0]], 0)
    bag.map([[99]], topic="/global_costmap/costmap")
    with pytest.warns(UserWarning, match="changes during the recording; the last is used"):
        floor = read_bag_map(bag.save())
    assert floor.occupancy.tolist() == [[0, 100, -1], [50, -1, -1]]
    assert (floor.resolution, floor.origin) == (0.05, pytest.approx((1, 2, 0.5)))


def test_each_robot_has_its_own_map(tmp_path):
    bag = recording(tmp_path, "bag")
    bag.scan(10, topic="/two/scan")
    bag.map([[100]], topic="/two/map")
    path = bag.save()
    assert read_bag_map(path, scan_topics="/scan").occupancy.tolist() == [[0, 100]]
    assert read_bag_map(path, scan_topics="/two/scan").occupancy.tolist() == [[100]]


def test_a_real_zipped_bag_holds_the_map_that_was_served(data):
    assert len(read(data / "field/plan1.zip")) == 387
    assert read_bag_map(data / "field/plan1.zip").matches(read_map(data / "field/plan1.yaml"))
