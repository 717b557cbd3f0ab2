"""The frames of a bag's /tf and /tf_static, and how they are joined."""

import math
import struct
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import IO

from bayesfilter.robot.logs.bag_files import TF, Bag
from bayesfilter.robot.logs.headers import frame_name, stamp_of, transform_of
from bayesfilter.robot.logs.transforms import Transform
from bayesfilter.robot.poses import relative

# A link counts as fixed while it stays within this many metres and radians, seen from above.
FLEX = 0.05
# A link's number, a stamp and a transform.
RECORD = struct.Struct("q8d")

Link = tuple[str, str]
"""(parent frame, child frame)"""


class Frames:
    """The transform tree, read in one pass over the bag.

    Decoding /tf is most of the work of reading a bag, so the links that `keep` picks are copied
    to `spool` for `history`.
    """

    def __init__(
        self, bag: Bag, scan_topics: Sequence[str], keep: Callable[[Link], bool], spool: IO[bytes]
    ) -> None:
        topics = _tf_topics(bag, scan_topics)
        self.links: dict[Link, Transform] = {}
        self.counts: Counter[Link] = Counter()
        """How often each link is on /tf."""
        self._moving: set[Link] = set()
        self._kept: dict[Link, int] = {}
        self._spool = spool
        static = [topic for topic in topics if topic.endswith("_static")]
        for link, stamp, transform in _transforms(bag, set(topics) - set(static)):
            if link not in self.counts and keep(link):
                self._kept[link] = len(self._kept)
            if link in self._kept:
                spool.write(RECORD.pack(self._kept[link], stamp, *transform))
            self.counts[link] += 1
            first = self.links.setdefault(link, transform)
            if link not in self._moving and transform != first and _differ(first, transform):
                self._moving.add(link)
        # As in tf, a static transform replaces any earlier one of the same child.
        latest = {link[1]: (link, transform) for link, _, transform in _transforms(bag, static)}
        self.links.update(latest.values())

    def history(self, link: Link) -> Iterator[tuple[float, Transform]]:
        """Each stamp and transform of a kept link."""
        self._spool.seek(0)
        while record := self._spool.read(RECORD.size):
            number, stamp, *transform = RECORD.unpack(record)
            if number == self._kept[link]:
                yield stamp, Transform(*transform)

    def fixed_to(self, frame: str) -> dict[str, Transform]:
        """Where each frame that is rigidly joined to `frame` is in it."""
        neighbours = defaultdict(list)
        for (parent, child), transform in self.links.items():
            if (parent, child) not in self._moving:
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
            " -> ".join(link) + (" (moving)" if link in self._moving else "")
            for link in sorted(self.links)
        ]
        return ", ".join(links) or "none"


def _transforms(bag: Bag, topics: Collection[str]) -> Iterator[tuple[Link, float, Transform]]:
    """Every valid transform on these topics, with its stamp."""
    for _, message in bag.messages(topics):
        for each in message.transforms:
            if transform := transform_of(each.transform.translation, each.transform.rotation):
                link = frame_name(each.header.frame_id), frame_name(each.child_frame_id)
                yield link, stamp_of(each), transform


def shares_namespace(topic: str, scan_topics: Sequence[str]) -> bool:
    """Whether a laser is in the topic's namespace, as /one/front/scan is in that of /one/tf."""
    return any(scan.startswith(topic.rpartition("/")[0] + "/") for scan in scan_topics)


def _tf_topics(bag: Bag, scan_topics: Sequence[str]) -> list[str]:
    """The tf topics of the lasers' robot. Other robots in the bag may use the same frame names."""
    topics = [topic for topic in bag.topics(TF) if topic.endswith(("/tf", "/tf_static"))]
    if len({topic.removesuffix("_static") for topic in topics}) == 1:
        return topics
    return [topic for topic in topics if shares_namespace(topic, scan_topics)]


def _differ(one: Transform, other: Transform) -> bool:
    ahead, left, turn = relative(one.flat(), other.flat())
    return max(math.hypot(ahead, left), abs(turn)) > FLEX
