"""Tables whose `type` chooses their class: one of ours by name, or a user's by import path."""

from types import ModuleType
from typing import Any, Generic, TypeVar

from pydantic import ValidationInfo

from bayesfilter_sim.config.plugins import import_installed, import_source
from bayesfilter_sim.config.section import ConfigError, Section, suggest, within
from bayesfilter_sim.config.validation import validated

Kind = TypeVar("Kind", bound=Section)


class Registry(Generic[Kind]):
    """The subclasses of `base` that a file can name."""

    def __init__(self, base: type[Kind], plugins: bool = False, **kinds: type[Kind]) -> None:
        self.base = base
        self.plugins = plugins
        self.kinds = kinds
        self.reference = {"type": "object", "$comment": base.__name__}
        """Stands for these tables in pydantic's JSON Schema, until `schema` fills them in."""

    def parse(self, table: Any, context: Any = None) -> Kind:
        """Check `table` with the class that its `type` names."""
        if not isinstance(table, dict):
            raise ValueError(f"must be a table with a type, but is {table!r}")
        name = table.get("type")
        if not isinstance(name, str):
            raise ConfigError("type", f"is needed, as text; choose from {', '.join(self.kinds)}")
        if ":" in name and self.plugins:
            kind = self._plugin_class(name, context["files"].source)
        elif (name := name.strip().lower()) in self.kinds:
            kind = self.kinds[name]
        else:
            raise ConfigError("type", f"unknown type {name!r}; {suggest(name, self.kinds)}")
        return validated(kind, {**table, "type": name}, context)

    def validate(self, table: Any, info: ValidationInfo) -> Kind:
        """`parse`, as a pydantic validator."""
        return self.parse(table, info.context)

    def _plugin_class(self, name: str, source_of: Any) -> type[Kind]:
        where, _, attribute = name.rpartition(":")
        if where.endswith(".py"):
            with within("type"):
                source = source_of(where)
            module: ModuleType | None = import_source(where, source)
        else:
            module = import_installed(where)
        if module is None:
            cause = f"there is no module {where!r}, beside the scenario or installed"
            raise ConfigError("type", f"cannot import {name!r}: {cause}")
        kind = getattr(module, attribute, None)
        if kind is None:
            raise ConfigError("type", f"cannot import {name!r}: the module has no {attribute!r}")
        if not (isinstance(kind, type) and issubclass(kind, self.base)):
            raise ConfigError("type", f"{name!r} must be a subclass of {self.base.__name__}")
        return kind
