"""Putting a sequence's pandas columns and rows in the order that its models expect."""

from collections.abc import Iterator
from typing import Any

from bayesfilter._checks import labelled
from bayesfilter._checks.roles import space_of
from bayesfilter._grid.table import cell_order
from bayesfilter.models.scaled import ScaledModel
from bayesfilter.models.tables import Likelihood, LogLikelihood
from bayesfilter.protocols import LabelledMotion, LabelledSensor, offers
from bayesfilter.sequences import inputs


def matched(prior: Any, motion: Any, sensor: Any, zs: Any, controls: Any) -> tuple[Any, Any]:
    """`zs` and `controls`, matched by label to the models and to each other."""
    if sensor is Likelihood or sensor is LogLikelihood:
        zs = _by_cell(zs, space_of(inputs.first_of(prior)))
    else:
        sensors = (each for each in _unscaled(sensor) if offers(each, LabelledSensor))
        zs = _by_column("zs", zs, (each.output_index for each in sensors))
    motions = (each for each in _unscaled(motion) if offers(each, LabelledMotion))
    controls = _by_column("controls", controls, (each.input_index for each in motions))
    if _lists_pandas(zs) and _lists_pandas(controls) and len(zs) == len(controls):
        return zs, list(map(_by_step, controls, zs))
    return zs, _by_step(controls, zs)


def _unscaled(models: Any) -> Iterator[Any]:
    for model in inputs.flattened(models):
        yield model.model if isinstance(model, ScaledModel) else model


def _lists_pandas(data: Any) -> bool:
    return inputs.is_listed(data) and len(data) > 0 and labelled.is_pandas(data[0])


def _by_step(controls: Any, zs: Any) -> Any:
    return labelled.aligned("controls", controls, labelled.index_of(zs))


def _by_cell(zs: Any, space: Any) -> Any:
    """Likelihoods, with a column for each cell."""
    if _lists_pandas(zs):
        return [_by_cell(each, space) for each in zs]
    order = cell_order("zs", labelled.index_of(zs, -1), space) if space else None
    return zs if order is None else zs.take(order, axis=zs.ndim - 1)


def _by_column(name: str, data: Any, labels: Iterator[Any]) -> Any:
    """Columns in the order of the models' labels or, if they have none, of the first table's."""
    several = _lists_pandas(data)
    if not (several or (labelled.is_pandas(data) and data.ndim == 2)):
        return data
    indexes = [index for index in labels if index is not None]
    index = indexes[0] if indexes else labelled.index_of(data[0] if several else data, -1)
    if not all(map(index.equals, indexes)):
        raise ValueError(f"{name} has labels, so every step's model must have the same, in order")
    if several:
        return [labelled.aligned(name, each, index, axes=[-1]) for each in data]
    return labelled.aligned(name, data, index, axes=[-1])
