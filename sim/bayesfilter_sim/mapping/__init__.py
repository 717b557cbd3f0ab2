"""The work of ``bayesfilter map``."""
