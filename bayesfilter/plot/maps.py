"""Drawing occupancy maps."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.image import AxesImage
from matplotlib.transforms import Affine2D

from bayesfilter.robot.occupancy import OccupancyMap

# Free, unknown, wall: each later kind wins when pixels are merged.
SHADES = ListedColormap(["#ffffff", "#e3e5e8", "#2b2f36"])
# Larger maps are drawn with merged pixels, since matplotlib needs many bytes for each.
MAX_SIDE = 2_000


def floor(occupancy_map: OccupancyMap, ax: Axes | None = None) -> Axes:
    """Draw a map in world coordinates (metres), beneath whatever else is on the axes."""
    if not isinstance(occupancy_map, OccupancyMap):
        raise ValueError(f"occupancy_map must be an OccupancyMap, but is {occupancy_map!r}")
    ax = ax or plt.gca()
    kinds = (~occupancy_map.free).astype(np.uint8) + occupancy_map.walls
    merge = -(-max(kinds.shape) // MAX_SIDE)
    for axis in (0, 1):
        kinds = np.maximum.reduceat(kinds, np.arange(0, kinds.shape[axis], merge), axis=axis)
    height, width = np.multiply(kinds.shape, merge * occupancy_map.resolution)
    x, y, yaw = occupancy_map.origin
    to_world = Affine2D().rotate(yaw).translate(x, y)

    # Made by hand because imshow would fit the view to the map as it lies before turning.
    image = AxesImage(ax, cmap=SHADES, origin="lower", interpolation_stage="rgba", zorder=0)
    image.set(data=kinds, clim=(0, 2), clip_path=ax.patch)
    pixel = merge * occupancy_map.resolution
    image.set_transform(Affine2D().translate(0.5, 0.5).scale(pixel) + to_world + ax.transData)
    ax.add_image(image)
    ax.update_datalim(to_world.transform([(0, 0), (width, 0), (0, height), (width, height)]))
    ax.autoscale_view()
    ax.set(aspect="equal", xlabel="x (m)", ylabel="y (m)")
    return ax
