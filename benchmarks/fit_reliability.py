"""Fit the numbers behind the localizer's status, and write them to reliability.json.

    python benchmarks/fit_reliability.py [DATA]

DATA holds laser/, field/ and maps/; it defaults to ../shared/data. Short drives are made in the
`FITTED` buildings, whose maps are spoiled in the ways of spoiling.py. Then:

1. Baum-Welch fits the hidden Markov model of a wrong place, to random poses and to the later
   course of the wrong candidates that a search proposes.
2. It fits that of the right place.
3. Tempering and bias are chosen so that searches give the truth the highest probability, also
   when they are made on another building's map.

The `HELD_OUT` buildings are only scored. It takes a few minutes, and is seeded.
"""

import json
import math
import sys
from pathlib import Path

import numba
import numpy as np
from episodes import RealBuilding, SimulatedBuilding
from scipy.optimize import minimize
from spoiling import WAYS, spoil

from bayesfilter._kernels.robot.outcomes import OUTCOMES, classify
from bayesfilter._kernels.robot.scan_matching import match
from bayesfilter.robot.localization import reliability
from bayesfilter.robot.localization.estimate import SURE
from bayesfilter.robot.localization.hypotheses import Hypotheses
from bayesfilter.robot.localization.prepared_map import PreparedMap
from bayesfilter.robot.localization.relocalization import Found, Relocalization
from bayesfilter.robot.localization.search import PLACE_VOLUME
from bayesfilter.robot.poses import relative

OFFICE = Path(__file__).resolve().parents[1] / "scenarios/maps/office.yaml"
FITTED = (
    "laser/intel",
    "laser/fr079",
    "field/wean1",
    "maps/willow",
    "maps/nav2_depot",
    "maps/nav2_warehouse",
    OFFICE,
)
HELD_OUT = ("laser/csail", "maps/f1tenth_stata_basement")
EPISODES = 5
"""For each building and way of spoiling it, and twice as many in a real one."""
SEARCH_AFTER = (1, 8, 32)
"""Keyframes."""
OFF_THE_MAP = 0.1
"""The share of cold starts that the calibration takes to be on the wrong map."""
WRONG_BEYOND = 1.5
"""Metres."""

# Where Baum-Welch starts from: how each state weighs the outcomes, in the order of OUTCOMES.
RIGHT = {
    "fits": (90, 7, 1, 1, 0.3, 0.3, 0.3, 99, 1, 99, 1, 0.1),
    "rough": (35, 40, 15, 3, 1, 4, 2, 95, 5, 97, 3, 0.1),
    "cluttered": (45, 8, 12, 35, 1, 1, 1, 95, 5, 99, 1, 0.1),
    "changed": (40, 10, 15, 10, 3, 8, 15, 80, 20, 92, 7, 1),
}
WRONG = {
    "partial fit": (65, 18, 10, 3, 1, 2, 1, 95, 5, 97, 2, 1),
    "open space": (10, 8, 20, 55, 1, 2, 4, 95, 5, 97, 2, 1),
    "misfit": (8, 8, 14, 12, 3, 17, 38, 40, 60, 80, 15, 5),
    "unmapped": (2, 2, 4, 3, 60, 6, 23, 85, 15, 10, 5, 85),
}
# Two numbers are choices and not fitted, because they depend on how often maps are useless in the
# world, which spoiled maps cannot tell: the probability that the map says nothing at the start,
# and that it says something again at the next probe.
STARTS_SILENT, SILENCE_ENDS = 0.015, 0.01
# The outcomes that each kind of probe can have.
KINDS = (slice(0, 7), slice(7, 9), slice(9, 12))


