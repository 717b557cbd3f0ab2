"""The maps, logs and plug-ins that a scenario names, read once and carried with it."""

import pickle
import zlib
from collections.abc import Callable, Hashable
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, TypeVar, cast

from bayesfilter_sim.config.section import suggest

Content = TypeVar("Content")


class FileContent:
    """The content of one file. It pickles compressed, and a worker unpacks it only once."""

    def __init__(self, content: Any) -> None:
        self.content = content

    @cached_property
    def _packed(self) -> bytes:
        return zlib.compress(pickle.dumps(self.content), 1)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpacked, (self._packed,)


@lru_cache(maxsize=8)
def _unpacked(packed: bytes) -> FileContent:
    return FileContent(pickle.loads(zlib.decompress(packed)))


class Files:
    """What has been read, so that a variant of a scenario, or a pickled one, needs no disk."""

    def __init__(self, known: "Files | None" = None) -> None:
        self._contents: dict[tuple[Any, ...], FileContent] = dict(known._contents) if known else {}

    @property
    def paths(self) -> list[Path]:
        return [Path(key[0]) for key in self._contents]

    def read(self, path: str, reader: Callable[..., Content], **options: Hashable) -> Content:
        """What `reader` makes of the file."""
        return cast(Content, self.content_of(path, reader, **options).content)

    def content_of(self, path: str, reader: Callable[..., Any], **options: Hashable) -> FileContent:
        """`read`, giving the wrapper itself. Each reader reads a file once for its `options`."""
        key = path, reader, *sorted(options.items())
        if key not in self._contents:
            file = Path(path)
            if not file.exists():
                beside = sorted(other.name for other in file.parent.glob(f"*{file.suffix}"))
                hint = f"; {suggest(file.name, beside[:20])}" if beside else ""
                raise ValueError(f"{file} does not exist (paths are relative to the file){hint}")
            self._contents[key] = FileContent(reader(file, **options))
        return self._contents[key]

    def replacing(self, path: str, content: Any) -> "Files":
        """A copy in which a file that has been read holds `content`."""
        files = Files(self)
        files._contents |= {key: FileContent(content) for key in self._contents if key[0] == path}
        return files

    def source(self, path: str) -> str:
        """The text of a plug-in."""
        return self.read(path, Path.read_text, encoding="utf-8-sig")
