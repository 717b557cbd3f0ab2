"""``bayesfilter watch``: a scenario in a live window."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bayesfilter_sim.scenario.catalog import DEFAULT

LEAST_SIZE = (320, 200)
MOST_SIZE = (7680, 4320)


def command(
    scenario: Annotated[
        str, Argument(help="A scenario file, or a name from `bayesfilter list`.")
    ] = DEFAULT,
    seed: Annotated[int | None, Option(metavar="N", min=0, help="In place of the file's.")] = None,
    frames: Annotated[
        int | None, Option(metavar="N", min=0, help="Run N simulation steps, then exit.")
    ] = None,
    record: Annotated[
        Path | None,
        Option(metavar="FILE", help="The last frame as .png, or all of it as .gif or .mp4."),
    ] = None,
    size: Annotated[str, Option(metavar="WxH", help="The window's size in pixels.")] = "1280x720",
    speed: Annotated[
        float, Option(metavar="X", min=0.01, max=1000, help="Times as fast as real time.")
    ] = 1.0,
    projector: Annotated[
        bool, Option("--projector", help="A light theme with large text.")
    ] = False,
) -> None:
    """Watch filters localize a robot, and interfere. Press H in the window for its controls."""
    from bayesfilter_sim.viewer import watch

    watch(
        scenario,
        seed=seed,
        frames=frames,
        record=record,
        size=_pixels(size),
        speed=speed,
        projector=projector,
    )


def _pixels(size: str) -> tuple[int, int]:
    width, _, height = size.lower().partition("x")
    limits = zip((width.strip(), height.strip()), LEAST_SIZE, MOST_SIZE, strict=True)
    if not all(side.isdecimal() and least <= int(side) <= most for side, least, most in limits):
        least, most = ("{}x{}".format(*each) for each in (LEAST_SIZE, MOST_SIZE))
        raise ValueError(f"--size must be like 1280x720, from {least} to {most}, but is {size!r}")
    return int(width), int(height)