def buildings(data, names):
    for path in (data / name for name in names):
        if (path / "reference.tum").exists():
            yield RealBuilding(
                *[path / name for name in ("log.clf.bz2", "map.yaml", "reference.tum")]
            )
        elif path.with_suffix(".tum").exists():
            yield RealBuilding(
                path.with_suffix(".clf.gz"), path.with_name("wean.yaml"), path.with_suffix(".tum")
            )
        else:
            yield SimulatedBuilding(path if path.is_file() else next(path.glob("*.yaml")))


def trials(data, names, rng):
    """Each episode with a spoiled map of its building, and one of another building."""
    places = list(buildings(data, names))
    for way in WAYS:
        maps = [PreparedMap(spoil(place.floor, way, rng), 0.1, 120) for place in places]
        for k, place in enumerate(places):
            for _ in range(EPISODES * (2 if isinstance(place, RealBuilding) else 1)):
                episode = place.episode(rng)
                if len(episode.keyframes) > 8:
                    yield episode, maps[k], maps[(k + rng.integers(1, len(maps))) % len(maps)]


def outcomes_along(keyframes, pose, chart, truths=None):
    """The symbols of a place that is followed from the first keyframe on, for each keyframe."""
    cov = np.diag([0.2, 0.2, 0.05]) ** 2
    place = Hypotheses(np.array([pose]), cov[None], None, None, None)
    result = []
    for k, keyframe in enumerate(keyframes):
        if k:
            place = place.predict(relative(keyframes[k - 1].pose, keyframe.pose), keyframe.step_cov)
        if truths and math.dist(truths[k][:2], place.poses[0, :2]) > 0.6:
            place.poses[0] = truths[k]
        laser = keyframe.scan.laser
        guess = place.poses[0], place.covs[0]
        match(chart.distance, chart.frame, keyframe.points, laser.std, 1.0, *guess)
        optics = (*laser.mount[:2], laser.std)
        result.append(classify(chart, place.poses[0], keyframe.probes, optics))
    return result


def sequences(cases, rng):
    """Symbols at right places, at random places, and at wrong candidates after their search."""
    right, random, proposed = [], [], []
    for (keyframes, poses), own, other in cases:
        right.append(np.concatenate(outcomes_along(keyframes, poses[0], own.chart, poses)))
        for prepared in own, other:
            lattice, chart = prepared.lattice, prepared.chart
            pose = lattice.draw(lattice.everywhere, *rng.random((2, 1)))[0]
            random.append(np.concatenate(outcomes_along(keyframes[:8], pose, chart)))
            last = rng.choice([0, 0, 3, 7])
            search = Relocalization.start(prepared.search_grid, None, keyframes[: last + 1])
            peaks = search.coarse.advanced(math.inf)[0].peaks(8)[0] if search else ()
            for pose in peaks:
                if prepared is other or math.dist(pose[:2], poses[last][:2]) > WRONG_BEYOND:
                    later = outcomes_along(keyframes[last : last + 16], pose, chart)[1:]
                    proposed.append(np.concatenate(later))
    return [[each for each in group if len(each)] for group in (right, random, proposed)]


@numba.njit
def forward_backward(likelihoods, initial, transitions):
    """Each step's state probabilities, the expected transitions, and each step's evidence."""
    forward, evidence = np.empty_like(likelihoods), np.empty(len(likelihoods))
    states = initial
    for t in range(len(likelihoods)):
        states = (states.reshape(-1, 1) * transitions).sum(axis=0) * likelihoods[t]
        evidence[t] = states.sum()
        forward[t] = states = states / evidence[t]
    backward, counts = np.ones(len(initial)), np.zeros_like(transitions)
    posterior = np.empty_like(forward)
    for t in range(len(likelihoods) - 1, -1, -1):
        posterior[t] = forward[t] * backward
        flows = transitions * (likelihoods[t] * backward / evidence[t])
        counts += (forward[t - 1] if t else initial).reshape(-1, 1) * flows
        backward = flows.sum(axis=1)
    return posterior, counts, evidence


