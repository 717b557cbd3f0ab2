"""Localization on a floor: maps, odometry and laser models, the pose grid, and log readers."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
