"""The ROS node in another process, over DDS: transforms, latency, CPU, memory and heartbeats.

Run it in the environment of .ci/ros-env, as ``.ci/loopback DIR/bin/python benchmarks/ros_node.py``
with one of ``live``, ``hour``, ``cold`` or ``bags``. `--speed` plays faster than real time.
"""

import argparse
import math
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from bayesfilter.robot import Laser, Localizer, OccupancyMap, read_log, read_map  # noqa: E402
from bayesfilter.robot.poses import compose, relative  # noqa: E402
from robot.rooms import FLAT, TOUR, draw, odometry_along  # noqa: E402
from ros import messages  # noqa: E402
from ros.peer import SENDS, filled, running  # noqa: E402

DATA = ROOT.parent / "shared" / "data"
# Each bag's map and base frame.
BAGS = {
    "bags/pioneer_ros1/trace0.bag": ("lgfloor.yaml", "base_link"),
    "bags/pioneer_ros1/trace1.bag": ("lgfloor.yaml", "base_link"),
    "bags/stage_ros1/simpath2.bag": ("meeting.yaml", "base_footprint"),
    "bags/turtlebot4_ros2/macfirst_floor_take_2": ("mac_1st_floor_9_23.yaml", "base_footprint"),
    "field/two-lasers.bag": ("i-108_10mm.yaml", "base_footprint"),
    "field/plan1.zip": ("plan1.yaml", "base_footprint"),
    "field/plan2.zip": ("plan2.yaml", "base_footprint"),
    "field/plan3.zip": ("plan3.yaml", "base_footprint"),
}
BASES = ("base_link", "base_footprint")
AUTOSTART = ("-p", "autostart_node:=true")
# The default transform_tolerance.
AHEAD = 1.0

Event = tuple[float, str, object]
"""When to send it in seconds, the topic, and the message."""


def simulated(floor: OccupancyMap, scans: int, odometry_per_scan: int) -> Iterator[Event]:
    """Laps with a 10 Hz laser of 720 beams. The way back to each lap's start is a kidnap."""
    laser = Laser(floor, -math.pi, math.tau / 720, beams=720, std=0.02)
    rng = np.random.default_rng(0)
    steps = [(0, 0, 0), *(relative(a, b) for a, b in pairwise(odometry_along(TOUR)))]
    odometry = (0.0, 0.0, 0.0)
    yield 0.0, "tf_static", messages.transforms(0, "base_footprint", "laser", (0, 0, 0))
    for k in range(scans):
        step = np.divide(steps[k % len(TOUR)], odometry_per_scan)
        for part in range(1, odometry_per_scan + 1):
            odometry = compose(odometry, step)
            now = round(1 + 0.1 * (k + part / odometry_per_scan), 6)
            yield now, "tf", messages.transforms(now, "odom", "base_footprint", odometry)
        ranges = laser.sample(np.array([TOUR[k % len(TOUR)]]), rng)[0]
        yield now + 0.005, "scan", messages.scan(now, "laser", laser, ranges)


def recorded(reader: AnyReader) -> Iterator[Event]:
    """A bag's scans, all on one topic, and its transforms, less those of another localizer."""
    kept = [
        each
        for each in reader.connections
        if each.msgtype.endswith("/LaserScan") or each.topic in ("/tf", "/tf_static")
    ]
    for connection, nanoseconds, raw in reader.messages(kept):
        message = reader.deserialize(raw, connection.msgtype)
        if connection.msgtype.endswith("/LaserScan"):
            yield nanoseconds / 1e9, "scan", message
        elif links := [link for link in message.transforms if link.header.frame_id != "map"]:
            yield nanoseconds / 1e9, connection.topic[1:], SimpleNamespace(transforms=links)


