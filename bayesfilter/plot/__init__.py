"""Beliefs, runs and maps on matplotlib axes. Each function returns what it drew on."""

from bayesfilter.plot.animation import animate
from bayesfilter.plot.beliefs import belief
from bayesfilter.plot.maps import floor
from bayesfilter.plot.runs import run

__all__ = ["animate", "belief", "floor", "run"]
