"""Rewording the log reader's messages for the command line."""

import re

FLAGS = {
    "scan_topics": "--scan-topic",
    "odom": "--odom",
    "base_frame": "--base-frame",
    "mount": "--mount",
    "upside_down": "--upside-down",
    "read_map": "--map",
}
# `name`, `name="value"` or `name=(a, b, c)`
_ARGUMENT = re.compile(rf'`({"|".join(FLAGS)})(?:=["(]([^`]*)[")])?`')


def with_flags(message: str) -> str:
    """Replace each argument of `read_log` by its flag: `odom="scans"` becomes --odom scans."""

    def flag(match: re.Match[str]) -> str:
        name, value = match.groups()
        return f"{FLAGS[name]} {value.replace(',', '')}" if value else FLAGS[name]

    return _ARGUMENT.sub(flag, message)
