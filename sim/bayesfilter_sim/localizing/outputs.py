"""The files that a run writes."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from bayesfilter.output import check_distinct
from bayesfilter.robot.logs.bag_names import bag_at, is_bag_file
from bayesfilter.robot.logs.tum import tum_line
from bayesfilter_sim.replay import Step

PLOT_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


class Format(NamedTuple):
    """A file with one line for each scan."""

    header: str
    line: Callable[[Step], str]


def _csv_line(step: Step) -> str:
    x, y, heading = step.estimate.pose
    (xx, xy, xh), (_, yy, yh), (_, _, hh) = step.estimate.cov.tolist()
    return (
        f"{step.scan.stamp:.6f},{x:.6f},{y:.6f},{heading:.6f},"
        f"{xx:.9g},{xy:.9g},{xh:.9g},{yy:.9g},{yh:.9g},{hh:.9g},{step.estimate.status}\n"
    )


TUM = Format("", lambda step: tum_line(step.scan.stamp, step.estimate.pose))
CSV = Format(
    "stamp,x,y,heading,cov_xx,cov_xy,cov_xh,cov_yy,cov_yh,cov_hh,status\n",
    _csv_line,
)


def check_outputs(outputs: dict[str, Path], inputs: Iterable[Path]) -> None:
    """Refuse outputs, given by their options, that cannot be made or would destroy a file."""
    plot = outputs.get("--plot")
    if plot and plot.suffix.lower() not in PLOT_SUFFIXES:
        raise ValueError(f"--plot {plot} must end in one of {', '.join(PLOT_SUFFIXES)}")
    check_distinct(outputs, inputs)


def files_of(log: Path) -> Iterator[Path]:
    """The log, and the other files of its recording."""
    yield log
    if bag := bag_at(log):
        for file in (bag if bag.is_dir() else bag.parent).iterdir():
            if is_bag_file(file.name):
                yield file
