"""Where the robot has been: in truth, by odometry, and by each filter's estimate."""

from collections.abc import Iterator

import numpy as np

from bayesfilter.protocols import Array
from bayesfilter_sim.paths import JUMP, jumps
from bayesfilter_sim.viewer.graphics import theme
from bayesfilter_sim.viewer.graphics.camera import Camera
from bayesfilter_sim.viewer.panels.context import Context

# A trail covers this many seconds.
SECONDS = 60.0
# It is thinned to this many vertices, which are at least `CLOSEST` points apart on the screen.
POINTS = 1200
CLOSEST = 5.0


def draw(ui: Context, camera: Camera, names: list[str]) -> None:
    result = ui.snapshot.result
    frame = ui.snapshot.frame
    end = min(frame.step, len(result.time))
    first = min(int(np.searchsorted(result.time, frame.time - SECONDS)), end)
    stride = (end - first) // POINTS + 1
    rows = np.arange(first + -first % stride, end, stride)

    def trail(past: Array, now: Array | None) -> Array:
        return np.vstack([past[rows, :2], np.full(2, np.nan) if now is None else now[:2]])

    odometry = trail(result.odometry, np.array(frame.odometry))
    if "odometry" in ui.view.layers:
        shown = odometry if ui.snapshot.source.simulated else _anchored(ui, odometry)
        ui.canvas.dashes(camera.show(shown), theme.ODOMETRY)
    travel = np.append(0, np.hypot(*np.diff(odometry, axis=0).T).cumsum())
    if "truth" in ui.view.layers:
        for piece in _pieces(camera, trail(result.truth, frame.truth), travel):
            ui.canvas.line(piece, theme.mix(theme.FLOOR, theme.TRUTH, 0.55), 2)
    for name in names if "estimate" in ui.view.layers else ():
        path = trail(result.filters[name].estimate, frame.filters[name].estimate)
        for piece in _pieces(camera, path, travel):
            ui.canvas.line(piece, ui.colour(name), 1)


def _anchored(ui: Context, odometry: Array) -> Array:
    """A log's odometry has a frame of its own, so move and turn it to end at the estimate."""
    frame = ui.snapshot.frame
    estimate = frame.filters[ui.snapshot.focus].estimate
    turn = estimate[2] - frame.odometry[2]
    rotation = np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]])
    return np.asarray((odometry - odometry[-1]) @ rotation + estimate[:2])


def _pieces(camera: Camera, path: Array, travel: Array) -> Iterator[Array]:
    """A path in window coordinates, split at jumps. `travel` is the distance by odometry."""
    known = ~np.isnan(path[:, 0])
    breaks = jumps(path[known], np.diff(travel[known]) + JUMP)
    for piece in np.split(camera.show(path[known]), breaks):
        if len(piece) > 1:
            along = np.hypot(*np.diff(piece, axis=0).T).cumsum() // CLOSEST
            yield piece[np.concatenate([[True], np.diff(along) > 0, [True]])]
