"""Inputs for the localizer's parts, made without the library's own ray caster."""

import math
import sys
from itertools import pairwise

import numpy as np

from bayesfilter.robot import Laser, OccupancyMap
from bayesfilter.robot.localization import reliability
from bayesfilter.robot.localization.hypotheses import Hypotheses
from bayesfilter.robot.localization.prepared_map import PreparedMap
from bayesfilter.robot.localization.tracker import Tracker
from bayesfilter.robot.localization.update_gate import Keyframe

MODEL = reliability.fitted()
TIGHT_COV = 1e-4 * np.eye(3)


def box(left, right, bottom, top):
    """The four walls of a rectangle, as pairs of ends."""
    corners = [(left, bottom), (right, bottom), (right, top), (left, top), (left, bottom)]
    return list(pairwise(corners))


def ring(beams=90, **options):
    """A laser that sees all round. Its first beam points backwards."""
    return Laser(None, -math.pi, math.tau / beams, beams=beams, **{"std": 0.02} | options)


def ranges(laser, walls, pose=(0, 0, 0)):
    """Where each beam first meets a wall, by solving for the crossing of two lines."""
    angles = pose[2] + laser.angle_min + laser.angle_increment * np.arange(laser.beams)
    cos, sin = np.cos(angles), np.sin(angles)
    nearest = np.full(laser.beams, np.inf)
    for start, end in np.array(walls, float) - pose[:2]:
        dx, dy = end - start
        cross = cos * dy - sin * dx + 1e-30
        length = (start[0] * dy - start[1] * dx) / cross
        along_wall = (start[0] * sin - start[1] * cos) / cross
        meets = (length > 0) & (abs(along_wall - 0.5) < 0.5 + 1e-9)
        nearest[meets] = np.minimum(nearest, length)[meets]
    return np.where(nearest < laser.range_max, nearest, np.inf)


def mapped(walls, size=(8, 8), resolution=0.05):
    """A map about the origin. The walls run along x or y, through the centres of its pixels."""
    half = np.array(size) / 2
    cells = np.zeros(np.rint(2 * half[::-1] / resolution).astype(int) + 1, int)
    for ends in np.rint((np.array(walls).reshape(-1, 2, 2) + half) / resolution).astype(int):
        (left, bottom), (right, top) = np.sort(ends.clip(0), axis=0)
        cells[bottom : top + 1, left : right + 1] = 100
    floor = OccupancyMap(cells, resolution, (*(-half - resolution / 2), 0))
    return PreparedMap(floor, 0.1, 24)


ROOM = box(-3, 3, -2, 2)
ROOM_MAP = mapped(ROOM)


def places(poses, odds=1.0, fit=0.9, silent=0.0, cov=TIGHT_COV):
    """Places whose first laser has had the share `fit` of its points on walls."""
    poses = np.array(poses, float).reshape(-1, 3)
    result = Hypotheses.fresh(poses, cov, np.log(odds) + np.zeros(len(poses)), MODEL)
    result.fits[:, 0] = fit
    result.states[:, 0, :5] = 1 - silent, 0, 0, 0, silent
    return result


def tracking(*arguments, prepared=ROOM_MAP, allowed=True, **options):
    """A tracker that has been given `places`."""
    tracker = Tracker(prepared, MODEL, allowed)
    tracker.take(places(*arguments, **options))
    return tracker


def keyframe(points=(), probes=(), pose=(0.0, 0.0, 0.0), kidnap=0.0, laser=0, std=0.02):
    points = np.array(points, float).reshape(-1, 2)
    probes = np.array(probes, float).reshape(-1, 4)
    scan = ring(4, std=std)(np.ones(4))
    return Keyframe(pose, np.zeros((3, 3)), kidnap, points, probes, scan, laser)


def points_of(walls, beams=90, pose=(0, 0, 0)):
    laser = ring(beams)
    return laser(ranges(laser, walls, pose)).points


def record(monkeypatch, module, name):
    """The arguments of each call from now on."""
    function, calls = getattr(module, name), []
    monkeypatch.setattr(module, name, lambda *given: calls.append(given) or function(*given))
    return calls


def run_as_python(monkeypatch):
    """Replace the robot's kernels by their source, so that a test can stand in for one of them."""
    modules = [each for name, each in sys.modules.items() if "_kernels.robot." in name]
    for module in modules:
        for name, each in list(vars(module).items()):
            if hasattr(each, "py_func"):
                monkeypatch.setattr(module, name, each.py_func)
