"""Every row of the library's benchmarks, each beside its peer in the same run.

    pip install -e ".[peers]" && python benchmarks/library.py [kalman] [grid] [particle_steps]

Each module's docstring gives its method. The exit status is 1 if a row misses its target.
"""

import importlib
import sys

from timing import report

if __name__ == "__main__":
    names = sys.argv[1:] or ["kalman", "grid", "particle_steps"]
    sys.exit(report(row for name in names for row in importlib.import_module(name).rows()))
