"""Loading a user's plug-in, and telling its exceptions from the simulator's own."""

import hashlib
import importlib
import linecache
import sys
import traceback
from pathlib import Path
from types import ModuleType, TracebackType

from bayesfilter_sim.causes import causes

# The top-level names of the modules that scenarios have loaded as plug-ins.
_PACKAGES: set[str] = set()


class PluginError(Exception):
    """A plug-in raised an exception while its scenario was loaded. That is the `__cause__`."""

    inputs: tuple[Path, ...] = ()
    """The files of the scenario that had been read by then."""


def import_installed(name: str) -> ModuleType | None:
    """The plug-in that Python can import by this name, or None if there is none."""
    package = name.partition(".")[0]
    if not all(part.isidentifier() for part in name.split(".")):
        return None
    if package != "bayesfilter_sim":
        _PACKAGES.add(package)
    try:
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:  # a user's module may raise anything
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            return None
        raise PluginError(f"cannot import {name!r}: {in_words(error)}") from error


def import_source(path: str, source: str) -> ModuleType:
    """Import a plug-in from the text that its scenario holds, once for each version of it."""
    name = f"bayesfilter_plugin_{hashlib.sha256(source.encode()).hexdigest()[:16]}"
    if name not in sys.modules:
        _PACKAGES.add(name)
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = path
        linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)
        try:
            exec(compile(source, path, "exec"), module.__dict__)
        except BaseException as error:
            del sys.modules[name]
            if isinstance(error, KeyboardInterrupt):
                raise
            raise PluginError(f"cannot import {path!r}: {in_words(error)}") from error
    return sys.modules[name]


def raised_by_plugin(error: BaseException) -> bool:
    """Whether a plug-in raised `error`, or called the code that did."""
    return isinstance(error, PluginError) or bool(_plugin_levels(error))


def plugin_cause(error: BaseException) -> BaseException | None:
    """The exception from a plug-in that led to `error`, if there is one."""
    return next(filter(_plugin_levels, causes(error)), None)


def in_words(error: BaseException) -> str:
    """The exception, its notes, and its place: the plug-in's innermost line if there is one."""
    if isinstance(error, PluginError):
        return str(error)
    details = list(getattr(error, "__notes__", ()))
    # A syntax error names its own place, which is no part of the traceback.
    if error.__traceback__ and not isinstance(error, SyntaxError):
        level = (_plugin_levels(error) or _levels(error))[-1]
        details.insert(0, f"{Path(level.tb_frame.f_code.co_filename).name}, line {level.tb_lineno}")
    words = f"{type(error).__name__}: {error}"
    return f"{words} ({'; '.join(details)})" if details else words


def traceback_text(error: BaseException) -> str:
    """The traceback as Python prints it, without the calls that led to the plug-in."""
    if isinstance(error, PluginError) and error.__cause__:
        error = error.__cause__
    whole = None if isinstance(error, SyntaxError) else error.__traceback__
    first = next(iter(_plugin_levels(error)), whole)
    return "".join(traceback.format_exception(type(error), error, first)).rstrip()


def _levels(error: BaseException) -> list[TracebackType]:
    """The levels of the traceback, outermost first."""
    levels = []
    level = error.__traceback__
    while level:
        levels.append(level)
        level = level.tb_next
    return levels


def _plugin_levels(error: BaseException) -> list[TracebackType]:
    return [
        level
        for level in _levels(error)
        if level.tb_frame.f_globals.get("__name__", "").partition(".")[0] in _PACKAGES
    ]
