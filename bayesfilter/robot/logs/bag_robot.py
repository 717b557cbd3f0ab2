"""The robot in a bag: its odometry, its base, and where its lasers are on that."""

from collections.abc import Callable, Iterable, Sequence

from bayesfilter.errors import BadFile
from bayesfilter.robot.logs.bag_files import IMU, Bag
from bayesfilter.robot.logs.bag_gyro import Gyro, find_gyro, named_gyro
from bayesfilter.robot.logs.bag_odometry import BASES, Source, find_source, may_be_odometry
from bayesfilter.robot.logs.frames import Frames
from bayesfilter.robot.logs.history import History
from bayesfilter.robot.logs.messages import frame_name, leaf, topic_name
from bayesfilter.robot.logs.namespaces import Namespaces
from bayesfilter.robot.logs.options import NO_WHEELS, SCANS_ALONE, BagOptions
from bayesfilter.robot.logs.transform_buffer import TransformBuffer
from bayesfilter.robot.logs.transforms import Link, Transform
from bayesfilter.robot.poses import Pose


class Robot:
    """The robot that carries the frame `laser`, whose scans are on `topics`."""

    def __init__(self, bag: Bag, topics: Sequence[str], laser: str, options: BagOptions) -> None:
        self._bag = bag
        self._options = options
        odom = options.odom
        namespaces = Namespaces(bag, topics)
        self._frames = Frames(bag, namespaces, self._may_be_odometry)
        body = self._frames.fixed_to(self._carrier(laser))
        imu = odom if odom and topic_name(odom) in bag.topics(IMU) else None
        wheels = None
        if not imu and odom not in (NO_WHEELS, SCANS_ALONE):
            wheels = find_source(bag, self._frames, namespaces, body, odom)

        wanted = frame_name(options.base_frame or "")
        default = BASES[0] if wheels or options.mount else laser
        # `child` is the frame whose poses the odometry gives.
        child = (wheels and wheels.child) or wanted or _usual_base(body) or default
        around = self._frames.fixed_to(child)
        self.base = wanted or (child if leaf(child) in BASES else _usual_base(around) or child)
        if self.base not in around:
            raise BadFile(
                f"{bag.path}: {self.base} is not fixed to {child}, which the odometry moves;"
                f" `base_frame` can be: {', '.join(sorted(around))}"
            )
        self.parts = self._frames.fixed_to(self.base)
        """Where each frame that is fixed to the base is on it."""
        self._joints: dict[Link, History] = {}
        self._base_in_child = around[self.base] if wheels and self.base != child else None

        gyro = None
        if imu:
            gyro = named_gyro(bag, self.parts, imu)
        elif not wheels and odom != SCANS_ALONE:
            gyro = find_gyro(bag, self.parts, namespaces)
        self.source: Source | Gyro | None = wheels or gyro
        samples = wheels.samples(bag, self._frames) if wheels else gyro and gyro.samples(bag)
        self.history = History(samples) if samples and samples.stamps else None
        if self.source and not self.history:
            raise BadFile(f"{bag.path}: the odometry {self.source.name} has no valid pose")

    def odometry(self, stamp: float, recorded: float) -> Pose | None:
        """The base's odometry pose at a scan, if it is known."""
        child = self.history.at(stamp, recorded) if self.history else None
        if child is None:
            return None
        return (child.then(self._base_in_child) if self._base_in_child else child).flat()

    def path_to(self, frame: str) -> list[Link]:
        """The links from a frame up to one that is fixed to the base."""
        path = self._frames.above(frame)
        for count, (parent, _) in enumerate(path, 1):
            if parent in self.parts:
                return path[:count]
        raise ValueError(
            f"is in the frame {frame!r}, which no transforms put on {self.base!r}. Say where the"
            " laser is with `mount=(X, Y, HEADING)`, or name the base with `base_frame`."
            f" The transforms are: {self._frames.contents()}"
        )

    def moving_part(self, frame: str, stamp: float, recorded: float) -> Transform:
        """Where a frame that nods, pans or lifts is on the base at a scan."""
        buffer = TransformBuffer()
        path = self.path_to(frame)
        for link in path:
            transform: Transform | None = self._frames.links[link]
            if link in self._frames.moving:
                if link not in self._joints:
                    self._joints[link] = History(self._frames.samples(link))
                transform = self._joints[link].at(stamp, recorded)
            if transform is None:
                raise ValueError(f"is from a moving laser, and {' -> '.join(link)} has a gap then")
            buffer.join(*link, transform)
        holder = path[-1][0]
        return self.parts[holder].then(buffer.lookup(holder, frame))

    def warn_of_no_wheels(self, warn: Callable[[str], object]) -> None:
        """Say what is used in place of wheel odometry, unless that was asked for."""
        if self._options.odom or isinstance(self.source, Source):
            return
        means = f"and the gyro {self.source.name}" if self.source else "alone"
        text = (
            f"{self._bag.path}: holds no odometry, so the frame {self.base!r} is followed by scans"
            f" {means}."
        )
        if not self.source and (imus := self._bag.topics(IMU)):
            text += (
                f' No gyro is known to be fixed to it; for a level one, give `odom="{imus[0]}"`.'
            )
        if self._frames.counts:
            text += (
                ' If a link of /tf is odometry, give `odom="PARENT:CHILD"`. The transforms are:'
                f" {self._frames.contents()}"
            )
        warn(text)

    def _carrier(self, laser: str) -> str:
        """The first frame from the laser's up that is fixed to a base, or that odometry moves."""
        for link in self._frames.above(laser):
            if _usual_base(self._frames.fixed_to(link[1])) or self._may_be_odometry(link):
                return link[1]
            if _usual_base(self._frames.fixed_to(link[0])):
                return link[0]
        return laser

    def _may_be_odometry(self, link: Link) -> bool:
        return may_be_odometry(link, self._options.odom)


def _usual_base(frames: Iterable[str]) -> str | None:
    return next((frame for name in BASES for frame in frames if leaf(frame) == name), None)
