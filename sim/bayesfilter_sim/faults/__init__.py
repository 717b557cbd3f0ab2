"""The faults and actions that a scenario can name. A new one is a subclass and a line here."""

from bayesfilter_sim.faults.actions import Drive, Goal, Resume, Set
from bayesfilter_sim.faults.base import Action, Fault
from bayesfilter_sim.faults.motion import Kidnap, Slip
from bayesfilter_sim.faults.obstacles import Furniture, People
from bayesfilter_sim.faults.sensing import Denied, Outage, Stuck
from bayesfilter_sim.scenario.registry import Registry

FAULTS = Registry(
    Fault,
    kidnap=Kidnap,
    slip=Slip,
    outage=Outage,
    denied=Denied,
    stuck=Stuck,
    people=People,
    furniture=Furniture,
)
ACTIONS = Registry(Action, drive=Drive, goal=Goal, resume=Resume, set=Set)
