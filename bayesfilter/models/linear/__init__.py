"""Linear models with Gaussian noise.

Each is checked and packed for the Kalman kernels once, when it is built, and never changes.
"""

from bayesfilter.models.linear.motion import LinearMotion, LinearMove
from bayesfilter.models.linear.sensor import ComponentSensor, LinearSensor

__all__ = ["ComponentSensor", "LinearMotion", "LinearMove", "LinearSensor"]
