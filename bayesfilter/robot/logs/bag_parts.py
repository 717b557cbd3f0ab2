"""Which files make up a recording, given its folder, its zip archive or the files themselves."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path, PurePath, PurePosixPath
from typing import NamedTuple
from zipfile import ZipFile

import yaml

from bayesfilter.errors import BadFile
from bayesfilter.robot.logs.bag_names import METADATA, PART, is_bag_file
from bayesfilter.robot.logs.bag_storage import as_bad_file, scratch_folder
from bayesfilter.robot.logs.messages import topic_name


class Parts(NamedTuple):
    """Each file with its name for messages, and each topic's count if metadata.yaml gives it."""

    files: dict[Path, str]
    counts: Counter[str]


def find_parts(paths: Sequence[Path], stack: ExitStack, warn: Callable[[str], object]) -> Parts:
    """The files of all `paths` together. Archives stay unpacked until `stack` closes."""
    found = Parts({}, Counter())
    for path in {path.resolve(): path for path in paths}.values():
        if path.is_dir():
            parts = _in_folder(path, path, warn)
        elif path.suffix.lower() == ".zip":
            parts = _in_archive(path, scratch_folder(stack), warn)
        else:
            parts = Parts({path: str(path)}, Counter())
        found.files.update({file.resolve(): name for file, name in parts.files.items()})
        found.counts.update(parts.counts)
    return found


def _in_archive(path: Path, scratch: Path, warn: Callable[[str], object]) -> Parts:
    with as_bad_file(str(path)), ZipFile(path) as archive:
        names = [name for name in archive.namelist() if is_bag_file(PurePosixPath(name).name)]
        folders = sorted({str(PurePosixPath(name).parent) for name in names})
        if not folders:
            raise BadFile(f"{path}: is a zip archive with no bag in it; unpack it first")
        if len(folders) > 1:
            raise BadFile(
                f"{path}: holds several bags; unpack it, and name one of: {', '.join(folders)}"
            )
        files = [Path(archive.extract(name, scratch)) for name in names]
    return _in_folder(files[0].parent, path / folders[0], warn)


def _in_folder(folder: Path, shown: Path, warn: Callable[[str], object]) -> Parts:
    # Of a part that was being compressed when the recorder was killed, the plain file is whole.
    names = sorted((file.name for file in folder.iterdir()), reverse=True)
    present = {_plain(name): name for name in names if PART.fullmatch(name)}
    listed, counts = _metadata(folder / METADATA, shown / METADATA, warn)
    if missing := [name for name in listed if name not in present]:
        raise BadFile(f"{shown}: lacks {', '.join(missing)}, which its {METADATA} lists")
    recordings = {_recording(name) for name in listed or present}
    parts = sorted(
        (name for plain, name in present.items() if _recording(plain) in recordings), key=_number
    )
    numbers = [_number(name) for name in parts]
    inner_bags = sorted(file.parent.name for file in folder.glob(f"*/{METADATA}"))
    if not listed and (inner_bags or len(recordings) != 1 or len(set(numbers)) < len(numbers)):
        bags = sorted(parts) + inner_bags
        choice = f"; name one of the bags in it: {', '.join(bags)}" if bags else ""
        raise BadFile(f"{shown}: the folder has no {METADATA}, and is not one recording{choice}")
    for number, following in pairwise(numbers):
        if following > number + 1:
            warn(f"{shown}: part {number + 1} of the recording is missing")
    # A recorder that is killed just after it has begun a part leaves that one empty.
    if len(parts) > 1 and not (folder / parts[-1]).stat().st_size:
        warn(f"{shown / parts.pop()}: the file is empty, and is skipped")
    return Parts({folder / name: str(shown / name) for name in parts}, counts)


def _metadata(
    path: Path, shown: Path, warn: Callable[[str], object]
) -> tuple[list[str], Counter[str]]:
    """The files and the counts of messages that a ROS 2 bag lists."""
    counts: Counter[str] = Counter()
    # A killed recorder leaves no metadata.yaml, and a power cut can leave an empty one.
    if not (path.exists() and path.stat().st_size):
        return [], counts
    try:
        keys = yaml.safe_load(path.read_bytes())["rosbag2_bagfile_information"]
        for topic in keys["topics_with_message_count"]:
            counts[topic_name(topic["topic_metadata"]["name"])] += topic["message_count"]
        return [_plain(PurePath(name).name) for name in keys["relative_file_paths"]], counts
    except (yaml.YAMLError, LookupError, TypeError, AttributeError):
        warn(f"{shown}: is damaged, so the bag is read without checking that it is complete")
        return [], Counter()


def _plain(name: str) -> str:
    return name.removesuffix(".zstd")


def _recording(name: str) -> str:
    """What the names of one recording's parts share. A name with no number stands alone."""
    match = PART.fullmatch(name)
    return f"{match['stem']}/{match['format']}" if match and match["number"] else name


def _number(name: str) -> int:
    match = PART.fullmatch(name)
    return int(match["number"] or 0) if match else 0
