"""The frames of a bag's /tf and /tf_static, and how they are joined."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from typing import Any

from bayesfilter.robot.logs.bag_files import Bag
from bayesfilter.robot.logs.history import Samples
from bayesfilter.robot.logs.messages import links_of, stamp_of
from bayesfilter.robot.logs.namespaces import Namespaces
from bayesfilter.robot.logs.transforms import Link, Transform

# A link counts as fixed while it stays within this many metres and radians of where it began.
FLEX = 0.05


class Frames:
    """The transform tree, read in one pass over the bag.

    Decoding /tf is most of the work of reading a bag, so that pass also keeps the samples of the
    links that `keep` picks.
    """

    def __init__(self, bag: Bag, namespaces: Namespaces, keep: Callable[[Link], bool]) -> None:
        self._bag = bag
        self._topics = namespaces.tf
        self.links: dict[Link, Transform] = {}
        """The first transform of each link."""
        self.counts: Counter[Link] = Counter()
        """How often each link is on /tf."""
        self.moving: set[Link] = set()
        self._kept: dict[Link, Samples] = {}
        for link, recorded, each, transform in _transforms(bag, namespaces.tf):
            if link not in self.counts and keep(link):
                self._kept[link] = Samples(bag.stack)
            if link in self._kept:
                self._kept[link].add(recorded, stamp_of(each), transform)
            self.counts[link] += 1
            first = self.links.setdefault(link, transform)
            if link not in self.moving and transform != first and _differ(first, transform):
                self.moving.add(link)
        # As in tf, a static transform replaces any earlier one of the same child.
        static = _transforms(bag, namespaces.tf_static)
        latest = {link[1]: (link, transform) for link, _, _, transform in static}
        self.links.update(latest.values())

    def samples(self, link: Link) -> Samples:
        """All of a link's. For one that was not kept, /tf is read again."""
        if link not in self._kept:
            self._kept[link] = Samples(self._bag.stack)
            for other, recorded, each, transform in _transforms(self._bag, self._topics):
                if other == link:
                    self._kept[link].add(recorded, stamp_of(each), transform)
        return self._kept[link]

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
    """(link, time of recording, TransformStamped, transform) for each valid one on these topics."""
    for _, recorded, message in bag.messages(topics):
        for link, each, transform in links_of(message):
            yield link, recorded, each, transform


def _differ(one: Transform, other: Transform) -> bool:
    change = one.inverse().then(other)
    turn = 2 * math.acos(min(abs(change.qw), 1.0))
    return max(math.hypot(change.x, change.y, change.z), turn) > FLEX
