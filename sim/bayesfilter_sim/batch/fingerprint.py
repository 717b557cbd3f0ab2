"""Digests of all that a run's result depends on, so that stale results are never reused."""

import hashlib
import io
import pickle
import sys
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bayesfilter_sim.scenario.loading import Scenario

# These packages only show results, so a change to them makes no result stale.
OUTPUT_PACKAGES = {"cli", "reports", "sweeps", "viewer"}


def scenario_fingerprint(scenario: "Scenario") -> str:
    """A digest of its keys, its maps, logs and plug-ins as loaded, and the code that runs it."""
    content = io.BytesIO()
    pickler = pickle.Pickler(content)
    pickler.fast = True  # Equal values then give equal bytes, whichever objects they share.
    specs = [*scenario.settings.sensors.values(), *scenario.settings.filters.values()]
    packages = {type(spec).__module__.partition(".")[0] for spec in specs}
    # A plug-in that is a file has no import spec, and its text is pickled with the scenario.
    installed = sorted(name for name in packages if sys.modules[name].__spec__)
    plugins = [_package_fingerprint(name) for name in installed]
    pickler.dump((scenario, code_fingerprint(), plugins, _library_versions()))
    return hashlib.sha256(content.getbuffer()).hexdigest()


def code_fingerprint() -> str:
    """A digest of the library and the simulator. A version would miss edits to a checkout."""
    return _package_fingerprint("bayesfilter") + _package_fingerprint("bayesfilter_sim")


@cache
def _library_versions() -> list[str]:
    """The versions of the libraries whose rounding and random numbers decide a run."""
    return [version(name) for name in ("numba", "numpy", "scipy")]


@cache
def _package_fingerprint(name: str) -> str:
    spec = find_spec(name)
    digest = hashlib.sha256()
    assert spec is not None
    folders = [Path(folder) for folder in spec.submodule_search_locations or ()]
    unused = OUTPUT_PACKAGES if name == "bayesfilter_sim" else set()
    files = [
        file
        for folder in folders
        for file in sorted(folder.rglob("*.py"))
        if file.relative_to(folder).parts[0] not in unused
    ]
    for file in files if folders else [Path(str(spec.origin))]:
        digest.update(file.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()
