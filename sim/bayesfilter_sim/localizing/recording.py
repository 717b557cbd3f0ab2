"""The log that `localize` or `map` reads, with its messages worded for the command line."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bayesfilter.robot import LoggedScan, read_log
from bayesfilter.robot.logs.bag_names import bag_at, is_bag_file
from bayesfilter_sim.localizing.console import progress_bar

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


class Recording:
    """A log in one or more `parts`. `options` go to `read_log`."""

    def __init__(self, parts: list[Path], **options: Any) -> None:
        self.parts = parts
        self.path = parts[0]
        self.options = options
        self.warnings: list[str] = []

    @contextmanager
    def scans(self, label: str) -> Iterator[Iterator[LoggedScan]]:
        """Give the scans, and show a progress bar with this label as the block reads them."""
        try:
            with progress_bar(label) as progress:
                yield read_log(self.parts, progress=progress, warn=self.warn, **self.options)
        except ValueError as error:
            raise ValueError(_with_flags(str(error))) from error

    def warn(self, message: str) -> None:
        """Print a warning once. A bag that is also read for its map gives some twice."""
        warning = _with_flags(message)
        if warning not in self.warnings:
            self.warnings.append(warning)
            print(f"warning: {warning}", file=sys.stderr)

    def files(self) -> Iterator[Path]:
        """The parts, and the other files of their bag."""
        for part in self.parts:
            yield part
            if bag := bag_at(part):
                folder = bag if bag.is_dir() else bag.parent
                yield from (file for file in folder.iterdir() if is_bag_file(file.name))


def _with_flags(message: str) -> str:
    """Replace each argument of `read_log` by its flag: `odom="scans"` becomes --odom scans."""

    def flag(match: re.Match[str]) -> str:
        name, value = match.groups()
        return f"{FLAGS[name]} {value.replace(',', '')}" if value else FLAGS[name]

    return _ARGUMENT.sub(flag, message)
