"""The node's parameters, under AMCL's names."""

import math
from dataclasses import dataclass, fields, replace
from fnmatch import fnmatchcase
from typing import Any, Literal

DRIVES: dict[str, Literal["differential", "omni"]] = {
    "nav2_amcl::DifferentialMotionModel": "differential",
    "nav2_amcl::OmniMotionModel": "omni",
    # The names before Humble, which remain in many files.
    "differential": "differential",
    "omnidirectional": "omni",
}
CHOICES = {"robot_model_type": tuple(DRIVES), "relocalize": ("anywhere", "on request")}
# AMCL's tuning, which has no counterpart here.
UNUSED = (
    "alpha[1-5]",
    "beam_skip_*",
    "do_beamskip",
    "freespace_downsampling",
    "lambda_short",
    "laser_likelihood_max_dist",
    "laser_model_type",
    "max_beams",
    "max_particles",
    "min_particles",
    "pf_*",
    "recovery_alpha_*",
    "resample_interval",
    "sigma_hit",
    "update_min_*",
    "z_*",
)
# A stamp holds its seconds in 32 bits, so the tolerance that is added to it needs a limit.
MAX_TOLERANCE = 3600.0


@dataclass(frozen=True)
class Settings:
    """docs/ros.md describes each one."""

    global_frame_id: str = "map"
    odom_frame_id: str = "odom"
    base_frame_id: str = "base_footprint"
    scan_topic: str = "scan"
    map_topic: str = "map"
    first_map_only: bool = False
    tf_broadcast: bool = True
    transform_tolerance: float = 1.0
    set_initial_pose: bool = False
    initial_pose_x: float = 0.0
    initial_pose_y: float = 0.0
    initial_pose_z: float = 0.0
    initial_pose_yaw: float = 0.0
    always_reset_initial_pose: bool = False
    initialize_at_saved_pose: bool = False
    saved_pose_filepath: str = ""
    save_pose_rate: float = 0.5
    laser_min_range: float = -1.0
    laser_max_range: float = 100.0
    robot_model_type: str = "nav2_amcl::DifferentialMotionModel"
    bond_heartbeat_period: float = 0.1
    autostart_node: bool = False
    follow_ambiguous: bool = False
    relocalize: Literal["anywhere", "on request"] = "anywhere"

    def with_parameter(self, name: str, value: Any) -> "Settings":
        """These settings with one of `PARAMETERS` changed. A bad value raises ValueError."""
        field = PARAMETERS[name]
        if field.type is float:
            if type(value) not in (int, float) or not math.isfinite(value):
                raise ValueError(f"{name} must be a finite number, but is {value!r}")
            value = float(value)
        elif field.type is bool:
            if not isinstance(value, bool):
                raise ValueError(f"{name} must be true or false, but is {value!r}")
        elif not isinstance(value, str) or (field.default and not value.strip("/")):
            raise ValueError(f"{name} must be a name, but is {value!r}")

        if name in CHOICES and value not in CHOICES[name]:
            raise ValueError(f"{name} must be one of {CHOICES[name]}, but is {value!r}")
        if name == "transform_tolerance" and not 0 <= value <= MAX_TOLERANCE:
            raise ValueError(f"{name} must be from 0 to {MAX_TOLERANCE:g} s, but is {value!r}")
        if name.endswith("_frame_id"):
            value = value.lstrip("/")
        return replace(self, **{field.name: value})


PARAMETERS = {
    field.name.replace("initial_pose_", "initial_pose."): field for field in fields(Settings)
}


def is_unused(name: str) -> bool:
    """Whether this is a parameter of AMCL's that is accepted, and changes nothing."""
    return any(fnmatchcase(name, pattern) for pattern in UNUSED)
