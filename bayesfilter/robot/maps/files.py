"""ROS maps on disk: a YAML file and the image that it names."""

import errno
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any, TypeVar

import numpy as np
import yaml
from PIL import Image

from bayesfilter._checks import arguments
from bayesfilter.errors import BadFile
from bayesfilter.output import replacing
from bayesfilter.robot.maps.images import Shading, read_occupancy
from bayesfilter.robot.maps.occupancy import FREE, OCCUPIED, UNKNOWN, OccupancyMap, require_map

MAX_YAML_CHARACTERS = 100_000
MODES = ("trinary", "scale", "raw")
# The greys that ROS's map saver writes.
GREYS = {FREE: 254, OCCUPIED: 0, UNKNOWN: 205}
IMAGE_SUFFIXES = (".png", ".pgm", ".bmp", ".jpg", ".jpeg", ".tif", ".tiff", ".gif", ".webp")
# In a floor plan even a grey line is a wall. ROS's grey for "unknown" falls between the thresholds.
PLAN = Shading("trinary", negate=False, free_thresh=0.196, occupied_thresh=0.25)

Value = TypeVar("Value")


def read_map(path: str | os.PathLike[str]) -> OccupancyMap:
    """Read a map's YAML file and its image as Nav2's map server does."""
    keys = _Keys(Path(path))
    image = keys.image()
    resolution = keys.read("resolution", arguments.positive)
    origin = keys.read("origin", lambda key, value: arguments.vector(key, value, 3))
    shading = Shading(
        keys.read("mode", _mode) if "mode" in keys.nodes else "trinary",
        keys.read("negate", _flag),
        keys.read("free_thresh", _fraction),
        keys.read("occupied_thresh", _fraction),
    )
    if shading.mode != "raw" and shading.free_thresh > shading.occupied_thresh:
        raise BadFile(f"{path}: free_thresh is above occupied_thresh; are they swapped?")
    return OccupancyMap(read_occupancy(image, shading), resolution, origin)


def read_plan(path: str | os.PathLike[str], resolution: float) -> OccupancyMap:
    """Read an image with no YAML file, of `resolution` metres a pixel, from (0, 0) at bottom left.

    Dark pixels are walls. Light ones are floor, and so are transparent ones, since drawing
    programs leave the background so.
    """
    occupancy = read_occupancy(Path(path), PLAN)
    # With no gap between the thresholds, only transparent pixels are unknown.
    gapless = read_occupancy(Path(path), PLAN._replace(free_thresh=PLAN.occupied_thresh))
    return OccupancyMap(np.where(gapless == UNKNOWN, FREE, occupancy), resolution)


def is_image(path: str | os.PathLike[str]) -> bool:
    """Whether `path` is named like an image, and not like a map's YAML file."""
    return Path(path).suffix.lower() in IMAGE_SUFFIXES


def image_of(path: str | os.PathLike[str]) -> Path:
    """The image file of the map at `path`."""
    return Path(path) if is_image(path) else _Keys(Path(path)).image()


def write_map(path: str | os.PathLike[str], floor: OccupancyMap) -> None:
    """Write a YAML file, and beside it a PNG of the same name. `read_map` gives `floor` back.

    A map at `path` is replaced, but a PNG that is not that map's raises `FileExistsError`.
    """
    require_map(floor)
    with writing_map(Path(path)) as write:
        write(floor)


@contextmanager
def writing_map(path: Path) -> Iterator[Callable[[OccupancyMap], None]]:
    """`write_map` for a map that takes long to make: a bad `path` is refused on entering."""
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise ValueError(f"path must end in .yaml, but is {str(path)!r}")
    image = path.with_suffix(".png")
    if image.exists() and not _is_image_of(path, image):
        cause = f"is not the image of {path.name}; remove it, or give the map another name"
        raise FileExistsError(errno.EEXIST, cause, str(image))
    with replacing(path) as new_yaml, replacing(image) as new_image:
        yield partial(_save, new_yaml, new_image, image.name)


