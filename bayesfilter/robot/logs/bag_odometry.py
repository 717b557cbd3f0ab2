"""Finding a bag's odometry."""

from collections.abc import Collection
from typing import NamedTuple

from bayesfilter.errors import BadFile
from bayesfilter.robot.logs.bag_files import IMU, ODOMETRY, Bag
from bayesfilter.robot.logs.frames import Frames
from bayesfilter.robot.logs.history import Samples
from bayesfilter.robot.logs.messages import frame_name, leaf, stamp_of, topic_name, transform_of
from bayesfilter.robot.logs.namespaces import Namespaces
from bayesfilter.robot.logs.options import NO_WHEELS
from bayesfilter.robot.logs.transforms import Link

BASES = ("base_link", "base_footprint")


class Source(NamedTuple):
    """An odometry topic, or with no topic a link in /tf."""

    topic: str | None
    parent: str
    child: str

    @property
    def name(self) -> str:
        """The value of `odom` that selects this source."""
        return self.topic or f"{self.parent}:{self.child}"

    def samples(self, bag: Bag, frames: Frames) -> Samples:
        """The poses of the child frame."""
        if self.topic is None:
            return frames.samples((self.parent, self.child))
        samples = Samples(bag.stack)
        for _, recorded, message in bag.messages([self.topic]):
            if pose := transform_of(message.pose.pose.position, message.pose.pose.orientation):
                samples.add(recorded, stamp_of(message), pose)
        return samples


def may_be_odometry(link: Link, wanted: str | None = None) -> bool:
    """Whether a link of /tf is the `wanted` one or, by default, has "odom" in its parent's name."""
    if wanted:
        return ":".join(link) == ":".join(map(frame_name, wanted.split(":")))
    return "odom" in leaf(link[0]).lower()


def find_source(
    bag: Bag, frames: Frames, namespaces: Namespaces, body: Collection[str], wanted: str | None
) -> Source | None:
    """The best source of odometry, if any. `body` is the frames of the robot with the laser."""
    links = [Source(None, *link) for link in sorted(frames.counts)]
    topics = []
    for topic in bag.topics(ODOMETRY):
        for _, _, message in bag.messages([topic]):
            parent, child = message.header.frame_id, message.child_frame_id
            topics.append(Source(topic, frame_name(parent), frame_name(child)))
            break
    usual = [link for link in links if may_be_odometry(link[1:])]
    if wanted:
        sources = [each for each in topics if each.topic == topic_name(wanted)]
        sources += [each for each in links if may_be_odometry(each[1:], wanted)]
        if not sources:
            choices = [each.name for each in topics + (usual or links)] + bag.topics(IMU)
            names = ", ".join([*choices, NO_WHEELS])
            raise BadFile(f"{bag.path}: has no odometry {wanted}; `odom` can be: {names}")
        return sources[0]
    topics = [each for each in topics if namespaces.is_ours(each.name)]
    # A topic with the same frames as a link of /tf is the same odometry, not a second candidate.
    repeated = {(link.parent, link.child) for link in usual if frames.counts[link[1:]] > 1}
    topics = [each for each in topics if each[1:] not in repeated or each.topic == "/odom"]
    if not usual + topics:
        return None

    def rank(source: Source) -> tuple[bool, int]:
        """Lower is better: sources that move the laser come first, then those with usual names."""
        if source.topic:
            plain = leaf(source.topic) == "odom" and namespaces.has_laser(source.topic)
            order = 2 if plain else 3
        elif frames.counts[source.parent, source.child] == 1:
            order = 4  # A link that was sent only once.
        else:
            plain = leaf(source.parent) == "odom" and leaf(source.child) in BASES
            order = BASES.index(leaf(source.child)) if plain else 3
        return source.child != "" and source.child not in body, order

    first = min(map(rank, usual + topics))
    best = [source for source in usual + topics if rank(source) == first]
    if len(best) > 1:
        names = ", ".join(source.name for source in best)
        raise BadFile(f"{bag.path}: has several sources of odometry; choose with `odom`: {names}")
    return best[0]
