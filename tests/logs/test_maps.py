import json
import math
import struct
import tracemalloc
import zlib

import numpy as np
import pytest
from PIL import Image

from bayesfilter.errors import BadFile
from bayesfilter.robot import OccupancyMap, read_map, write_map

KEYS = {
    "image": "map.png",
    "resolution": "0.5",
    "origin": "[1, 2, 0]",
    "negate": "0",
    "occupied_thresh": "0.65",
    "free_thresh": "0.196",
}
GREYS = np.array([[0, 205], [254, 255]], np.uint8)
CELLS = [[0, 0], [100, -1]]


def describe(folder, **changes):
    lines = [f"{key}: {value}\n" for key, value in (KEYS | changes).items() if value is not None]
    (folder / "map.yaml").write_text("".join(lines), encoding="utf-8")
    return folder / "map.yaml"


def saved(folder, pixels=GREYS, **changes):
    Image.fromarray(np.array(pixels, np.uint8)).save(folder / "map.png")
    return describe(folder, **changes)


def cells(path):
    return read_map(path).occupancy.tolist()


@pytest.mark.parametrize(("yaw", "centre"), [(0, (1.25, 2.75)), (math.pi / 2, (0.25, 2.25))])
def test_the_top_left_pixel_lies_where_the_origin_puts_it(tmp_path, yaw, centre):
    floor = read_map(saved(tmp_path, origin=f"[1, 2, {yaw}]"))
    ((row, column),) = np.argwhere(floor.occupancy == 100)
    assert floor.to_world(row, column) == pytest.approx(centre)


@pytest.mark.parametrize(
    ("greys", "changes", "expected"),
    [
        ([0, 89, 90, 205, 206], {}, [100, 100, -1, -1, 0]),
        ([205], {"free_thresh": 0.25}, [0]),
        ([102, 103, 203, 204], {"occupied_thresh": 0.6, "free_thresh": 0.2}, [100, -1, -1, 0]),
        ([0, 50, 255], {"negate": 1}, [0, -1, 100]),
        ([0, 50, 255], {"negate": "True"}, [0, -1, 100]),
        (
            [0, 51, 153, 204, 255],
            {"mode": "Scale", "occupied_thresh": 0.8, "free_thresh": 0.2},
            [100, 100, 33, 0, 0],
        ),
        ([0, 37, 100, 101, 255], {"mode": "raw"}, [0, 37, 100, -1, -1]),
        ([(0, 0, 0, 255), (0, 0, 0, 254), (255, 255, 255, 0)], {}, [100, -1, -1]),
        ([(0, 255), (0, 254)], {"mode": "scale"}, [100, -1]),
        # By luma. The means of these channels would give 100, -1, -1 and 100.
        ([(0, 255, 0), (255, 255, 0), (120, 20, 255), (255, 0, 0)], {}, [-1, 0, 100, 100]),
    ],
)
def test_what_greys_mean(tmp_path, greys, changes, expected):
    assert cells(saved(tmp_path, [greys], **changes)) == [expected]


@pytest.mark.parametrize(
    "content",
    [
        b"P5\n# CREATOR: map_saver\n2 2\n255\n\x00\xcd\xfe\xff",
        b"P2\r\n# one\r\n2 2\r\n# two\r\n255\r\n0 205\r\n254 255\r\n",
        b"P2 2 2 100 0 50 99 100",
        b"P5 2 2 65535\n" + struct.pack(">4H", 0, 205 * 257, 65000, 65535),
        b"P5 2 2 1023\n" + struct.pack(">4H", 0, 512, 1000, 1023),
        b"P6 2 2 255\n" + GREYS.repeat(3).tobytes(),
    ],
)
def test_kinds_of_pgm(tmp_path, content):
    (tmp_path / "map.pgm").write_bytes(content)
    assert cells(describe(tmp_path, image="map.pgm")) == CELLS


@pytest.mark.parametrize(
    ("mode", "form"),
    [("RGB", "PNG"), ("RGBA", "PNG"), ("LA", "PNG"), ("P", "PNG"), ("L", "BMP"), ("RGB", "BMP")],
)
def test_an_image_is_known_by_its_content(tmp_path, mode, form):
    Image.fromarray(GREYS).convert(mode).save(tmp_path / "map.pgm", form)
    assert cells(describe(tmp_path, image="map.pgm")) == CELLS


def test_sixteen_bits_one_bit_and_transparent_colours(tmp_path):
    path, png = describe(tmp_path), tmp_path / "map.png"
    deep = Image.fromarray(GREYS.astype(np.uint16) * 257)
    deep.save(png)
    assert cells(path) == CELLS
    deep.save(png, transparency=65535)
    assert cells(path) == [[0, -1], [100, -1]]
    Image.fromarray(GREYS).save(png, transparency=255)
    assert cells(path) == [[0, -1], [100, -1]]
    Image.fromarray(GREYS > 0).save(png)
    assert cells(path) == [[0, 0], [100, 0]]
    indexed = Image.fromarray(np.array([[0, 1, 2]], np.uint8))
    indexed.putpalette([255, 255, 255, 0, 0, 0, 0, 0, 0])
    indexed.save(png, transparency=2)
    assert cells(path) == [[0, 100, -1]]


@pytest.mark.parametrize("name", ["/home/other/map.png", r"C:\maps\map.png", "./maps/map.png"])
def test_an_image_path_from_another_computer(tmp_path, name):
    assert cells(saved(tmp_path, image=name)) == CELLS


