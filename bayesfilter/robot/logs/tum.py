"""TUM trajectories: one ``t x y z qx qy qz qw`` to a line."""

import math
import os
from array import array
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bayesfilter.errors import BadFile
from bayesfilter.protocols import Array
from bayesfilter.robot.logs.transforms import Transform
from bayesfilter.robot.poses import Pose

MAX_LINE = 10_000


class Trajectory(NamedTuple):
    """Stamps (N,) in seconds and poses (N, 3) of x, y and heading, in the file's order."""

    stamps: Array
    poses: Array


def read_tum(path: str | os.PathLike[str]) -> Trajectory:
    """Read a trajectory, dropping height, roll and pitch."""
    values = array("d")
    with Path(path).open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE + 1), ""), 1):
            try:
                if len(line) > MAX_LINE:
                    raise ValueError(f"the line is longer than {MAX_LINE:,} characters")
                if words := line.partition("#")[0].split():
                    values.extend(_row(words))
            except ValueError as error:
                raise BadFile(f"{path}, line {number}: {error}") from None
    if not values:
        raise BadFile(f"{path}: holds no poses")
    rows = np.array(values).reshape(-1, 4)
    return Trajectory(rows[:, 0], rows[:, 1:])


def tum_line(stamp: float, pose: Pose) -> str:
    """One line of a TUM file, with its line end."""
    x, y, heading = pose
    qz, qw = math.sin(heading / 2), math.cos(heading / 2)
    return f"{stamp:.6f} {x:.6f} {y:.6f} 0 0 0 {qz:.9f} {qw:.9f}\n"


def _row(words: list[str]) -> tuple[float, float, float, float]:
    try:
        stamp, _, _, _, qx, qy, qz, qw = numbers = [float(word) for word in words]
    except ValueError:
        found = " ".join(words)[:100]
        raise ValueError(
            f"expected 8 numbers between spaces (t x y z qx qy qz qw), but found {found!r}"
        ) from None
    if not all(map(math.isfinite, numbers)):
        raise ValueError("a number is not finite")
    if not 0.9 < (length := math.hypot(qx, qy, qz, qw)) < 1.1:
        raise ValueError(f"the quaternion qx qy qz qw has length {length:.3g}, not 1")
    return stamp, *Transform(*numbers[1:]).flat()
