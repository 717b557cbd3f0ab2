"""Which of a bag's topics belong to the lasers' robot. Others may use the same frame names."""

from collections.abc import Collection, Sequence

from bayesfilter.errors import BadFile
from bayesfilter.robot.logs.bag_files import LASERS, TF, Bag
from bayesfilter.robot.logs.messages import leaf


class Namespaces:
    """Each namespace with a tf topic is a robot. A topic belongs to the innermost one around it."""

    def __init__(self, bag: Bag, scan_topics: Sequence[str]) -> None:
        self._scan_topics = scan_topics
        topics = [topic for topic in bag.topics(TF) if leaf(topic) in ("tf", "tf_static")]
        self._robots = {_namespace(topic) for topic in topics}
        owners = {self._owner(topic) for topic in scan_topics}
        if len(owners) > 1:
            raise BadFile(
                f"{bag.path}: {' and '.join(scan_topics)} are lasers of different robots, each"
                " with its own tf topic; name those of one robot with `scan_topics`"
            )
        self._ours = owners.pop()
        if len(self._robots) == 1 and not any(map(self._owner, bag.topics(LASERS))):
            (self._ours,) = self._robots
        self.tf = [topic for topic in topics if leaf(topic) == "tf" and self.is_ours(topic)]
        static = [topic for topic in topics if leaf(topic) == "tf_static"]
        # Robots that each have their own /tf can still share /tf_static.
        self.tf_static = list(filter(self.is_ours, static)) or self.closest(static)

    def is_ours(self, topic: str) -> bool:
        """Whether no other robot has this topic."""
        return self._owner(topic) in (None, self._ours)

    def has_laser(self, topic: str) -> bool:
        """Whether a laser is in the topic's namespace, as /a/front/scan is in that of /a/odom."""
        return any(scan.startswith(_namespace(topic)) for scan in self._scan_topics)

    def closest(self, topics: Collection[str]) -> list[str]:
        """The topic with the innermost namespace that has a laser in it, if there is one."""
        shared = filter(self.has_laser, topics)
        return sorted(shared, key=lambda topic: len(_namespace(topic)))[-1:]

    def _owner(self, topic: str) -> str | None:
        return max(filter(topic.startswith, self._robots), key=len, default=None)


def _namespace(topic: str) -> str:
    return topic.rpartition("/")[0] + "/"
