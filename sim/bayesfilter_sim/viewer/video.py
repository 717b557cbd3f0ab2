"""Writing what the window shows to a PNG, GIF or MP4 file, a frame at a time."""

import errno
import importlib.util
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pygame
from numpy.typing import NDArray
from PIL import GifImagePlugin, Image

from bayesfilter.output import replacing

Pixels = NDArray[np.uint8]
# In a GIF's palette: the index that is transparent, and how many colours are kept exactly.
CLEAR = 255
EXACT = 100


class Recorder:
    """Keeps the last picture, as a PNG. The subclasses take `rate` pictures a second."""

    rate = 0

    def __init__(self, path: Path) -> None:
        self._path = path
        self._backlog = 0.0
        self._size: tuple[int, int] | None = None

    def is_due(self, seconds: float) -> bool:
        """Add `seconds` to the video's clock, and return whether it now needs a frame."""
        self._backlog += seconds * self.rate
        return self._backlog > 1 - 1e-6

    def take(self, surface: pygame.Surface) -> None:
        """Write this picture for all the frames that are due."""
        frames = max(int(self._backlog + 1e-6), 1)
        self._backlog -= frames
        self._size = self._size or surface.size
        if surface.size != self._size:  # The window was resized, but a video cannot be.
            video = pygame.Surface(self._size)
            area = surface.get_rect().fit(video.get_rect())
            video.blit(pygame.transform.smoothscale(surface, area.size), area)
            surface = video
        pixels = np.frombuffer(pygame.image.tobytes(surface, "RGB"), np.uint8)
        self._write(pixels.reshape(surface.height, surface.width, 3), frames)

    def close(self) -> None:
        pass

    def check(self) -> None:
        """Raise `OSError` if the closed file is not whole."""

    def _write(self, pixels: Pixels, frames: int) -> None:
        Image.fromarray(pixels).save(self._path, "PNG")


class Gif(Recorder):
    """Each frame holds only the pixels that changed, with a palette of its own.

    Pillow's `save` would keep every frame in memory, so this writes them through its `getdata`.
    """

    rate = 10

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._file = path.open("wb")
        self._shown: Pixels | None = None

    def close(self) -> None:
        with self._file:
            self._file.write(b";")

    def _write(self, pixels: Pixels, frames: int) -> None:
        if self._shown is None:
            blank = Image.new("P", pixels.shape[1::-1])
            header, _ = GifImagePlugin.getheader(blank, info={"loop": 0})
            self._file.writelines(header)
        differs = pixels != (~pixels if self._shown is None else self._shown)
        changed = differs[..., 0] | differs[..., 1] | differs[..., 2]
        self._shown = pixels
        changed[0, 0] |= not changed.any()  # A frame cannot be empty.
        rows, columns = (np.flatnonzero(changed.any(axis)) for axis in (1, 0))
        box = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        indices = np.full(changed[box].shape, CLEAR, np.uint8)
        indices[changed[box]], palette = _quantized(pixels[changed])
        patch = Image.fromarray(indices)
        patch.putpalette(palette.ljust(768, b"\0"))
        options = {"duration": 1000 * frames // self.rate, "transparency": CLEAR, "disposal": 1}
        corner = int(columns[0]), int(rows[0])
        self._file.writelines(
            GifImagePlugin.getdata(patch, corner, include_color_table=True, **options)
        )


def _quantized(pixels: Pixels) -> tuple[Pixels, bytes]:
    """Pixels (N, 3) as indices into a palette. The commonest colours are kept exactly."""
    codes = pixels.astype(np.uint32) @ np.array([1 << 16, 1 << 8, 1], np.uint32)
    _, first, where, counts = np.unique(codes, True, True, True)
    colours = pixels[first]
    common = np.argsort(-counts)[:EXACT]
    rough = Image.fromarray(colours[None]).quantize(CLEAR - EXACT, Image.Quantize.MAXCOVERAGE)
    indices = np.asarray(rough)[0] + np.uint8(len(common))
    indices[common] = np.arange(len(common))
    rough_palette = bytes(rough.getpalette() or ())[: 3 * (CLEAR - EXACT)]
    return indices[where], colours[common].tobytes() + rough_palette


class Mp4(Recorder):
    rate = 30

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._encoder: Generator[None, Pixels | None, None] | None = None

    def close(self) -> None:
        if self._encoder:
            self._encoder.close()

    def check(self) -> None:
        import imageio_ffmpeg

        # imageio_ffmpeg hides a failure to write the index, which comes last, so read a frame back.
        with _encoding(), closing(imageio_ffmpeg.read_frames(str(self._path))) as frames:
            next(frames)

    def _write(self, pixels: Pixels, frames: int) -> None:
        if self._encoder is None:
            import imageio_ffmpeg

            self._encoder = imageio_ffmpeg.write_frames(
                str(self._path),
                pixels.shape[1::-1],
                fps=self.rate,
                quality=None,
                macro_block_size=2,
                ffmpeg_log_level="quiet",
                output_params=["-crf", "20", "-preset", "veryfast"],
            )
            self._encoder.send(None)
        with _encoding():
            for _ in range(frames):
                self._encoder.send(pixels)


@contextmanager
def _encoding() -> Iterator[None]:
    """Replace ffmpeg's errors, which are pages of its log that name no cause, with a short one."""
    try:
        yield
    except OSError:
        raise OSError(errno.ENOSPC, "the video could not be written; is the disk full?") from None


FORMATS = {".png": Recorder, ".gif": Gif, ".mp4": Mp4}


@contextmanager
def open_recorder(path: Path) -> Iterator[Recorder]:
    """A recorder whose file becomes `path` if the block succeeds. A bad path raises at once."""
    kind = FORMATS.get(path.suffix.lower())
    if kind is None:
        raise ValueError(f"{path}: --record writes {', '.join(FORMATS)}; end the name with one")
    if kind is Mp4 and importlib.util.find_spec("imageio_ffmpeg") is None:
        raise ValueError(
            f"{path}: MP4 needs the video extra: pip install imageio-ffmpeg, or record a .gif"
        )
    with replacing(path) as scratch:
        with closing(kind(scratch)) as recorder:
            yield recorder
        recorder.check()
