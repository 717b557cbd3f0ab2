"""Recursive Bayes filters behind one interface.

    belief = belief.predict(motion(u)).innovate(sensor(z))

The public names are listed in ``__init__.pyi`` and load on first use, which keeps numba and scipy
out of the import.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
