"""The JSON Schema of a scenario file, made from the models that check it."""

import json
from typing import Any

from pydantic.json_schema import models_json_schema

from bayesfilter_sim.config.registry import Registry
from bayesfilter_sim.config.section import Section
from bayesfilter_sim.faults import ACTIONS, FAULTS
from bayesfilter_sim.filters import FILTERS
from bayesfilter_sim.scenario.settings import Settings
from bayesfilter_sim.sensors import SENSORS

Schema = dict[str, Any]
REGISTRIES: tuple[Registry[Any], ...] = (SENSORS, FAULTS, ACTIONS, FILTERS)


def definitions() -> dict[str, Schema]:
    """The schema of every table, by the name of its class."""
    classes: list[type[Section]] = [Settings]
    for registry in REGISTRIES:
        classes += [registry.base, *registry.kinds.values()]
    _, schema = models_json_schema([(kind, "validation") for kind in classes])
    return {name: _tidied(table) for name, table in schema["$defs"].items()}


def json_schema() -> str:
    """For editors. No key is required, since any may come from an extended file."""
    tables = definitions()
    for table in tables.values():
        table.pop("required", None)
    for registry in REGISTRIES:
        tables[registry.base.__name__] = _choice(registry)
    head = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "bayesfilter scenario"}
    text = json.dumps({**head, **tables.pop("Settings"), "definitions": tables}, indent=1)
    return text.replace("#/$defs/", "#/definitions/") + "\n"


def _choice(registry: Registry[Any]) -> Schema:
    names: list[Schema] = [{"enum": list(registry.kinds)}]
    names += [{"type": "string", "pattern": ":"}] * registry.plugins
    cases = [
        {
            "if": {"properties": {"type": {"const": name}}, "required": ["type"]},
            "then": {"$ref": f"#/$defs/{kind.__name__}"},
        }
        for name, kind in registry.kinds.items()
    ]
    return {"type": "object", "properties": {"type": {"anyOf": names}}, "allOf": cases}


def _tidied(node: Any) -> Any:
    """Without titles, line breaks and null, which TOML does not have."""
    if isinstance(node, list):
        return [_tidied(item) for item in node if item != {"type": "null"}]
    if not isinstance(node, dict):
        return " ".join(node.split()) if isinstance(node, str) else node
    for registry in REGISTRIES:
        if node == registry.reference:
            return {"$ref": f"#/$defs/{registry.base.__name__}"}
    kept = {k: _tidied(v) for k, v in node.items() if k != "title" and v is not None}
    return kept.pop("anyOf")[0] | kept if len(kept.get("anyOf", ())) == 1 else kept
