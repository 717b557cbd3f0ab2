"""A tree of frames that move, as tf keeps it, with no ROS in it."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import Any

from bayesfilter.robot.logs.messages import frame_name, links_of, stamp_of
from bayesfilter.robot.logs.transforms import Transform

# A timed link keeps this many seconds, as in tf.
HISTORY = 10.0
# These bound the memory, whatever the rate of messages and however many frames come and go.
MAX_SAMPLES = 10_000
MAX_FRAMES = 1000


class NoTransform(LookupError):
    """Two frames are not joined, or a link between them is not known at the stamp."""


class NoTransformYet(NoTransform):
    """As `NoTransform`, where messages that are still to come may give the answer."""


def interpolate(
    stamps: Sequence[float],
    sample: Callable[[int], Transform],
    stamp: float,
    longest_gap: float = math.inf,
) -> Transform:
    """The transform at `stamp`, or the nearest. `sample` gives that of an index of `stamps`."""
    index = min(bisect_left(stamps, stamp), len(stamps) - 1)
    if index == 0 or stamps[index] <= stamp:
        return sample(index)
    start, end = stamps[index - 1 : index + 1]
    if end - start > longest_gap:
        raise NoTransform(f"has a gap from {start:.6f} to {end:.6f}")
    before = sample(index - 1)
    after = sample(index)
    return after if before == after else before.towards(after, (stamp - start) / (end - start))


class Track:
    """One link's transforms over the last `HISTORY` seconds, in the order of their stamps."""

    def __init__(self) -> None:
        self._stamps: list[float] = []
        self._transforms: list[Transform] = []

    def add(self, stamp: float, transform: Transform) -> None:
        """Add a sample. One from before the history means that the clock was set back."""
        stamps = self._stamps
        if stamps and stamp < stamps[-1] - HISTORY:
            self._forget(len(stamps))
        index = bisect_left(stamps, stamp)
        if index < len(stamps) and stamps[index] == stamp:
            return  # As in tf, the first sample with a stamp stands.
        stamps.insert(index, stamp)
        self._transforms.insert(index, transform)
        # One sample from before the history is kept, to interpolate from.
        expired = bisect_left(stamps, stamps[-1] - HISTORY) - 1
        self._forget(max(expired, len(stamps) - MAX_SAMPLES, 0))

    def at(self, stamp: float | None) -> Transform:
        """The transform at a stamp, or the newest."""
        if stamp is None:
            return self._transforms[-1]
        if stamp > self._stamps[-1]:
            raise NoTransformYet(f"is known only until {self._stamps[-1]:.6f}")
        if stamp < self._stamps[0]:
            raise NoTransform(f"is known only from {self._stamps[0]:.6f}")
        return interpolate(self._stamps, self._transforms.__getitem__, stamp)

    def _forget(self, count: int) -> None:
        del self._stamps[:count]
        del self._transforms[:count]


class TransformBuffer:
    """Static and timed links between frames, each frame with one parent. Not thread-safe.

    Leading slashes on frames make no difference.
    """

    def __init__(self) -> None:
        # Each child's parent and link. The child that was heard of last comes last.
        self._links: dict[str, tuple[str, Transform | Track]] = {}

    def add(self, parent: str, child: str, stamp: float, transform: Transform) -> None:
        """Say where `child` was in `parent` at a stamp, in seconds."""
        known_parent, track = self._links.get(frame_name(child), (None, None))
        if known_parent != frame_name(parent) or not isinstance(track, Track):
            track = Track()
        track.add(stamp, transform)
        self.join(parent, child, track)

    def join(self, parent: str, child: str, link: Transform | Track) -> None:
        """Replace the link to `child`. A `Transform` is a static link, which holds at all times."""
        self._links.pop(frame_name(child), None)
        self._links[frame_name(child)] = frame_name(parent), link
        if len(self._links) > MAX_FRAMES:
            timed = (name for name, (_, each) in self._links.items() if isinstance(each, Track))
            del self._links[next(timed, next(iter(self._links)))]

    def add_message(self, message: Any, *, static: bool = False) -> int:
        """Add a tf2_msgs/TFMessage. Return how many of its transforms were invalid, and skipped."""
        valid = list(links_of(message))
        for link, each, transform in valid:
            if static:
                self.join(*link, transform)
            else:
                self.add(*link, stamp_of(each), transform)
        return len(message.transforms) - len(valid)

    def clear(self) -> None:
        """Forget the timed links, as when time jumps back. Static ones are not sent again."""
        self._links = {
            child: entry for child, entry in self._links.items() if isinstance(entry[1], Transform)
        }

    def lookup(self, target: str, source: str, stamp: float | None = None) -> Transform:
        """Where `source` is in `target` at a stamp, or with no stamp by each link's newest sample.

        Raises `NoTransformYet` if waiting may help, and otherwise `NoTransform`.
        """
        above_target = self._ancestors(frame_name(target))
        above_source = self._ancestors(frame_name(source))
        common = next((frame for frame in above_source if frame in above_target), None)
        if common is None:
            raise NoTransformYet(f"no transforms join {above_source[0]!r} to {above_target[0]!r}")
        pose = self._compose(above_source[: above_source.index(common)], stamp)
        if path := above_target[: above_target.index(common)]:
            return self._compose(path, stamp).inverse().then(pose)
        return pose

    def _ancestors(self, frame: str) -> list[str]:
        """The frame, its parent and so on, to the root or once around a loop."""
        frames = [frame]
        while frame in self._links and (frame := self._links[frame][0]) not in frames:
            frames.append(frame)
        return frames

    def _compose(self, path: list[str], stamp: float | None) -> Transform:
        """Where the first frame of a path up the tree is in the parent of the last."""
        pose = None
        for child in path:
            parent, link = self._links[child]
            try:
                step = link.at(stamp) if isinstance(link, Track) else link
            except NoTransform as error:
                raise type(error)(f"{parent} -> {child} {error}") from None
            pose = step.then(pose) if pose else step
        return pose or Transform()
