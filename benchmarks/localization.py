"""The localizer's costs that the scores of whole logs do not show.

    python benchmarks/localization.py [FOLDER]

FOLDER holds intel/, csail/ and fr079/, each with log.clf.bz2, map.yaml and reference.tum; it
defaults to ../shared/data/laser. Times are CPU time, the best of three, in yardsticks. A
longest update is that of a single run. The warehouse runs in a process of its own, whose peak
memory is read from the operating system.
"""

import copy
import math
import resource
import sys
import time
from collections import deque
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from multiprocessing import get_context
from pathlib import Path

from timing import best_times, yardstick

# isort: split
import numpy as np

from bayesfilter._math.angles import wrap
from bayesfilter.robot import (
    Laser,
    Localizer,
    OccupancyMap,
    PoseGrid,
    Status,
    read_log,
    read_map,
    read_tum,
)
from bayesfilter.robot.poses import relative


def log_row(folder, kind, unit):
    floor, scans = read_map(folder / "map.yaml"), list(read_log(folder / "log.clf.bz2"))
    lasers = {scan.geometry: Laser(floor, *scan.geometry) for scan in scans}
    fresh = Localizer(floor, filter=kind)
    fresh.warm_up()
    before = []
    while fresh.estimate.status is not Status.LOCALIZED:
        scan = scans[len(before)]
        before.append(fresh.update(scan.odometry, lasers[scan.geometry](scan.ranges)))

    def run():
        localizer = copy.copy(fresh)
        for scan in scans[len(before) :]:
            yield localizer.update(scan.odometry, lasers[scan.geometry](scan.ranges))

    # As on a robot, the timed runs keep no estimates for the garbage collector to go through.
    cpu = best_times(lambda: deque(run(), maxlen=0), repeats=3)[0] / unit
    estimates = before + list(run())
    at = {round(scan.stamp * 1e6): e for scan, e in zip(scans, estimates, strict=True)}
    stamps, poses = read_tum(folder / "reference.tum")
    found = [at[round(stamp * 1e6)] for stamp in stamps]
    off = np.array([e.pose for e in found]) - poses
    off[:, 2] = wrap(off[:, 2])
    nees = np.array([d @ np.linalg.solve(e.cov, d) for d, e in zip(off, found, strict=True)])
    localized = np.mean([e.status is Status.LOCALIZED for e in estimates])
    return (
        f"| {folder.name} | {kind} | {math.sqrt(np.mean(off[:, :2] ** 2) * 2):.4f} m"
        f" | {localized:.1%} | {np.mean(nees < 7.81):.0%} | {cpu:.1f} |"
    )


def sweep_time(folder):
    floor, scan = read_map(folder / "map.yaml"), next(read_log(folder / "log.clf.bz2"))
    prior, reading = PoseGrid.uniform(floor), Laser(floor, *scan.geometry)(scan.ranges)
    prior.innovate(reading)
    return best_times(lambda: prior.innovate(reading), repeats=3)[0]


def racks(rows, columns, rng):
    """A walled floor of 0.05 m cells, with racks of random lengths."""
    cells = np.zeros((rows, columns), np.int8)
    cells[:4] = cells[-4:] = cells[:, :4] = cells[:, -4:] = 100
    for row in range(100, rows - 100, 100):
        for start, stop in np.sort(rng.integers(100, columns - 100, 48)).reshape(-1, 2):
            cells[row : row + 24, start:stop] = 100
    return OccupancyMap(cells, 0.05)


def longest_update_while_lost(folder):
    """For a log's first 3,000 scans on 120 m by 100 m of racks, where they fit nowhere."""
    floor = racks(2000, 2400, np.random.default_rng(0))
    localizer, longest = Localizer(floor), 0.0
    localizer.warm_up()
    scans = list(islice(read_log(folder / "log.clf.bz2"), 3000))
    laser = Laser(floor, *scans[0].geometry)
    for scan in scans:
        before = time.process_time()
        estimate = localizer.update(scan.odometry, laser(scan.ranges))
        longest = max(longest, time.process_time() - before)
        assert estimate.status is not Status.LOCALIZED
    return longest


def warehouse():
    """Find a robot among racks on 200 m by 200 m, and follow it for 100 m."""
    rng = np.random.default_rng(0)
    floor, started = racks(4000, 4000, rng), time.process_time()
    localizer = Localizer(floor)
    localizer.warm_up()
    ready = time.process_time()
    laser, longest = Laser(floor, -math.pi, math.tau / 360, range_max=30, beams=360), 0.0
    for x in np.arange(50, 150, 0.05):
        pose, before = (x, 103.0, 0.0), time.process_time()
        estimate = localizer.update((x, 0, 0), laser(laser.sample(np.array([pose]), rng)[0]))
        longest = max(longest, time.process_time() - before)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return (
        f"Warehouse: {peak / (1e6 if sys.platform == 'darwin' else 1e3):.0f} MB at the peak,"
        f" {ready - started:.1f} s to prepare, {longest:.3f} s for the longest update; it ends"
        f" {estimate.status}, {math.hypot(*relative(pose, estimate.pose)[:2]):.3f} m off."
    )


def main(data):
    unit = yardstick()
    print(f"One yardstick is {unit:.3f} s.\n")
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        print(pool.submit(warehouse).result())
    longest = longest_update_while_lost(data / "intel")
    print(f"Lost on 120 m by 100 m: {longest:.3f} s, or {longest / unit:.2f} yardsticks, at most.")
    print(f"A sweep of all of csail: {sweep_time(data / 'csail') / unit:.2f} yardsticks.\n")
    print("| log | filter | RMSE | localized | in the 95% bound | CPU once localized |")
    print("|---|---|---|---|---|---|")
    for kind in ("grid", "particles"):
        for name in ("intel", "csail", "fr079"):
            print(log_row(data / name, kind, unit), flush=True)


if __name__ == "__main__":
    default = Path(__file__).resolve().parents[2] / "shared" / "data" / "laser"
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else default)
