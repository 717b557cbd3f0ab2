"""The robot's last pose in a small YAML file, to start from after a restart."""

from pathlib import Path

import yaml

from bayesfilter.output import replacing
from bayesfilter.robot.poses import Pose, as_pose

KEYS = ("x", "y", "yaw")


def save_pose(path: Path, pose: Pose) -> None:
    """Replace the file whole, so that a power cut leaves the old pose or the new one."""
    text = yaml.safe_dump(dict(zip(KEYS, map(float, pose), strict=True)))
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def load_pose(path: Path) -> Pose:
    """Raises OSError or ValueError if the file holds no pose."""
    try:
        saved = yaml.safe_load(path.read_bytes())
        return as_pose("the saved pose", [float(saved[key]) for key in KEYS])
    except (yaml.YAMLError, KeyError, TypeError):
        raise ValueError(f"{path} must hold x, y and yaw") from None
