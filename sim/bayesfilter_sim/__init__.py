"""The simulator: scenario -> world -> runner -> metrics, with the window and reports on top."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
