"""How well the scans have been fitting the best place, and what to conclude from that.

A place that has fitted for a while is established. Later misses there may be the map's fault, so
it gets the benefit of the doubt, unless they come as a shock and pass through walls.
"""

import math
from typing import NamedTuple

from bayesfilter.robot.localization.misses import COSTS, GOOD, Misses, beyond_rounding

# Suspicion: alarm up to this much over the usual raises none. At SEARCH_AT nats of it, the whole
# floor is searched, and each search waits twice as many scans as the last, up to LONGEST_WAIT.
ALLOWANCE, SEARCH_AT, LONGEST_WAIT = 0.25, 7.0, 16
# The usual shares of misses fall quickly and rise slowly, so they stand for the clearer stretches.
FALLING, RISING = 0.05, 0.01
# Above this alarm, smoothed over the last few scans, the robot is lost.
UNFIT = 1.15

# A place is established by TENURE scans in a row with a good fit and a SURE share of the
# probability. It lapses if the belief spreads until its share is below LAPSED.
TENURE, SURE, LAPSED = 6, 0.99, 0.4
# Until then it is believed only if it is CERTAIN and its cost is a CLOSE_FIT, and a cost above a
# LOOSE_FIT is reason enough to look for a better one.
CERTAIN, CLOSE_FIT, LOOSE_FIT = 0.999, 0.5, 0.35

# A shock is a leap in the share of misses by more than LEAP in one scan, and lasts SHOCK scans. It
# unseats an established place if the share PIERCED of the unblocked beams pass through walls.
LEAP, SHOCK, PIERCED = 0.22, 8, 0.3
# An established place is charged at most this much over the usual, or twice that in a shock. So a
# rival gains only by fitting about as well as this robot's scans usually do.
BENEFIT = 0.3
# In clutter, some simple view fits a wrong place by chance for a metre or two. So with no shock a
# rival gains at most SLOW_LEAD nats a scan, and half of what beams through walls cost. Any good fit
# gains that much on a place where more than the share BASELESS of the beams miss.
SLOW_LEAD, BASELESS = 1.3, 0.9

# From the first share of misses to the second, a scan's weight falls from 1 to LEAST_TRUST. Those
# through walls count twice.
MURKY, LEAST_TRUST = (0.36, 0.62), 0.03


class Watch(NamedTuple):
    """The recent fit at the best place."""

    suspicion: float = 0.0
    """Evidence that the place is wrong, summed over scans: Page's CUSUM test."""
    usual: Misses = Misses(0.2, 0.03)
    recent: Misses = Misses(0.0, 0.0)
    tenure: int = 0
    waited: int = 0
    """Scans since the last search. The next is due after `wait` of them."""
    wait: float = 0.0
    shock: int = 0
    """For how many more scans it lasts."""

    def seeing(self, now: Misses, strength: float, weight: float, shoved: bool) -> "Watch":
        """After a scan, worth `strength` beams, with these misses at a best place of this weight.

        A view that changes around a robot whose wheels stand still (`shoved`) is a shock too.
        """
        leaps = shoved or (self.suspicion < SEARCH_AT and sum(now) - sum(self.recent) > LEAP)
        shock = SHOCK if leaps else max(self.shock - 1, 0)
        if self.established:
            pierced = now.through > max(PIERCED * (1 - now.short), GOOD.through)
            tenure = 0 if weight < LAPSED or (shock and pierced) else TENURE
        else:
            tenure = self.tenure + 1 if weight >= SURE and now.good else 0
        excess = now.alarm - self.usual.alarm - ALLOWANCE
        suspicion = min(max(self.suspicion + excess * strength, 0.0), SEARCH_AT)
        over = now.cost - self.usual.cost
        falling = FALLING if self.established else 5 * FALLING
        usual = self.usual.toward(now, falling if over < 0 else RISING / max(over / BENEFIT, 1))
        wait = self.wait if suspicion or not self.established else max(self.wait - 0.5, 0.0)
        wait = min(wait, 1.0) if self.established and not tenure else wait
        recent = self.recent.toward(now, 0.5 if self.waited or self.wait else 1.0)
        return Watch(suspicion, usual, recent, tenure, self.waited + 1, wait, shock)

    def replaced(self, now: Misses) -> "Watch":
        """After another place, with these misses, has become the best."""
        return Watch(0.0, self.usual, now, 0, 1, 0.0 if self.shock else self.wait)

    def searched(self) -> "Watch":
        return self._replace(waited=0, wait=min(max(2 * self.wait, 1), LONGEST_WAIT))

    def lead(self, ours: Misses, theirs: Misses, strength: float) -> float:
        """How many nats a rival place gains on the best one, given the misses at each."""
        lead = float(beyond_rounding(strength * (min(ours.cost, self.most_cost) - theirs.cost)))
        if sum(ours) > BASELESS and theirs.good:
            lead = max(lead, SLOW_LEAD)
        if self.established and not self.shock:
            lead = min(lead, SLOW_LEAD + strength * COSTS[1] * ours.through / 2)
        return lead

    def convinced(self, weight: float) -> bool:
        """Whether enough speaks for a best place of this weight, and nothing against it."""
        if not (self.established or (weight >= CERTAIN and self.recent.cost <= CLOSE_FIT)):
            return False
        searched_in_vain = self.wait > 0 and self.recent.good
        return weight >= SURE and (self.suspicion < SEARCH_AT or searched_in_vain)

    @property
    def established(self) -> bool:
        return self.tenure >= TENURE

    @property
    def most_cost(self) -> float:
        """The most that the best place is charged for its misses."""
        benefit = BENEFIT * (2 if self.shock else 1)
        return self.usual.cost + benefit if self.established else math.inf

    @property
    def doubts(self) -> bool:
        """Whether there is reason to look for a better place."""
        unproven = not self.established and self.recent.cost > LOOSE_FIT
        return unproven or self.suspicion >= SEARCH_AT

    @property
    def wants_search(self) -> bool:
        return self.doubts and self.waited >= self.wait

    @property
    def trust(self) -> float:
        """How much of its weight a scan keeps.

        What the map lacks pulls the pose the same way scan after scan, so where most beams miss,
        the wheels get more say.
        """
        murk = (self.recent.short + 2 * self.recent.through - MURKY[0]) / (MURKY[1] - MURKY[0])
        return LEAST_TRUST ** min(max(murk, 0.0), 1.0) if self.established else 1.0

    @property
    def fits(self) -> bool:
        return self.recent.alarm <= UNFIT
