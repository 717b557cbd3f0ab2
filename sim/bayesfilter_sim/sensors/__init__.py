"""The sensors that a scenario can name. A new one is a subclass of `SensorSpec` and a line here."""

from bayesfilter_sim.config.registry import Registry
from bayesfilter_sim.sensors.base import SensorSpec
from bayesfilter_sim.sensors.beams import LaserSpec, SonarSpec
from bayesfilter_sim.sensors.fixes import CompassSpec, PositionSpec
from bayesfilter_sim.sensors.labels import BumperSpec, ColourSpec, DoorSpec
from bayesfilter_sim.sensors.proximity import ProximitySpec
from bayesfilter_sim.sensors.sightings import BeaconsSpec, LandmarksSpec

SENSORS = Registry(
    SensorSpec,
    plugins=True,
    laser=LaserSpec,
    sonar=SonarSpec,
    proximity=ProximitySpec,
    position=PositionSpec,
    compass=CompassSpec,
    beacons=BeaconsSpec,
    landmarks=LandmarksSpec,
    door=DoorSpec,
    colour=ColourSpec,
    bumper=BumperSpec,
)