def play(
    floor: OccupancyMap, events: Iterable[Event], speed: float, *parameters: str
) -> SimpleNamespace:
    """Send the events on time, and measure from the first scan that gets a transform."""
    arguments = *AUTOSTART, *(word for each in parameters for word in ("-p", each))
    with running(*arguments, hears=("tf", "amcl_pose", "/diagnostics")) as peer:
        peer.send("map", messages.grid(floor))
        peer.until_ready()
        node = psutil.Process(peer.process.pid)
        scans, odometry, memory = [], [], []
        start = time.perf_counter()
        cpu_at_start = sum(node.cpu_times()[:2])
        first = None
        for when, topic, source in events:
            message = filled(SENDS[topic][0](), source)
            first = when if first is None else first
            due = start + (when - first) / speed
            peer.catch_up()
            while (left := due - time.perf_counter()) > 0:
                peer.executor.spin_once(left)
            now = time.time()  # the clock of the middleware's time stamps
            peer.publishers[topic].publish(message)
            if topic == "scan":
                scans.append((messages.seconds(message.header.stamp), now))
                if len(scans) % 100 == 0:
                    memory.append(node.memory_info().rss / 1e6)
            elif topic == "tf":
                links = [link for link in message.transforms if link.header.frame_id == "odom"]
                links = [link for link in links if link.child_frame_id in BASES]
                odometry += [(messages.seconds(link.header.stamp), now) for link in links]
        end = time.perf_counter()
        cpu = (sum(node.cpu_times()[:2]) - cpu_at_start) / (end - start)
        peer.until(lambda: time.perf_counter() > end + 1)

    if not peer.heard["tf"]:
        return SimpleNamespace(text="never localized", memory=memory, poses=[])
    answers = np.array([messages.seconds(link.header.stamp) - AHEAD for link in peer.heard["tf"]])
    odometry_stamps, odometry_sent = np.array(odometry).T
    # The last scans of a recording may have no odometry after them.
    owed = [scan for scan in scans if answers[0] - 1e-5 <= scan[0] <= odometry_stamps.max()]
    latencies = []
    for stamp, sent in owed:
        nearest = np.argmin(abs(answers - stamp))
        if abs(answers[nearest] - stamp) < 1e-5:
            ready = max(sent, odometry_sent[np.argmax(odometry_stamps >= stamp)])
            latencies.append(peer.sent_at["tf"][nearest] - ready)
    median, high = 1e3 * np.percentile(latencies, [50, 99])
    text = (
        f"first transform after {answers[0] - scans[0][0]:.1f} s, then {len(latencies)} for"
        f" {len(owed)} scans; latency {median:.1f} ms at the median and {high:.1f} ms at 99%;"
        f" {cpu:.1%} of a core"
    )
    return SimpleNamespace(text=text, memory=memory, poses=peer.heard["amcl_pose"])


def live(speed: float) -> None:
    """Two minutes, with odometry at 50 Hz."""
    floor = draw(FLAT)
    print(play(floor, simulated(floor, 1200, 5), speed).text)


def hour(speed: float) -> None:
    """An hour's worth of scans."""
    floor = draw(FLAT)
    result = play(floor, simulated(floor, 36_000, 1), speed)
    print(result.text)
    print("MB after each tenth:", np.round(result.memory[35::36], 1))


def cold(_: float) -> None:
    """The heartbeat while the node compiles, and prepares a map of 200 x 120 m."""
    with tempfile.TemporaryDirectory() as cache:
        os.environ["NUMBA_CACHE_DIR"] = cache
        with running(*AUTOSTART) as peer:
            peer.until(lambda: peer.heard["bond"])
            start = time.perf_counter()
            peer.send(
                "map", messages.grid(OccupancyMap(np.tile(draw(FLAT).occupancy, (20, 20)), 0.05))
            )
            peer.until_ready()
            silence = np.diff(peer.sent_at["bond"]).max()
            print(
                f"ready after {time.perf_counter() - start:.0f} s; longest silence {silence:.2f} s"
            )


def bags(speed: float) -> None:
    """Each bag, with the poses set against those of a `Localizer` that reads the file."""
    for name, (map_name, base) in BAGS.items():
        path = DATA / name
        floor = read_map(path.with_name(map_name))
        with tempfile.TemporaryDirectory() as folder:
            if path.suffix == ".zip":
                shutil.unpack_archive(path, folder)
                path = next(Path(folder).iterdir())
            with AnyReader([path], default_typestore=get_typestore(Stores.LATEST)) as reader:
                events = list(recorded(reader))
                topics = [c.topic for c in reader.connections if c.msgtype.endswith("/LaserScan")]
            result = play(floor, events, speed, f"base_frame_id:={base}")
            if not result.poses:
                print(f"{name}: never localized, so again with follow_ambiguous")
                result = play(
                    floor, events, speed, f"base_frame_id:={base}", "follow_ambiguous:=true"
                )
            localizer = Localizer(floor)
            offline = {}
            for scan in read_log(path, scan_topics=topics):
                reading = Laser(None, *scan.geometry)(scan.ranges)
                offline[scan.stamp] = localizer.update(scan.odometry, reading, stamp=scan.stamp)
        stamps = np.array(list(offline))
        distances = []
        for message in result.poses:
            stamp = stamps[np.argmin(abs(stamps - messages.seconds(message.header.stamp)))]
            at = message.pose.pose.position
            distances.append(math.dist((at.x, at.y), offline[stamp].pose[:2]))
        median, most = 100 * np.percentile(distances or [math.nan], [50, 100])
        print(f"{name}: {result.text}; {median:.1f} cm from the file's poses, at most {most:.1f}")


if __name__ == "__main__":
    RUNS = {run.__name__: run for run in (live, hour, cold, bags)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", choices=RUNS)
    parser.add_argument("--speed", type=float, default=1.0)
    options = parser.parse_args()
    RUNS[options.run](options.speed)