class HiddenMarkovModel:
    """One of the two models. With `silent`, it has a last state whose likelihoods are given."""

    def __init__(self, guesses, silent=False):
        self.names = [*guesses, "silent"] if silent else list(guesses)
        self.outcomes = self._normalized(np.array(list(guesses.values()), float))
        self.repeat = np.tile([0.0, 0.3, 0.6], (len(guesses), 1))
        count = len(self.names)
        self.initial = np.full(count, 1 / count)
        self.transitions = 0.95 * np.eye(count) + 0.05 / count

    @staticmethod
    def _normalized(weights):
        return np.hstack([weights[:, kind] / weights[:, kind].sum(1)[:, None] for kind in KINDS])

    def _parts(self, symbols):
        """The likelihoods (probes, states) of a fresh outcome, and of a repeated one."""
        outcome, link, repeats = symbols.T
        repeat = self.repeat[:, link].T
        return (1 - repeat) * self.outcomes[:, outcome].T, repeat * repeats[:, None]

    def evidence(self, symbols):
        return forward_backward(sum(self._parts(symbols)), self.initial, self.transitions)[2]

    def improve(self, usual, selected=(), silent=None):
        """One step of Baum-Welch. `selected` sequences say nothing of the initial state."""
        fitted = len(self.outcomes)
        starts, flows = np.full(len(self.names), 1.0), np.full(self.transitions.shape, 0.5)
        outcomes, repeats = np.full((len(OUTCOMES), fitted), 2.0), np.ones((2, 3, fitted))
        for k, symbols in enumerate([*usual, *selected]):
            fresh, repeated = self._parts(symbols)
            likelihoods = fresh + repeated
            if silent:
                likelihoods = np.column_stack([likelihoods, silent[k]])
            initial = self.initial if k < len(usual) else np.full(fitted, 1 / fitted)
            posterior, counts, _ = forward_backward(likelihoods, initial, self.transitions)
            starts += posterior[0] * (k < len(usual))
            flows += counts
            posterior = posterior[:, :fitted] / (fresh + repeated)
            np.add.at(outcomes, symbols[:, 0], posterior * fresh)
            np.add.at(repeats[0], symbols[:, 1], posterior * fresh)
            np.add.at(repeats[1], symbols[:, 1], posterior * repeated)
        self.outcomes = self._normalized(outcomes.T)
        self.repeat = (repeats[1] / repeats.sum(axis=0)).T * (0, 1, 1)
        self.initial = starts / starts.sum()
        self.transitions = flows / flows.sum(axis=1)[:, None]
        if silent:
            usually = self.initial[:-1] / self.initial[:-1].sum()
            self.initial = np.append((1 - STARTS_SILENT) * usually, STARTS_SILENT)
            self.transitions[-1] = np.append(SILENCE_ENDS * usually, 1 - SILENCE_ENDS)

    def table(self):
        def rounded(values):
            return [float(f"{value:.4g}") for value in values]

        rows = []
        for k, name in enumerate(self.names):
            row = {"state": name, "initial": rounded(self.initial)[k]}
            row["next"] = rounded(self.transitions[k])
            if k < len(self.outcomes):
                row["repeat"] = rounded(self.repeat[k, 1:])
                row["outcomes"] = dict(zip(OUTCOMES, rounded(self.outcomes[k]), strict=True))
            rows.append(row)
        return rows


def evidence_by_keyframe(places, keyframes, chart, model):
    """Each place's untempered log-likelihood ratio from each keyframe, as (places, keyframes)."""
    model = model._replace(tempering=(1.0, 1.0))
    places = Hypotheses.fresh(places.poses, places.covs[0], np.zeros(len(places.poses)), model)
    totals, later = [places.log_odds], keyframes[-1]
    for keyframe in reversed(keyframes):
        places = places.predict(relative(later.pose, keyframe.pose), later.step_cov)
        places, later = places.innovate(keyframe, chart, model), keyframe
        totals.append(places.log_odds)
    return np.diff(totals, axis=0)[::-1].T


