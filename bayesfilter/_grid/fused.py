"""A blur and a reading as one step, on the quickest storage that is exact."""

import math

from bayesfilter._grid import banded
from bayesfilter._grid.blur import Blur
from bayesfilter._grid.mass import WIDE, Mass


def stepped(mass: Mass, blur: Blur, factor: Mass) -> Mass:
    """`mass.spread(blur).weighed(factor)`."""
    kind = mass.kind_for(blur.least * factor.least)
    kind = factor.kind if factor.kind > kind else kind
    if kind == WIDE:
        return banded.stepped(mass, blur, factor) or Mass(
            blur(mass.held_as(WIDE)), 0.0, mass.log_scale
        ).weighed(factor)
    values = mass.values if kind == mass.kind else mass.held_as(kind)
    other = factor.values if kind == factor.kind else factor.kept_as(kind)
    out, (total, least) = blur.weighing(values, other)
    log_total = math.log(total) if total else -math.inf
    return Mass(out, least, mass.log_scale + factor.log_scale + log_total)
