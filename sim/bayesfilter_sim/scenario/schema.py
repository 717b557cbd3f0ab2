"""The JSON Schema of a scenario file, made from the models that check it."""

import ast
import inspect
import json
from itertools import pairwise
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from bayesfilter_sim.config.registry import Registry
from bayesfilter_sim.config.section import Section
from bayesfilter_sim.faults import ACTIONS, FAULTS
from bayesfilter_sim.filters import FILTERS
from bayesfilter_sim.scenario.settings import Settings
from bayesfilter_sim.sensors import SENSORS

Schema = dict[str, Any]
REGISTRIES: tuple[Registry[Any], ...] = (SENSORS, FAULTS, ACTIONS, FILTERS)


class _Described(GenerateJsonSchema):
    """Describes each key by the docstring under its field.

    pydantic's `use_attribute_docstrings` would parse the source at the start of every command.
    """

    def model_schema(self, schema: Any) -> Schema:
        table = super().model_schema(schema)
        kind = schema["cls"]
        for name, docstring in _docstrings(kind).items():
            key = kind.model_fields[name].alias or name
            table["properties"][key]["description"] = docstring
        return table


def _docstrings(kind: type[Section]) -> dict[str, str]:
    """Of a section's fields, the inherited ones too."""
    found = {}
    for base in reversed(kind.__mro__):
        if issubclass(base, Section):
            (definition,) = ast.parse(inspect.getsource(base)).body
            assert isinstance(definition, ast.ClassDef)
            for pair in pairwise(definition.body):
                match pair:
                    case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        found[name] = text
    return {name: text for name, text in found.items() if name in kind.model_fields}


def definitions() -> dict[str, Schema]:
    """The schema of every table, by the name of its class."""
    classes: list[type[Section]] = [Settings]
    for registry in REGISTRIES:
        classes += [registry.base, *registry.kinds.values()]
    _, schema = models_json_schema(
        [(kind, "validation") for kind in classes], schema_generator=_Described
    )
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
