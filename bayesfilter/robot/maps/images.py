"""The image of a ROS map, turned into occupancy as Nav2's map server does it."""

import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from bayesfilter.errors import BadFile
from bayesfilter.robot.maps.occupancy import FREE, MAX_PIXELS, OCCUPIED, UNKNOWN

# Pillow's name for the PGM family is PPM.
FORMATS = ("PPM", "PNG", "BMP", "JPEG", "TIFF", "GIF", "WEBP")
STRIP_PIXELS = 1 << 18


class Shading(NamedTuple):
    """What the greys of an image mean."""

    mode: str
    negate: bool
    free_thresh: float
    occupied_thresh: float

    def table(self, white: int) -> NDArray[np.int8]:
        """The occupancy of every grey from 0 to `white`."""
        grey = np.arange(white + 1)
        if self.mode == "raw":
            value = np.rint(grey * 255 / white)
            return np.where(value <= OCCUPIED, value, UNKNOWN).astype(np.int8)
        # One division, so that a grey exactly at a threshold compares equal to it.
        darkness = (grey if self.negate else white - grey) / white
        cells = np.full(white + 1, UNKNOWN, dtype=np.int8)
        if self.mode == "scale":
            thresholds = self.free_thresh, self.occupied_thresh
            cells[:] = np.rint(np.interp(darkness, thresholds, (FREE, OCCUPIED)))
        cells[darkness <= self.free_thresh] = FREE
        cells[darkness >= self.occupied_thresh] = OCCUPIED
        return cells


def read_occupancy(path: Path, shading: Shading) -> NDArray[np.int8]:
    """Occupancy [row, column] with row 0 at the bottom."""
    with path.open("rb") as file, warnings.catch_warnings():
        # Pillow's warning about large images starts below MAX_PIXELS, the limit that applies here.
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)
        try:
            with Image.open(file, formats=FORMATS) as image:
                if image.width * image.height > MAX_PIXELS:
                    raise Image.DecompressionBombError
                return _occupancy(image, shading)[::-1]
        except Image.DecompressionBombError:
            raise BadFile(
                f"{path}: the image has more than {MAX_PIXELS:,} pixels; crop it or scale it down"
            ) from None
        except UnidentifiedImageError:
            raise BadFile(f"{path}: not a PGM, PNG, BMP, JPEG, TIFF, GIF or WebP image") from None
        except (OSError, SyntaxError, ValueError) as error:
            raise BadFile(f"{path}: the image cannot be decoded ({error})") from None


def _occupancy(image: Image.Image, shading: Shading) -> NDArray[np.int8]:
    """Convert a strip at a time, so that a large image is held only once."""
    if image.mode == "F":
        raise ValueError("its pixels are floats; save it with 8 or 16 bits")
    grey8 = image.mode == "L" and not image.has_transparency_data
    grey16 = image.mode.startswith("I")
    table = shading.table(65535 if grey16 else 255)
    cells = np.empty((image.height, image.width), dtype=np.int8)
    rows = max(1, STRIP_PIXELS // image.width)
    for top in range(0, image.height, rows):
        strip = image.crop((0, top, image.width, min(top + rows, image.height)))
        if grey8 or grey16:
            grey = np.asarray(strip)
            transparent = grey == image.info.get("transparency", -1)
        else:
            # A colour's grey is its luma, 0.299 R + 0.587 G + 0.114 B.
            grey, alpha = map(np.asarray, strip.convert("RGBA").convert("LA").split())
            transparent = alpha < 255
        cells[top : top + rows] = np.where(transparent, UNKNOWN, table.take(grey, mode="clip"))
    return cells