def searches(cases, model):
    """For cold starts: the candidates' evidence, which are right, the log of the number of places,
    whether the robot is on the map, and after how many keyframes."""
    for (keyframes, poses), own, other in cases:
        for count in SEARCH_AFTER:
            seen = [each._replace(age=age) for age, each in enumerate(keyframes[:count])]
            for prepared in own, other:
                search = Relocalization.start(prepared.search_grid, None, seen)
                while search and not isinstance(search, Found):
                    search = search.advanced(prepared.chart, model)
                if search and len(search.places.poses):
                    found = search.places.take(slice(80))
                    off = found.poses[:, :2] - poses[len(seen) - 1][:2]
                    right = (np.hypot(*off.T) < WRONG_BEYOND) & (prepared is own)
                    places = math.log(prepared.volume(None) / PLACE_VOLUME)
                    evidence = evidence_by_keyframe(found, seen, prepared.chart, model)
                    yield evidence, right, places, prepared is own, count


def posteriors(results, first, later, bias):
    """For each search, the log-probabilities of the candidates, and last of none of them."""
    model = reliability.Model(None, None, None, (first, later), bias)
    weights = np.array([model.weight(age) for age in range(max(SEARCH_AFTER))])
    for evidence, _, places, _, _ in results:
        log_odds = np.append(evidence @ weights[: evidence.shape[1]] + bias - places, 0.0)
        yield log_odds - np.logaddexp.reduce(log_odds)


def log_loss(parameters, results):
    total = 0.0
    for logs, (_, right, _, on_map, _) in zip(
        posteriors(results, *parameters), results, strict=True
    ):
        truth = np.append(right, not right.any())
        total -= (1 - OFF_THE_MAP if on_map else OFF_THE_MAP) * np.logaddexp.reduce(logs[truth])
    return 2 * total / len(results)


def report(name, results, parameters):
    """Print how often one search makes the robot sure, rightly and wrongly."""
    for count in SEARCH_AFTER:
        tally = np.zeros((2, 3), int)
        for logs, (_, right, _, on_map, after) in zip(
            posteriors(results, *parameters), results, strict=True
        ):
            if after == count:
                sure, best = logs[:-1].max() > math.log(SURE), right[logs[:-1].argmax()]
                tally[int(on_map)] += 1, sure and best, sure and not best
        (others, _, fooled), (own, found, wrong) = tally
        print(f"| {name} | {count} | {found} of {own} | {wrong} | {fooled} of {others} |")


def main(data):
    rng = np.random.default_rng(0)
    cases = list(trials(data, FITTED, rng))
    right_symbols, random, proposed = sequences(cases, rng)
    wrong, right = HiddenMarkovModel(WRONG), HiddenMarkovModel(RIGHT, silent=True)
    for _ in range(12):
        wrong.improve(random, proposed)
    silent = [wrong.evidence(symbols) for symbols in right_symbols]
    for _ in range(12):
        right.improve(right_symbols, silent=silent)
    table = {"tempering": (0.8, 0.3), "bias": 0.0, "right": right.table(), "wrong": wrong.table()}
    model = reliability.Model.from_table(table)

    results = list(searches(cases, model))
    parameters = minimize(log_loss, (0.8, 0.3, 5.0), (results,), method="Nelder-Mead").x.round(2)
    *table["tempering"], table["bias"] = parameters.tolist()
    path = Path(reliability.__file__).with_suffix(".json")
    path.write_text(json.dumps(table, indent=1) + "\n", encoding="utf-8")

    print("| buildings | keyframes | rightly sure | wrongly sure | sure on another map |")
    print("|---|--:|--:|--:|--:|")
    report("fitted", results, parameters)
    report("held out", list(searches(trials(data, HELD_OUT, rng), model)), parameters)


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else Path(__file__).resolve().parents[2] / "shared/data"))
