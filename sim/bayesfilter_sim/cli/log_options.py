"""The options of the commands that read a robot's log."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

Triple = tuple[float, float, float] | None


def file_option(name: str, text: str) -> Any:
    return Option(name, metavar="FILE", help=text)


def _bag(name: str, metavar: str | None, text: str) -> Any:
    panel = "Bags, only where a bag leaves a choice"
    return Option(name, metavar=metavar, help=text, rich_help_panel=panel)


Logs = Annotated[
    list[Path],
    Argument(
        metavar="LOG...",
        help="A CARMEN log (plain, .gz, .bz2), or a ROS bag: its file, folder, zip or parts.",
    ),
]
Plot = Annotated[Path | None, file_option("--plot", "The path on the map: PNG, SVG or PDF.")]
ScanTopics = Annotated[
    list[str] | None, _bag("--scan-topic", "TOPIC", "The laser. Repeat it to use several.")
]
Odom = Annotated[
    str | None,
    _bag(
        "--odom",
        "SOURCE",
        "An odometry or IMU topic, PARENT:CHILD in /tf, none (no wheels) or scans.",
    ),
]
BaseFrame = Annotated[str | None, _bag("--base-frame", "FRAME", "The frame whose pose is written.")]
Mount = Annotated[
    Triple, _bag("--mount", "X Y HEADING", "The laser's pose on the base, instead of /tf.")
]
UpsideDown = Annotated[bool, _bag("--upside-down", None, "The laser at --mount is upside down.")]
