"""The faults and actions that a scenario can name. A new one is a subclass and a line here."""

from bayesfilter_sim.config.registry import Registry
from bayesfilter_sim.faults.actions import Drive, Goal, Relocalize, Resume, Set
from bayesfilter_sim.faults.base import Action, Fault
from bayesfilter_sim.faults.building import Added, Glass, Mirror, Moved, Removed, Restocked
from bayesfilter_sim.faults.motion import Kidnap, Slip, Stalled
from bayesfilter_sim.faults.obstacles import Furniture, People
from bayesfilter_sim.faults.sensing import Blocked, Denied, Misaligned, Outage, Stuck

FAULTS = Registry(
    Fault,
    kidnap=Kidnap,
    slip=Slip,
    stalled=Stalled,
    outage=Outage,
    denied=Denied,
    stuck=Stuck,
    misaligned=Misaligned,
    blocked=Blocked,
    people=People,
    furniture=Furniture,
    glass=Glass,
    mirror=Mirror,
    added=Added,
    removed=Removed,
    moved=Moved,
    restocked=Restocked,
)
ACTIONS = Registry(Action, drive=Drive, goal=Goal, resume=Resume, set=Set, relocalize=Relocalize)
