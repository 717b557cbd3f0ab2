"""The Bayes filter over places: which hypotheses there are, and the status that they give.

All odds are against one alternative, that the robot is in no place that is being followed: on
another floor, say, or somewhere that no search has proposed yet.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Self

from bayesfilter._kernels.robot.places import FITS, SAME_PLACE, SILENT
from bayesfilter._math.angles import wrapped
from bayesfilter.protocols import Array
from bayesfilter.robot.localization.copyable import Copyable
from bayesfilter.robot.localization.estimate import SURE, Status
from bayesfilter.robot.localization.hypotheses import MOST_PLACES, NEGLIGIBLE, Hypotheses, within
from bayesfilter.robot.localization.monitor import FITS_WELL, UNLISTED_MATTERS, Area, Monitor
from bayesfilter.robot.localization.prepared_map import PreparedMap
from bayesfilter.robot.localization.reliability import Model
from bayesfilter.robot.localization.relocalization import Found, Relocalization
from bayesfilter.robot.localization.scan_odometry import RECOUNT_FROM
from bayesfilter.robot.localization.search import MISJUDGED, PLACE_VOLUME, SLIPPED, Nearby, Search
from bayesfilter.robot.localization.update_gate import Keyframe
from bayesfilter.robot.maps.occupancy import UNKNOWN
from bayesfilter.robot.maps.region import Region
from bayesfilter.robot.poses import STILL, relative

# "Localized" needs the share `FITS` of the scans' points to be on walls, since the right building
# with all its contents moved cannot be told from a similar one. Once localized, this is enough
# until the robot is lost: it may then come back onto the map a door's width from where it seems.
STILL_FITS = 0.45
# Places within this many metres and radians of the reported one share its probability, and widen
# its covariance.
NEIGHBOURHOOD = (1.0, 0.3)
# The probability of a kidnap is never below this, so no place is ever beyond doubt.
LEAST_KIDNAP = 1e-6
# From this probability of a kidnap on, the robot is not localized until the kidnap is ruled out.
LIKELY_KIDNAP = 0.03
# "Silent" is the hidden state in which the scans match the map no better than at a wrong place (see
# `reliability`). The robot is lost where that state has this probability.
SILENT_FROM = 0.9
# The probability that a given first pose is right.
GIVEN_IS_RIGHT = 0.9
# The probability of a kidnap when a user asks for a search.
KIDNAP_ON_REQUEST = 0.9
# A search weighs candidates by at most this many keyframes.
WINDOW = 64
# The reported pose leaves a given or confirmed place for one that stands out from the rest, and is
# this many times as probable as the old place and "none" together. It leaves any other place for a
# better one that has the second of these odds.
SWITCH_ODDS, FIRST_SWITCH_ODDS = 20.0, 0.05


class Step(NamedTuple):
    """A keyframe with a scan, and the log-odds of the reported place just before it."""

    keyframe: Keyframe
    log_odds: float


class Tracker(Copyable):
    """The hypotheses as of the last keyframe. The first of them is the one that is reported."""

    def __init__(self, prepared: PreparedMap, model: Model, allowed: Area) -> None:
        self.map = prepared
        self.model = model
        self.monitor = Monitor(allowed)
        self.search: Search | None = None
        self.places = Hypotheses.fresh(np.empty((0, 3)), np.eye(3), np.empty(0), model)
        self.predicted = self.places
        self.keyframe_pose = STILL
        self.unlisted = self.predicted_unlisted = 0.0
        """The share of the odds that candidates too many to weigh are estimated to hold."""
        self.window: tuple[Step, ...] = ()
        """The steps since the robot could last have been carried off."""
        self.age = 0
        """Keyframes weighed since then."""
        self.log_evidence = 0.0
        self.anchored = False
        """Whether the robot has been given a pose or been localized."""
        self.confirmed = False
        """Whether the robot has been localized at the reported place."""
        self.was_lost = False
        """Whether the robot has been lost since it was last localized."""
        self.as_given = False
        """Whether the reported place is still the one that the robot was said to start in."""

        # What follows from the places, as of the last reading.
        self.status = Status.LOST
        self.log_odds = -math.inf
        """Of all the places together."""
        self.weights: list[float] = []
        self.certainty = 0.0
        """The probability of the reported place and its neighbours."""
        self.cov = np.eye(3)
        """Their covariance about the reported pose."""
        self.fit = -1.0
        """The recent share of points on walls at the reported place, by the best laser."""
        self.silent = 0.0
        """The probability that the map says nothing of the reported place, to any laser."""

    def copy(self) -> Self:
        twin = super().copy()
        twin.monitor = self.monitor.copy()
        return twin

    def start_at(self, mean: Array, cov: Array) -> None:
        """Take a given pose."""
        self.log_odds = math.log(GIVEN_IS_RIGHT / (1 - GIVEN_IS_RIGHT))
        self.places = self.predicted = Hypotheses.fresh(
            mean[None].copy(), cov, np.array([self.log_odds]), self.model
        )
        self.monitor.check_nearby = self.anchored = self.as_given = True
        self.weights = [GIVEN_IS_RIGHT]
        self.cov = cov

    def request_search(self, area: Area) -> None:
        """Doubt the present places as after a kidnap, and look in a region or anywhere."""
        self._doubt(KIDNAP_ON_REQUEST)
        self.monitor.requested = area
        self.monitor.failures = 0
        self.status = Status.LOST

    def predict(self, keyframe: Keyframe) -> None:
        """Move to a keyframe's pose, and allow for a kidnap on the way."""
        monitor = self.monitor
        step = relative(self.keyframe_pose, keyframe.pose)
        self.keyframe_pose = keyframe.pose
        self.places = self.places.predict(step, keyframe.step_cov)
        if isinstance(monitor.requested, Region):
            monitor.requested = monitor.requested.grown(step)
        if keyframe.kidnap >= LIKELY_KIDNAP:
            self._doubt(keyframe.kidnap)
            monitor.suspects_kidnap = bool(monitor.allowed)
            if keyframe.kidnap > 0.5 and monitor.allowed:
                # The old place may fit only as a look-alike, so it competes as in a cold start.
                monitor.requested = monitor.requested or monitor.allowed
                self.anchored = self.confirmed = self.as_given = False
        elif not (self.search or monitor.requested or self.unlisted > UNLISTED_MATTERS):
            kidnap = max(keyframe.kidnap, LEAST_KIDNAP)
            if self.log_odds > math.log(1 / kidnap - 1):
                self._doubt(kidnap)
        self.predicted = self.places
        self.predicted_unlisted = self.unlisted

    def innovate(self, keyframe: Keyframe) -> None:
        """Weigh the places by the scan of the keyframe that `predict` moved to."""
        keyframe = keyframe._replace(age=self.age)
        self.age += len(keyframe.probes) > 0
        before = self.places.log_odds.item(0) if self.weights else -math.inf
        self.window = (*self.window[1 - WINDOW :], Step(keyframe, before))
        if self.search:
            self.search = self.search._replace(later=(*self.search.later, keyframe))
        if self.weights:
            places = self.places.innovate(keyframe, self.map.chart, self.model)
            if self.confirmed and keyframe.age == 0 and keyframe.kidnap < LIKELY_KIDNAP:
                # Tempering guards against the best of many look-alikes. This place was named
                # beforehand, so it gets the full worth of the first view after an unlikely kidnap.
                gain = max(places.log_odds.item(0) - before, 0.0)
                places.log_odds[0] += gain * (1 / self.model.weight(0) - 1)
            self.log_evidence += _log_add(places.total(), 0.0) - _log_add(self.log_odds, 0.0)
            self._keep(places)
        self._inform_monitor()
        self._judge()
        if not self.search:
            self._start_search()

    def take(self, places: Hypotheses) -> None:
        """Take places that a search or another sensor has changed."""
        self._keep(places)
        self._judge()

    def advance_search(self, budget: float) -> None:
        """Go on with the search that is under way, for a share of one update's time."""
        assert self.search is not None
        self.search = self.search.advanced(self.map.chart, self.model, budget)
        if found := self.search.result(self.keyframe_pose):
            self._adopt(found, looked_afar=self.search.log_prior > -math.inf)

    @property
    def misfit(self) -> float:
        """`silent`, or 1 if too few points are on walls for the place to be believed."""
        return 1.0 if 0 <= self.fit < STILL_FITS else self.silent

    def _doubt(self, kidnap: float) -> None:
        """Allow for a kidnap of this probability. What was seen before says nothing of where to."""
        excess = max(self.log_odds - math.log(max(1 / kidnap - 1, LEAST_KIDNAP)), 0.0)
        poses, covs, states, log_odds, fits = self.places
        if kidnap >= RECOUNT_FROM or (kidnap > LEAST_KIDNAP and self.certainty >= SURE):
            self.age = 0
            fits = np.full_like(fits, -1.0)
            states = (states + self.model.initial) / 2
        self.places = Hypotheses(poses, covs, states, log_odds - excess, fits)
        self.log_odds -= excess
        self.window = ()
        self.search = None
        self.unlisted = 0.0

    def _keep(self, places: Hypotheses) -> None:
        """Drop the negligible places, choose the one to report, and work out their weights."""
        if len(places.poses) > 1:
            places = places.take(self._survivors(places))
        self.places = places
        self.log_odds = places.total()
        total = _log_add(self.log_odds, 0.0)
        shares = [math.exp(each - total) for each in places.log_odds.tolist()]
        if not shares:
            return
        if self.unlisted and self.confirmed:
            # Candidates that were not weighed fall behind a confirmed place as the others do.
            self.unlisted = min(self.unlisted, 2 * (1 - shares[0]))
        self.weights = [(1 - self.unlisted) * share for share in shares]
        fits = places.fits[0].tolist()
        self.fit = max(fits)
        # A laser that has had no point to fit has no say, unless none has.
        silences = places.states[0, :, SILENT].tolist()
        heard = [each for each, fit in zip(silences, fits, strict=True) if fit >= 0]
        silent = math.prod(heard) if heard else silences[0]
        self.silent = silent if self.fit < FITS_WELL else 0.0
        self.certainty = self.weights[0]
        self.cov = places.covs[0]
        if len(shares) > 1 and self.certainty > 0:
            weights = self.weights * within(places.poses, places.poses[0], NEIGHBOURHOOD)
            errors = wrapped(places.poses - places.poses[0], (2,))
            self.certainty = float(weights.sum())
            self.cov = self.cov + (errors.T * weights) @ errors / self.certainty

    def _survivors(self, places: Hypotheses) -> NDArray[np.intp]:
        """The indices of the places to keep, with the one to report first."""
        kept = places.distinct(NEGLIGIBLE, MOST_PLACES)
        # The reported place may have been merged into a better one.
        heirs = kept[within(places.poses[kept], places.poses[0], SAME_PLACE)]
        reported = heirs[0] if len(heirs) else 0
        best, own = places.log_odds[kept[0]], places.log_odds[reported]
        if self.confirmed or self.as_given:
            stands_out = best - np.logaddexp.reduce(places.log_odds[kept]) > math.log(0.4)
            margin = math.log(SWITCH_ODDS) if stands_out else NEGLIGIBLE
            needed = _log_add(own + margin, math.log(SWITCH_ODDS))
        else:
            needed = _log_add(own + 0.1, math.log(FIRST_SWITCH_ODDS))
        if best > needed:
            self.monitor.silence = 0
            if not within(places.poses[kept[:1]], places.poses[0], NEIGHBOURHOOD)[0]:
                self.as_given = self.confirmed = False
            return kept
        return np.append(reported, kept[kept != reported])

    def _judge(self) -> None:
        """Set the status."""
        may_fit = self.fit >= (STILL_FITS if self.confirmed else FITS)
        fits = self.fit >= FITS if self.was_lost else may_fit
        if self.log_odds < 0 or (self.silent > SILENT_FROM and not may_fit):
            self.status = Status.LOST
            self.was_lost = True
        elif self.certainty < SURE or self.silent > 0.5 or not fits or self.monitor.has_doubts:
            self.status = Status.AMBIGUOUS
        else:
            self.status = Status.LOCALIZED
            self.anchored = self.confirmed = True
            self.was_lost = False
            self.monitor.failures = 0

    def _inform_monitor(self) -> None:
        """Tell the monitor how a keyframe's scan fitted the reported place."""
        monitor = self.monitor
        monitor.wait -= 1
        if self.misfit <= SILENT_FROM:
            monitor.silence = max(monitor.silence - 2, 0)
        elif not (monitor.silence and self.confirmed and self._is_off_the_map()):
            monitor.silence += 1
        if monitor.suspects_kidnap:
            log_odds = self.places.log_odds.item(0) if self.confirmed else -math.inf
            monitor.judge_kidnap(log_odds, self.fit)

    def _is_off_the_map(self) -> bool:
        """Whether the reported place is in unknown space, where silence is only to be expected."""
        floor = self.map.floor
        row, column = np.rint(floor.to_cell(*self.places.poses[0, :2])).tolist()
        rows, columns = floor.occupancy.shape
        inside = 0 <= row < rows and 0 <= column < columns
        return not inside or floor.occupancy[int(row), int(column)] == UNKNOWN

    def _start_search(self) -> None:
        """Begin a search if one is due: near the reported place, further afield, or both."""
        monitor = self.monitor
        area = monitor.due(self.log_odds, self.unlisted, self.misfit > SILENT_FROM)
        if area is None or not (area or self.anchored):
            return
        nearby = self._nearby() if self.anchored else None
        region = area if isinstance(area, Region) else None
        if nearby and not area:
            region = nearby.region(far_off=not monitor.check_nearby)
        keyframes = [step.keyframe for step in self.window]
        work = Relocalization.start(self.map.search_grid, region, keyframes)
        if work is None:
            return
        log_prior = -math.inf
        if area:
            # The bias raises the candidates' odds, and was fitted on cold starts. So it applies
            # only as far as the reported place has stopped fitting.
            bias = self.model.bias * (self.misfit if self.anchored else 1.0)
            # Each search that fails makes it likelier that the robot is not on this map at all.
            places = self.map.volume(region) / PLACE_VOLUME * (1 + monitor.failures)
            log_prior = bias - math.log(places)
        self.search = Search(work, log_prior, nearby)

    def _nearby(self) -> Nearby:
        cov = self.places.covs[0]
        if not self.monitor.check_nearby:
            cov = cov + (MISJUDGED if self.as_given and not self.confirmed else SLIPPED)
        return Nearby(self.places.poses[0], cov, self.window[0].log_odds)

    def _adopt(self, found: Found, looked_afar: bool) -> None:
        """Add the places that a search has found."""
        places = self.places.joined(found.places)
        if looked_afar:
            share = math.exp(found.places.total() - _log_add(places.total(), 0.0))
            self.unlisted = found.unlisted * min(2 * share, 1.0)
        checked_nearby = self.monitor.check_nearby
        self.search = None
        self.monitor.note_search(looked_afar)
        self.take(places)
        if checked_nearby:
            self._start_search()


def _log_add(a: float, b: float) -> float:
    """log(exp(a) + exp(b)), for a finite b."""
    return max(a, b) + math.log1p(math.exp(-abs(a - b)))
