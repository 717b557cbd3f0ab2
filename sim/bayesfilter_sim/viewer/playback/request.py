"""What the window asks the simulation's thread for."""

from typing import NamedTuple


class PlaybackRequest(NamedTuple):
    """The step to show, and how."""

    step: int = 0
    playing: bool = True
    predicting: bool = False
    """Whether to show the step only as far as its prediction."""
    focus: str = ""
    """The name of the filter in front. By default, the first."""
