"""The places that searches have found, followed apart from the belief until they outweigh it.

They start at odds of about 1e-8, at which the belief would forget them at once.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesfilter.protocols import Reading
from bayesfilter.robot.beliefs.modes import Modes, find_modes
from bayesfilter.robot.beliefs.pose_belief import PoseBelief
from bayesfilter.robot.beliefs.pose_grid import PoseGrid
from bayesfilter.robot.localization.judging import Judged, judged
from bayesfilter.robot.localization.misses import Misses
from bayesfilter.robot.localization.views import apart
from bayesfilter.robot.localization.watch import SURE, Watch
from bayesfilter.robot.models.laser import Scan
from bayesfilter.robot.models.odometry import OdometryStep

# The probability, before the scan that sets off a search, that the robot is somewhere else.
DOUBT = 0.01
# The same if the view changed while the wheels stood still.
SHOVED_DOUBT = 0.5
# Rivals are given up below the first of these log-odds. Once nothing is in doubt, they are kept
# only above the second, and further than SAME_PLACE metres away.
HOPELESS, PROMISING, SAME_PLACE = -30.0, -10.0, 0.5
# They take over at no more than these odds, so the old place can still win them back.
STRONGEST = 1e3
# A view of less than this many metres, as from a covered laser, fits any nook and counts for less.
ROOMY = 1.0


class Rivals(NamedTuple):
    """A belief given that the main one is wrong, and the log-odds of that."""

    belief: PoseGrid
    log_odds: float
    misses: Misses
    """At the best of its places."""
    gaining: bool

    @property
    def serious(self) -> bool:
        """Whether they are reason not to call the robot localized."""
        return self.gaining or self.log_odds > math.log(1 - SURE)

    def moved(self, move: OdometryStep) -> "Rivals":
        return self._replace(belief=self.belief.predict(move))

    def weighed(self, reading: Reading, log_evidence: float) -> "Rivals | None":
        """After a reading other than a scan, which the main belief gave `log_evidence`."""
        belief = self.belief.followed(reading)
        gain = belief.log_evidence - self.belief.log_evidence - log_evidence
        return _together(self._replace(belief=belief, log_odds=self.log_odds + gain), None)


def weigh_scan(
    before: PoseBelief, rivals: Rivals | None, scan: Scan, watch: Watch, shoved: bool
) -> tuple[PoseBelief, Rivals | None, Modes, Watch]:
    """Innovate with a scan, and search the whole floor if the best place has become suspect."""
    trusted = scan.tempered(watch.trust)
    ours = judged(before, before.innovate(trusted), trusted, watch.most_cost)
    if ours.overtaken:
        watch = watch.replaced(ours.misses)
    seen = watch.seeing(ours.misses, scan.strength, ours.weight, shoved)

    def contesting(theirs: Judged[PoseGrid], log_odds: float) -> Rivals | None:
        if theirs.weight == 0:
            return None
        lead = seen.lead(ours.misses, theirs.misses, _telling(scan))
        # By Bayes' theorem, the evidence is any one place's prior times likelihood over posterior.
        log_odds += lead + theirs.log_prior - math.log(theirs.weight)
        return Rivals(theirs.belief, log_odds, theirs.misses, lead > 0)

    followed = found = None
    if rivals:
        theirs = judged(rivals.belief, rivals.belief.followed(scan), scan)
        followed = contesting(theirs, rivals.log_odds)
    if seen.wants_search and before.elsewhere <= 0.5:
        anywhere, seen = (rivals.belief if rivals else ours.belief).anywhere(), seen.searched()
        theirs = judged(anywhere, anywhere.innovate(scan), scan)
        found = contesting(theirs, math.log(SHOVED_DOUBT if shoved else DOUBT))
    rivals = _together(followed, found)
    if rivals is None or not (seen.doubts or rivals.gaining or _lingers(rivals, ours.places)):
        return ours.belief, None, ours.places, seen
    if rivals.log_odds <= 0:
        return ours.belief, rivals, ours.places, seen
    odds = math.exp(min(rivals.log_odds, math.log(STRONGEST)))
    belief = ours.belief.joined(rivals.belief, odds / (1 + odds))
    places = find_modes(belief.states, belief.weights, belief.cell)
    return belief, None, places, seen.replaced(rivals.misses)


def _lingers(rivals: Rivals, places: Modes) -> bool:
    """Whether they have got far, and with a place other than the belief's own."""
    if rivals.log_odds < PROMISING or not len(places.weights):
        return False
    x, y, heading = places.means[places.weights.argmax()].tolist()
    return apart((x, y, heading), tuple(rivals.belief.mean.tolist())) > SAME_PLACE


def _telling(scan: Scan) -> float:
    """How many independent beams a scan is worth against a place far away."""
    reach = float(np.hypot(*scan.beams.points.T).mean())
    return scan.strength * min(reach / ROOMY, 1.0)


def _together(*groups: Rivals | None) -> Rivals | None:
    """Those of one or two groups that are not hopeless, as one."""
    hopeful = sorted(
        (each for each in groups if each and each.log_odds > HOPELESS), key=lambda r: -r.log_odds
    )
    if len(hopeful) < 2:
        return hopeful[0] if hopeful else None
    first, second = hopeful
    total = float(np.logaddexp(first.log_odds, second.log_odds))
    belief = first.belief.joined(second.belief, math.exp(second.log_odds - total))
    return first._replace(belief=belief, log_odds=total)
