"""The labels of pandas objects, which numpy would drop. pandas itself is never imported.

An "index" here is a pandas `Index`, or None for data that has no labels.
"""

import sys
from collections.abc import Hashable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray


def is_pandas(value: Any) -> bool:
    """Whether `value` is a Series or a DataFrame."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, (pandas.Series, pandas.DataFrame))


def is_missing(value: Any) -> bool:
    """Whether one value is None, NaN, NaT or `pandas.NA`."""
    if value is None or value is getattr(sys.modules.get("pandas"), "NA", None):
        return True
    return isinstance(value, Hashable) and bool(value != value)


def index_of(value: Any, axis: int = 0) -> Any:
    """The index along one axis of `value`."""
    return value.axes[axis] if is_pandas(value) else None


def names_of(index: Any) -> tuple[Hashable, ...]:
    """The labels in an index, or () if it has none of its own."""
    return () if index is None or is_default(index) else tuple(index.tolist())


def series(values: NDArray[Any], index: Any) -> Any:
    """`values` with this index, if there is one."""
    return values if index is None else sys.modules["pandas"].Series(values, index)


def frame(columns: Mapping[Any, Any]) -> Any:
    """The columns as a DataFrame, matched by label, or None unless one of them is a Series."""
    if not any(is_pandas(column) and column.ndim == 1 for column in columns.values()):
        return None
    return sys.modules["pandas"].DataFrame(dict(enumerate(columns.values())))


def aligned(name: str, value: Any, index: Any, axes: Sequence[int] = (0,)) -> Any:
    """`value`, reordered to match `index` along each of `axes` that has the same labels.

    An axis with other labels keeps its order.
    """
    if index is None or not is_pandas(value):
        return value
    for axis in axes[: value.ndim]:
        own = value.axes[axis]
        if own.equals(index) or len(own) != len(index) or set(own) != set(index):
            continue
        # Whole numbers may be labels, or row numbers left over from sorting.
        if own.inferred_type == "integer" or not own.is_unique:
            raise _unclear(name)
        value = value.take(own.get_indexer(index), axis=axis % value.ndim)
    return value


def positions(name: str, index: Any, labels: Sequence[Hashable]) -> NDArray[np.intp]:
    """The position of each of `labels` in an index of the same length.

    An index of row numbers, and not of these labels, is matched by position.
    """
    found = {label: position for position, label in enumerate(index.tolist())}
    if found.keys() == set(labels):
        return np.array([found[label] for label in labels], np.intp)
    whole_labels = any(isinstance(label, Integral) for label in labels)
    if is_default(index) or (index.inferred_type == "integer" and not whole_labels):
        return np.arange(len(index))
    raise ValueError(
        f"{name} has the labels {index[:20].tolist()}, and not {list(labels[:20])};"
        " rename them, or pass .to_numpy() to go by position"
    )


def is_default(index: Any) -> bool:
    """Whether the index is 0, 1, 2 and so on, as pandas gives to data with no labels."""
    return index.inferred_type == "integer" and np.array_equal(index, np.arange(len(index)))


def require_ascending(name: str, index: Any) -> None:
    """Raise for an index of numbers out of order, as it is unclear whether they name cells."""
    if index.dtype.kind in "iuf" and not index.is_monotonic_increasing:
        raise _unclear(name)


def _unclear(name: str) -> ValueError:
    return ValueError(
        f"{name} has an index that is out of order; use .sort_index() to go by the index,"
        " or .to_numpy() to go by position"
    )
