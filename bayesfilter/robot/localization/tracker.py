"""The Bayes filter over places: which hypotheses there are, and when to look for more.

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
from bayesfilter.robot.localization.estimate import SURE, Status
from bayesfilter.robot.localization.hypotheses import LASER_SLOTS, Hypotheses, within
from bayesfilter.robot.localization.prepared_map import PreparedMap
from bayesfilter.robot.localization.reliability import Model
from bayesfilter.robot.localization.relocalization import Found, Relocalization
from bayesfilter.robot.localization.scan_odometry import RECOUNT_FROM
from bayesfilter.robot.localization.update_gate import Keyframe
from bayesfilter.robot.maps.occupancy import UNKNOWN
from bayesfilter.robot.maps.region import Region
from bayesfilter.robot.poses import STILL, relative

# "Localized" needs the share `FITS` of the scans' points to be on walls, since the right building
# with all its contents moved cannot be told from a similar one. Once localized, this is enough.
STILL_FITS = 0.45
# With this share on walls, the place fits whatever the hidden state of the map is taken to be.
FITS_WELL = 0.75
# Places within this many metres and radians of the reported one share its probability, and widen
# its covariance.
NEIGHBOURHOOD = (1.0, 0.3)
# The probability of a kidnap is never below this, so no place is ever beyond doubt.
LEAST_KIDNAP = 1e-6
# From this probability of a kidnap on, the whole map is searched before anything is believed.
LIKELY_KIDNAP = 0.03
# "Silent" is the hidden state in which the scans match the map no better than at a wrong place (see
# `reliability`). The robot is lost where that state has this probability.
SILENT_FROM = 0.9
# The probability that a given first pose is right.
GIVEN_IS_RIGHT = 0.9
# The probability of a kidnap when a user asks for a search.
KIDNAP_ON_REQUEST = 0.9
# The whole map is searched while the robot is this likely to be in no place that is followed, or
# while candidates that were too many to weigh hold this share of the odds.
SEARCH_FROM = 0.75
UNLISTED_MATTERS = 1e-3
# It is also searched once the map has said nothing of the reported place for this many keyframes,
# or for fewer if its log-odds are not yet those of an established place.
LONG_SILENCE, SHORT_SILENCE = 30, 2
ESTABLISHED = 9.5
# Until then the search stays near the place. These are the covariances of the errors that it
# allows for: in a place that was once confirmed, and in a given pose.
SLIPPED = np.diag([0.25, 0.25, 0.1]) ** 2
MISJUDGED = np.diag([0.5, 0.5, 1.2]) ** 2
# With this probability, either error has this further covariance, as after wheel spin.
FAR_OFF_SHARE = 0.02
FAR_OFF = np.diag([1.5, 1.5, 0.05]) ** 2
# Keyframes from one search to the next: at first, and after many have failed.
SHORTEST_WAIT, LONGEST_WAIT = 2, 8
# A search weighs candidates by at most this many keyframes.
WINDOW = 64
# A place stands for this many square metres times radians of poses.
PLACE_VOLUME = 0.05
# Places are dropped this many nats behind the best, and beyond this many.
NEGLIGIBLE, MOST_PLACES = 13.0, 200
# The reported pose leaves a given or confirmed place for one that stands out from the rest, and is
# this many times as probable as the old place and "none" together. It leaves any other place for a
# better one that has the second of these odds.
SWITCH_ODDS, FIRST_SWITCH_ODDS = 20.0, 0.05


class Step(NamedTuple):
    """A keyframe with a scan, and the log-odds of the reported place just before it."""

    keyframe: Keyframe
    log_odds: float


class Search(NamedTuple):
    """A relocalization, and the prior of the places that it will find."""

    work: Relocalization
    log_prior: float
    """The log-odds of each place in the searched area."""
    near: tuple[Array, Array, float] | None
    """The mean, covariance and log-odds of the reported place, which also lends to the prior."""
    later: tuple[Keyframe, ...] = ()
    """The keyframes that have come since it began."""


class Tracker:
    """The hypotheses as of the last keyframe. The first of them is the one that is reported.

    Its methods change it. `copy` is cheap, as no array is ever changed in place.
    """

    def __init__(self, prepared: PreparedMap, model: Model, allowed: Region | bool) -> None:
        self.map = prepared
        self.model = model
        self.allowed = allowed
        """Where the robot may be looked for unasked: in a region, anywhere (True) or nowhere."""
        self.places = Hypotheses.fresh(np.empty((0, 3)), np.eye(3), np.empty(0), model)
        self.predicted = self.places
        self.keyframe_pose = STILL
        self.unlisted = self.predicted_unlisted = 0.0
        """The share of the odds that candidates too many to weigh are estimated to hold."""
        self.window: tuple[Step, ...] = ()
        """The steps since the robot could last have been carried off."""
        self.search: Search | None = None
        self.requested: Region | bool = False
        """Where a search is due, which must end before the robot is called localized."""
        self.check_nearby = False
        self.wait = 0
        """Keyframes until the next search may start."""
        self.failures = 0
        """Searches since the robot was last localized."""
        self.silence = 0
        """Counts up at keyframes that do not fit the reported place, and down at those that do."""
        self.age = 0
        """Keyframes weighed since the robot could last have been carried off."""
        self.anchored = False
        """Whether the robot has been given a pose or been localized."""
        self.confirmed = False
        """Whether the robot has been localized at the reported place."""
        self.looked_afar = False
        """Whether the last search went beyond the reported place's surroundings."""
        self.as_given = False
        """Whether the reported place is still the one that the robot was said to start in."""
        self.lasers = 1
        self.status = Status.LOST
        self.weights: list[float] = []
        self.certainty = 0.0
        """The probability of the reported place and its neighbours."""
        self.cov = np.eye(3)
        """Their covariance about the reported pose."""
        self.log_evidence = 0.0

    def copy(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__ = self.__dict__.copy()
        return twin

    def start_at(self, mean: Array, cov: Array) -> None:
        """Take a given pose."""
        log_odds = np.array([math.log(GIVEN_IS_RIGHT / (1 - GIVEN_IS_RIGHT))])
        self.places = self.predicted = Hypotheses.fresh(
            mean[None].copy(), cov, log_odds, self.model
        )
        self.check_nearby = self.anchored = self.as_given = True
        self.weights = [GIVEN_IS_RIGHT]
        self.cov = cov

    def request_search(self, region: Region | bool) -> None:
        """Doubt the present places as after a kidnap, and look in a region or anywhere."""
        self._doubt(KIDNAP_ON_REQUEST)
        self.requested = region
        self.failures = 0
        self.status = Status.LOST

    def predict(self, keyframe: Keyframe) -> None:
        """Move to a keyframe's pose."""
        step = relative(self.keyframe_pose, keyframe.pose)
        self.keyframe_pose = keyframe.pose
        self.places = self.places.predict(step, keyframe.step_cov)
        if isinstance(self.requested, Region):
            self.requested = self.requested.grown(step)
        if keyframe.kidnap >= LIKELY_KIDNAP:
            self._doubt(keyframe.kidnap)
            self.requested = self.requested or self.allowed
        elif not (self.search or self.requested or self.unlisted > UNLISTED_MATTERS):
            kidnap = max(keyframe.kidnap, LEAST_KIDNAP)
            if self._total() > math.log(1 / kidnap - 1):
                self._doubt(kidnap)
        self.predicted = self.places
        self.predicted_unlisted = self.unlisted

    def innovate(self, keyframe: Keyframe) -> None:
        """Weigh the places by the scan of the keyframe that `predict` moved to."""
        before = self.places.log_odds
        self.lasers = max(self.lasers, min(keyframe.laser + 1, LASER_SLOTS))
        keyframe = keyframe._replace(age=self.age)
        self.age += len(keyframe.probes) > 0
        step = Step(keyframe, float(before[0]) if len(before) else -math.inf)
        self.window = (*self.window[1 - WINDOW :], step)
        if self.search:
            self.search = self.search._replace(later=(*self.search.later, keyframe))
        self.wait -= 1
        if len(before):
            prior = self._total()
            self.places = self.places.innovate(keyframe, self.map.chart, self.model)
            if self.confirmed and keyframe.age == 0 and keyframe.kidnap < LIKELY_KIDNAP:
                self._untemper(float(before[0]))
            self.log_evidence += _log_add(self._total(), 0.0) - _log_add(prior, 0.0)
            if self.misfit <= SILENT_FROM:
                self.silence = max(self.silence - 2, 0)
            elif not (self.silence and self.confirmed and self._is_off_the_map()):
                self.silence += 1
            if keyframe.kidnap >= LIKELY_KIDNAP and self._is_unmoved():
                self.requested = False
        self.settle()
        if not self.search:
            self._start_search()

    def advance_search(self) -> None:
        """Do one update's share of the search that is under way."""
        assert self.search is not None
        work = self.search.work.advanced(self.map.chart, self.model)
        if isinstance(work, Found):
            self._adopt(self.search, work)
        else:
            self.search = self.search._replace(work=work)

    @property
    def silent(self) -> float:
        """The probability that the map says nothing of the reported place, to any laser."""
        return math.prod(self.places.states[0, : self.lasers, SILENT].tolist())

    @property
    def fit(self) -> float:
        """The recent share of points on walls at the reported place, by the best laser."""
        return float(max(self.places.fits[0].tolist()))

    @property
    def misfit(self) -> float:
        """`silent`, or 1 if too few points are on walls for the place to be believed."""
        return 1.0 if 0 <= self.fit < STILL_FITS else self.silent

    def settle(self) -> None:
        """Drop the negligible places, choose the one to report, and judge the status."""
        if len(self.places.poses) > 1:
            self.places = self.places.take(self._survivors())
        total = _log_add(self._total(), 0.0)
        if self.unlisted and self.confirmed:
            # Candidates that were not weighed fall behind a confirmed place as the others do.
            others = 1 - math.exp(self.places.log_odds[0] - total)
            self.unlisted = min(self.unlisted, 2 * others)
        listed = 1 - self.unlisted
        self.weights = [listed * math.exp(each - total) for each in self.places.log_odds.tolist()]
        if not self.weights:
            return
        self._pool_neighbours()
        fit = self.fit
        silent = self.silent if fit < FITS_WELL else 0.0
        fits = fit >= (STILL_FITS if self.confirmed else FITS)
        searching = self.requested or self.check_nearby
        if total < math.log(2) or (silent > SILENT_FROM and not fits):
            self.status = Status.LOST
        elif self.certainty < SURE or silent > 0.5 or searching or not fits:
            self.status = Status.AMBIGUOUS
        else:
            self.status = Status.LOCALIZED
            self.anchored = self.confirmed = True
            self.failures = 0

    def _pool_neighbours(self) -> None:
        poses, covs = self.places[:2]
        self.certainty, self.cov = self.weights[0], covs[0]
        if len(poses) > 1 and self.certainty > 0:
            weights = self.weights * within(poses, poses[0], NEIGHBOURHOOD)
            errors = wrapped(poses - poses[0], (2,))
            self.certainty = float(weights.sum())
            self.cov = covs[0] + (errors.T * weights) @ errors / self.certainty

    def _untemper(self, before: float) -> None:
        """Give the old place the full worth of the first view after an unlikely kidnap.

        Tempering guards against the best of many look-alikes. This place was named beforehand.
        """
        log_odds = self.places.log_odds.copy()
        log_odds[0] += max(log_odds[0] - before, 0.0) * (1 / self.model.weight(0) - 1)
        self.places = self.places._replace(log_odds=log_odds)

    def _is_unmoved(self) -> bool:
        """Whether the scan after a break fits the old place so well that no search is needed."""
        sure = self.places.log_odds[0] > math.log(SURE / (1 - SURE))
        return bool(self.confirmed and sure and self.fit > FITS_WELL)

    def _is_off_the_map(self) -> bool:
        """Whether the reported place is in unknown space, where silence is only to be expected."""
        floor = self.map.floor
        row, column = np.rint(floor.to_cell(*self.places.poses[0, :2])).tolist()
        rows, columns = floor.occupancy.shape
        inside = 0 <= row < rows and 0 <= column < columns
        return not inside or floor.occupancy[int(row), int(column)] == UNKNOWN

    def _total(self) -> float:
        """The log-odds of all the places together."""
        log_odds = self.places.log_odds
        return float(log_odds[0] if len(log_odds) == 1 else np.logaddexp.reduce(log_odds))

    def _doubt(self, kidnap: float) -> None:
        """Allow for a kidnap of this probability. What was seen before says nothing of where to."""
        excess = self._total() - math.log(max(1 / kidnap - 1, LEAST_KIDNAP))
        poses, covs, states, log_odds, fits = self.places
        if kidnap >= RECOUNT_FROM or (kidnap > LEAST_KIDNAP and self.certainty >= SURE):
            self.age = 0
            fits = np.full_like(fits, -1.0)
            states = (states + self.model.initial) / 2
        self.places = Hypotheses(poses, covs, states, log_odds - max(excess, 0.0), fits)
        self.window = ()
        self.search = None
        self.unlisted = 0.0

    def _survivors(self) -> NDArray[np.intp]:
        """The indices of the places to keep, with the one to report first."""
        places = self.places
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
            self.silence = 0
            if not within(places.poses[kept[:1]], places.poses[0], NEIGHBOURHOOD)[0]:
                self.as_given = self.confirmed = False
            return kept
        return np.append(reported, kept[kept != reported])

    def _start_search(self) -> None:
        """Begin a search if one is due: near the reported place, further afield, or both."""
        area = self._area_to_search()
        if area is None:
            return
        near, region = None, area if isinstance(area, Region) else None
        if self.anchored:
            far_off = 0 * FAR_OFF if self.check_nearby else FAR_OFF
            near = self.places.poses[0], self._reach(), self.window[0].log_odds
            region = region if area else Region.around(near[0], near[1] + far_off, 3.0)
        elif not area:
            return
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
            places = self.map.volume(region) / PLACE_VOLUME * (1 + self.failures)
            log_prior = bias - math.log(places)
        self.search = Search(work, log_prior, near)

    def _area_to_search(self) -> Region | bool | None:
        """A region, True for anywhere, False for near the reported place, or None for nowhere."""
        if self.check_nearby:
            return False
        if self.requested:
            return self.requested
        if self.wait > 0:
            return None
        if not self.weights:
            return self.allowed
        lost = self._total() < math.log(1 / SEARCH_FROM - 1) or self.unlisted > UNLISTED_MATTERS
        patience = LONG_SILENCE if self._total() > ESTABLISHED else SHORT_SILENCE
        if lost or (self.silence > patience and not self.looked_afar):
            return self.allowed
        return False if self.silence and self.misfit > SILENT_FROM else None

    def _reach(self) -> Array:
        """The covariance of where the robot is, if it is near the reported place at all."""
        if self.check_nearby:
            return np.asarray(self.places.covs[0])
        return np.asarray(
            self.places.covs[0] + (MISJUDGED if self.as_given and not self.confirmed else SLIPPED)
        )

    def _adopt(self, search: Search, found: Found) -> None:
        """Add the places that a search has found."""
        places, pose = found.places, search.work.keyframes[0].pose
        log_prior = np.full(len(places.poses), search.log_prior)
        if search.near:
            mean, cov, log_odds = search.near
            close = _log_share(places.poses, mean, cov)
            far_off = math.log(FAR_OFF_SHARE) + _log_share(places.poses, mean, cov + FAR_OFF)
            log_prior = np.logaddexp(log_prior, log_odds + np.logaddexp(close, far_off))
        places = places._replace(log_odds=places.log_odds + log_prior)
        places = places.take(places.distinct(NEGLIGIBLE, MOST_PLACES))
        for keyframe in search.later:
            places = places.predict(relative(pose, keyframe.pose), keyframe.step_cov)
            places = places.innovate(keyframe, self.map.chart, self.model)
            pose = keyframe.pose
        places = places.predict(relative(pose, self.keyframe_pose), np.zeros((3, 3)))
        self.places = self.places.joined(places)
        self.search = None
        self.looked_afar = search.log_prior > -math.inf
        if self.looked_afar:
            share = np.logaddexp.reduce(places.log_odds) - _log_add(self._total(), 0.0)
            self.unlisted = found.unlisted * min(2 * math.exp(share), 1.0)
            self.requested = False
        self.failures += not self.check_nearby
        self.wait = (
            0 if self.check_nearby else min(SHORTEST_WAIT + self.failures // 2, LONGEST_WAIT)
        )
        checked_nearby, self.check_nearby = self.check_nearby, False
        self.settle()
        if checked_nearby:
            self._start_search()


def _log_share(poses: Array, mean: Array, cov: Array) -> Array:
    """The log of the share of a Gaussian that falls in the place at each pose."""
    errors = wrapped(poses - mean, (2,))
    distances = np.einsum("ki,ij,kj->k", errors, np.linalg.inv(cov), errors)
    peak = PLACE_VOLUME / math.sqrt(np.linalg.det(math.tau * cov))
    return np.asarray(math.log(min(peak, 1.0)) - distances / 2)


def _log_add(a: float, b: float) -> float:
    """log(exp(a) + exp(b)), for a finite b."""
    return max(a, b) + math.log1p(math.exp(-abs(a - b)))
