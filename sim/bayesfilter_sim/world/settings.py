"""The view of a scenario's settings that the layers below `scenario` have."""

from typing import Any, Protocol

from bayesfilter_sim.world.spec import RobotSpec


class SettingsView(Protocol):
    """What sensors, faults and filters may read of `Settings`, which is built from them."""

    rate: float
    robot: RobotSpec
    odometry: Any
    sensors: dict[str, Any]
    faults: list[Any]
    filters: dict[str, Any]

    def steps_in(self, seconds: float) -> int: ...

    def assumed_by(self, spec: Any, source: str) -> Any: ...
