"""The filters that a scenario can name. A new one is a subclass of `FilterSpec` and a line here."""

from bayesfilter_sim.config.registry import Registry
from bayesfilter_sim.filters.base import FilterSpec
from bayesfilter_sim.filters.gaussian import ExtendedSpec, KalmanSpec, UnscentedSpec
from bayesfilter_sim.filters.mapping import MapperSpec
from bayesfilter_sim.filters.nonparametric import GridSpec, ParticlesSpec
from bayesfilter_sim.filters.textbook.kinds import (
    TextbookHistogramSpec,
    TextbookKalmanSpec,
    TextbookParticlesSpec,
)
from bayesfilter_sim.filters.trajectory import TrajectorySpec

FILTERS = Registry(
    FilterSpec,
    plugins=True,
    grid=GridSpec,
    particles=ParticlesSpec,
    kalman=KalmanSpec,
    extended=ExtendedSpec,
    unscented=UnscentedSpec,
    textbook_histogram=TextbookHistogramSpec,
    textbook_kalman=TextbookKalmanSpec,
    textbook_particles=TextbookParticlesSpec,
    mapper=MapperSpec,
    trajectory=TrajectorySpec,
)
