"""The types of a kernel's arguments, to and from JSON.

"float64"                  a number; also "bytes", "bytearray" and "none"
"float64 2 C"              an array, with its dimensions and layout, and perhaps "readonly"
["int64", "int64"]         a tuple
{"module:Class": [...]}    a named tuple
"""

import pkgutil
from typing import Any

from numba import typeof, types

_BUFFERS = {"bytes": typeof(b""), "bytearray": typeof(bytearray())}


def written(kind: Any) -> Any:
    """A numba type as JSON."""
    if isinstance(kind, types.BaseNamedTuple):
        named = kind.instance_class
        return {f"{named.__module__}:{named.__name__}": list(map(written, kind))}
    if isinstance(kind, types.BaseTuple):
        return list(map(written, kind))
    if isinstance(kind, types.Array):
        return f"{kind.dtype} {kind.ndim} {kind.layout}{'' if kind.mutable else ' readonly'}"
    return next((name for name, buffer in _BUFFERS.items() if kind == buffer), str(kind))


def parsed(entry: Any) -> Any:
    """The reverse of `written`."""
    if isinstance(entry, dict):
        ((name, fields),) = entry.items()
        return types.BaseTuple.from_types(list(map(parsed, fields)), pkgutil.resolve_name(name))
    if isinstance(entry, list):
        return types.BaseTuple.from_types(list(map(parsed, entry)))
    name, *array = entry.split()
    if array:
        return types.Array(parsed(name), int(array[0]), array[1], readonly="readonly" in array)
    return _BUFFERS.get(name) or getattr(types, "boolean" if name == "bool" else name)
