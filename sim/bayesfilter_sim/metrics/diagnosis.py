"""Naming an overconfident or underconfident filter, the sensor at fault, and its real noise.

A simulation knows the truth, so each noise is fitted by maximum likelihood to that sensor's own
errors. Innovations would not do: one wrong sensor inflates the innovations of all the others.
"""

import math
from typing import NamedTuple

from bayesfilter_sim.metrics import bands, measures
from bayesfilter_sim.metrics.expectations import Expect
from bayesfilter_sim.metrics.series import NoiseFit, RunSeries

# An assumed standard deviation is at fault if it is off by this factor.
MISMATCH = 1.5


class Diagnosis(NamedTuple):
    """`finding` is "overconfident" or "underconfident". `fit` is None if no noise explains it."""

    filter: str
    finding: str
    fit: NoiseFit | None

    def __str__(self) -> str:
        if self.fit is None:
            return f"{self.filter} is {self.finding}, and no single assumed noise explains it"
        source, key, assumed, fitted, _ = self.fit
        return (
            f"{self.filter} is {self.finding} about {source}: it assumes {key} = {assumed:.2g},"
            f" but the errors fit {key} = {fitted:.2g}"
        )


def diagnose(name: str, run: RunSeries, expect: Expect) -> list[Diagnosis]:
    """A filter's wrong noises: too little always, and too much only if NEES or NIS shows it."""
    subject = measures.Subject.of(run, name)
    nees = measures.nees_band(subject)
    tests = [(nees, expect.nees)] if nees else []
    tests += [(band, expect.nis) for band in measures.nis_bands(subject).values()]
    shown = {band.within(wanted).finding for band, wanted in tests}
    found = [
        Diagnosis(name, finding, fit)
        for fit in sorted(subject.filter.fits, key=lambda fit: -abs(math.log(_ratio(fit))))
        if (finding := _finding(fit)) and finding in {bands.OVER, *shown}
    ]
    missed = {band.within(wanted).finding for band, wanted in tests if wanted} - {""}
    return found or [Diagnosis(name, finding, None) for finding in sorted(missed)]


def _ratio(fit: NoiseFit) -> float:
    # Noise below a millimetre or a milliradian makes no difference to anyone.
    return max(fit.fitted, 1e-3) / max(fit.assumed, 1e-3)


def _finding(fit: NoiseFit) -> str:
    ratio = _ratio(fit)
    band = bands.of_nis(ratio**2 * fit.samples, fit.samples)
    return band.finding if band and not 1 / MISMATCH < ratio < MISMATCH else ""