def test_a_yaml_file_as_people_save_it(tmp_path):
    folder = tmp_path / "étage 2"
    folder.mkdir()
    path = saved(folder, image="'plan é.png'", resolution="\t5e-1  # metres", mode="TRINARY")
    (folder / "map.png").rename(folder / "plan é.png")
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    floor = read_map(path)
    assert (floor.occupancy.tolist(), floor.resolution, floor.origin) == (CELLS, 0.5, (1, 2, 0))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"resolution": None}, "the key resolution is missing"),
        ({"resolution": "0,05"}, "line 2: resolution must be a number"),
        ({"resolution": "0"}, "line 2: resolution must be above 0"),
        ({"origin": "[1, 2]"}, "line 3: origin must have shape"),
        ({"origin": "[nan, 2, 0]"}, "line 3: origin must be finite"),
        ({"origin": "&a [*a, *a]"}, "line 3: origin must not hold"),
        ({"origin": "[1, 2, 0"}, "line 4: not valid YAML"),
        ({"negate": "2"}, "line 4: negate must be 0 or 1"),
        ({"negate": "0\nnegate: 1"}, "line 5: negate is given twice"),
        ({"occupied_thresh": "65"}, "line 5: occupied_thresh must be .* at most 1"),
        ({"free_thresh": "0.7"}, "swapped"),
        ({"mode": "binary"}, "line 7: mode must be one of"),
        ({"image": "other.png"}, "line 1: the image .*other.png does not exist"),
        ({"image": "map.yaml"}, "not a PGM"),
        ({"note": "x" * 100_000}, "over 100,000 characters"),
    ],
)
def test_a_bad_key_is_named(tmp_path, changes, message):
    with pytest.raises(BadFile, match=rf"map\.yaml.*{message}"):
        read_map(saved(tmp_path, **changes))


def test_the_image_in_place_of_the_yaml_file_and_a_cut_image(tmp_path):
    path = saved(tmp_path, np.random.default_rng(0).integers(0, 255, (50, 50)))
    png = tmp_path / "map.png"
    with pytest.raises(BadFile, match="a map is a YAML file"):
        read_map(png)
    png.write_bytes(png.read_bytes()[:900])
    with pytest.raises(BadFile, match=r"map\.png: the image cannot be decoded"):
        read_map(path)


@pytest.mark.parametrize("side", [12_500, 1_000_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    path, png = saved(tmp_path), tmp_path / "map.png"
    header = b"IHDR" + struct.pack(">2I5B", side, side, 8, 0, 0, 0, 0)
    old = png.read_bytes()
    png.write_bytes(old[:12] + header + struct.pack(">I", zlib.crc32(header)) + old[33:])
    with pytest.raises(BadFile, match="more than 150,000,000 pixels"):
        read_map(path)


@pytest.mark.parametrize("values", [[0, 100, -1], [0, 1, 50, 100, -1]])
def test_a_written_map_reads_back(tmp_path, values):
    floor = OccupancyMap(np.random.default_rng(0).choice(values, (700, 500)), 1e-2, (-1.5, 2, 0.3))
    write_map(tmp_path / "a # b.yaml", floor)
    again = read_map(tmp_path / "a # b.yaml")
    assert np.array_equal(again.occupancy, floor.occupancy)
    assert (again.resolution, again.origin) == (floor.resolution, floor.origin)


def test_a_failed_write_leaves_the_old_image(tmp_path):
    (tmp_path / "map.yaml").mkdir()
    (tmp_path / "map.png").write_bytes(b"precious")
    with pytest.raises(IsADirectoryError):
        write_map(tmp_path / "map.yaml", OccupancyMap([[0]], 1.0))
    assert (tmp_path / "map.png").read_bytes() == b"precious"


def test_a_large_colour_map_needs_few_bytes_a_pixel(tmp_path):
    Image.new("RGBA", (3000, 3000), "white").save(tmp_path / "map.png", compress_level=1)
    tracemalloc.start()
    try:
        read_map(describe(tmp_path))
        assert tracemalloc.get_traced_memory()[1] < 3 * 3000**2
    finally:
        tracemalloc.stop()


def test_every_real_map_loads(data):
    paths = sorted(data.glob("maps/*/*.yaml"))
    assert len(paths) > 10
    for path in paths:
        if path.name == "invalid_image.yaml":
            with pytest.raises(BadFile, match=r"invalid\.png"):
                read_map(path)
        else:
            floor = read_map(path)
            assert floor.free.any() and floor.occupancy.max() > 0, path


@pytest.mark.parametrize("suffix", ["png", "bmp", "pgm"])
def test_the_cells_that_nav2_expects(data, tmp_path, suffix):
    folder = data / "maps" / "nav2_map_server_test"
    expected = json.loads((folder / "expected.json").read_bytes())["testmap"]
    assert cells(describe(tmp_path, image=folder / f"testmap.{suffix}")) == expected


def test_writing_replaces_a_map_but_no_other_picture(tmp_path):
    path, picture = tmp_path / "office.yaml", tmp_path / "office.png"
    picture.write_bytes(b"a floor plan")
    with pytest.raises(FileExistsError, match=r"office\.png"):
        write_map(path, OccupancyMap([[0]], 1.0))
    assert picture.read_bytes() == b"a floor plan" and not path.exists()
    picture.unlink()
    for cell in (0, 100):
        write_map(path, OccupancyMap([[cell]], 1.0))
        assert read_map(path).occupancy.tolist() == [[cell]]
    with pytest.raises(ValueError, match="floor must be an OccupancyMap"):
        write_map(path, [[0]])