def _save(path: Path, image: Path, image_name: str, floor: OccupancyMap) -> None:
    pixels = floor.occupancy[::-1].view(np.uint8)
    trinary = np.isin(floor.occupancy, list(GREYS)).all()
    if trinary:
        table = np.zeros(256, dtype=np.uint8)
        table[list(GREYS)] = list(GREYS.values())
        pixels = table[pixels]
    keys = {
        "image": image_name,
        "mode": "trinary" if trinary else "raw",
        "resolution": floor.resolution,
        "origin": list(floor.origin),
        "negate": 0,
        "occupied_thresh": 0.65,
        "free_thresh": 0.196,
    }
    text = yaml.safe_dump(keys, sort_keys=False, default_flow_style=None, allow_unicode=True)
    Image.fromarray(pixels).save(image)
    path.write_text(text, encoding="utf-8")


def _is_image_of(path: Path, image: Path) -> bool:
    try:
        return image_of(path).samefile(image)
    except (BadFile, FileNotFoundError):
        return False


class _Keys:
    """The keys of a map's YAML file, kept as YAML nodes so that errors can give line numbers."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.nodes: dict[str, yaml.Node] = {}
        for key, node in self._parse().value:
            name = str(key.value) if isinstance(key, yaml.ScalarNode) else ""
            if name in self.nodes:
                raise BadFile(f"{path}, line {key.start_mark.line + 1}: {name} is given twice")
            self.nodes[name] = node

    def _parse(self) -> yaml.MappingNode:
        wanted = "a map is a YAML file with the keys image, resolution and origin"
        try:
            with self.path.open(encoding="utf-8-sig") as file:
                text = file.read(MAX_YAML_CHARACTERS + 1)
            if len(text) > MAX_YAML_CHARACTERS:
                raise BadFile(f"{self.path}: over {MAX_YAML_CHARACTERS:,} characters; {wanted}")
            # ROS takes a tab as a space, and PyYAML does not.
            root = yaml.compose(text.replace("\t", " "), yaml.BaseLoader)
        except UnicodeDecodeError:
            raise BadFile(f"{self.path}: not UTF-8 text; {wanted}") from None
        except yaml.MarkedYAMLError as error:
            place = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
            raise BadFile(f"{self.path}{place}: not valid YAML ({error.problem})") from None
        except (yaml.YAMLError, RecursionError):
            root = None
        if not isinstance(root, yaml.MappingNode):
            raise BadFile(f"{self.path}: holds no keys; {wanted}")
        return root

    def read(self, key: str, convert: Callable[[str, Any], Value]) -> Value:
        if key not in self.nodes:
            raise BadFile(f"{self.path}: the key {key} is missing; it has {', '.join(self.nodes)}")
        node = self.nodes[key]
        try:
            if isinstance(node, yaml.ScalarNode):
                return convert(key, node.value)
            if all(isinstance(item, yaml.ScalarNode) for item in node.value):
                return convert(key, [item.value for item in node.value])
            raise ValueError(f"{key} must not hold other keys or lists")
        except ValueError as error:
            raise BadFile(f"{self.path}, line {node.start_mark.line + 1}: {error}") from None

    def image(self) -> Path:
        return self.read("image", self._find)

    def _find(self, key: str, name: Any) -> Path:
        if not isinstance(name, str) or not name:
            raise ValueError(f"{key} must be a file name")
        # If the path is from another computer, look for its file name beside the YAML file.
        for candidate in (name, name.replace("\\", "/"), PureWindowsPath(name).name):
            if (self.path.parent / candidate).is_file():
                return self.path.parent / candidate
        raise ValueError(f"the image {self.path.parent / name} does not exist")


def _fraction(key: str, value: Any) -> float:
    return arguments.number(key, value, 0, 1)


def _flag(key: str, value: Any) -> bool:
    text = str(value).lower()
    if text in ("1", "1.0", "true", "yes", "on"):
        return True
    if text in ("0", "0.0", "false", "no", "off"):
        return False
    raise ValueError(f"{key} must be 0 or 1, but is {value!r}")


def _mode(key: str, value: Any) -> str:
    if str(value).lower() not in MODES:
        raise ValueError(f"{key} must be one of {', '.join(MODES)}, but is {value!r}")
    return str(value).lower()
