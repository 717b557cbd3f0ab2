"""The frames of a bag's /tf and /tf_static, and how they are joined."""

import math
import struct
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from typing import IO, Any

from bayesfilter.robot.logs.bag_files import Bag
from bayesfilter.robot.logs.headers import frame_name, stamp_of, transform_of
from bayesfilter.robot.logs.history import Sample
from bayesfilter.robot.logs.namespaces import Namespaces
from bayesfilter.robot.logs.transforms import Transform

# A link counts as fixed while it stays within this many metres and radians of where it began.
FLEX = 0.05
# A link's number, the time of recording, a stamp and a transform.
RECORD = struct.Struct("q9d")

Link = tuple[str, str]
"""(parent frame, child frame)"""


class Frames:
    """The transform tree, read in one pass over the bag.

    Decoding /tf is most of the work of reading a bag, so the links that `keep` picks are copied
    to `spool` for `history`.
    """

    def __init__(
        self, bag: Bag, namespaces: Namespaces, keep: Callable[[Link], bool], spool: IO[bytes]
    ) -> None:
        self._bag = bag
        self._topics = namespaces.tf
        self.links: dict[Link, Transform] = {}
        self.counts: Counter[Link] = Counter()
        """How often each link is on /tf."""
        self.moving: set[Link] = set()
        self._kept: dict[Link, int] = {}
        self._spool = spool
        for link, recorded, each, transform in _transforms(bag, namespaces.tf):
            if link not in self.counts and keep(link):
                self._kept[link] = len(self._kept)
            if link in self._kept:
                spool.write(RECORD.pack(self._kept[link], recorded, stamp_of(each), *transform))
            self.counts[link] += 1
            first = self.links.setdefault(link, transform)
            if link not in self.moving and transform != first and _differ(first, transform):
                self.moving.add(link)
        # As in tf, a static transform replaces any earlier one of the same child.
        static = _transforms(bag, namespaces.tf_static)
        latest = {link[1]: (link, transform) for link, _, _, transform in static}
        self.links.update(latest.values())

    def history(self, link: Link) -> Iterator[Sample]:
        """Each sample of a link. For one that was not kept, /tf is read again."""
        if link not in self._kept:
            for other, recorded, each, pose in _transforms(self._bag, self._topics):
                if other == link:
                    yield recorded, stamp_of(each), pose
            return
        self._spool.seek(0)
        while record := self._spool.read(RECORD.size):
            number, recorded, stamp, *transform = RECORD.unpack(record)
            if number == self._kept[link]:
                yield recorded, stamp, Transform(*transform)

    def above(self, frame: str) -> list[Link]:
        """The links from a frame up to the root of its tree."""
        parents = {child: parent for parent, child in self.links}
        path = []
        while frame in parents:
            path.append((parents.pop(frame), frame))
            frame = path[-1][0]
        return path

    def fixed_to(self, frame: str) -> dict[str, Transform]:
        """Where each frame that is rigidly joined to `frame` is in it."""
        neighbours = defaultdict(list)
        for (parent, child), transform in self.links.items():
            if (parent, child) not in self.moving:
                neighbours[parent].append((child, transform))
                neighbours[child].append((parent, transform.inverse()))
        found = {frame: Transform()}
        queue = [frame]
        for here in queue:
            for there, transform in neighbours[here]:
                if there not in found:
                    found[there] = found[here].then(transform)
                    queue.append(there)
        return found

    def contents(self) -> str:
        """The links, for an error message."""
        links = [
            " -> ".join(link) + (" (moving)" if link in self.moving else "")
            for link in sorted(self.links)
        ]
        return ", ".join(links) or "none"


def _transforms(bag: Bag, topics: Collection[str]) -> Iterator[tuple[Link, float, Any, Transform]]:
    """Every valid transform on these topics, after its link, time of recording and message."""
    for _, recorded, message in bag.messages(topics):
        for each in message.transforms:
            if transform := transform_of(each.transform.translation, each.transform.rotation):
                link = frame_name(each.header.frame_id), frame_name(each.child_frame_id)
                yield link, recorded, each, transform


def _differ(one: Transform, other: Transform) -> bool:
    change = one.inverse().then(other)
    turn = 2 * math.acos(min(abs(change.qw), 1.0))
    return max(math.hypot(change.x, change.y, change.z), turn) > FLEX
