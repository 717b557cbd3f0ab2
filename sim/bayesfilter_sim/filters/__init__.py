"""The filters that a scenario can name. A new one is a subclass of `FilterSpec` and a line here."""

from bayesfilter_sim.config.registry import Registry
from bayesfilter_sim.filters.base import FilterSpec
from bayesfilter_sim.filters.gaussian import ExtendedSpec, KalmanSpec, UnscentedSpec
from bayesfilter_sim.filters.nonparametric import GridSpec, ParticlesSpec

FILTERS = Registry(
    FilterSpec,
    plugins=True,
    grid=GridSpec,
    particles=ParticlesSpec,
    kalman=KalmanSpec,
    extended=ExtendedSpec,
    unscented=UnscentedSpec,
)
