"""The reference page of the scenario format, made from the models that check it."""

import json
from collections.abc import Iterator
from typing import Any

from bayesfilter.robot.beliefs.lattice import MAX_POSITIONS
from bayesfilter_sim.config import limits
from bayesfilter_sim.config.registry import Registry
from bayesfilter_sim.faults import ACTIONS, FAULTS
from bayesfilter_sim.filters import FILTERS
from bayesfilter_sim.scenario.schema import Schema, definitions
from bayesfilter_sim.sensors import SENSORS
from bayesfilter_sim.sensors.noise import NoisySection
from bayesfilter_sim.sensors.odometry import OdometrySpec

HEAD = """# Scenario reference

Every key of a scenario file. [scenarios.md](scenarios.md) is the guide.
`bayesfilter schema --markdown` prints this page from the code that checks the files.
"""
KINDS = {
    "number": "number",
    "integer": "whole number",
    "string": "text",
    "boolean": "true or false",
}
LIMITS = {
    "Size of a scenario file, in bytes": limits.FILE_BYTES,
    "Depth of `extends`": limits.EXTENDS_DEPTH,
    "Steps in a run, or scans in a log": limits.STEPS,
    "Ranges in a log": limits.LOGGED_RANGES,
    "`rate`": limits.RATE,
    "Tiles in a drawing": limits.TILES,
    "Pixels of a drawn floor, at 20 to a metre and at most 20 to a tile": limits.DRAWN_PIXELS,
    "Beams of a laser": limits.BEAMS,
    "Beacons or landmarks of a sensor": limits.POINTS,
    "Steps of latency": limits.LATENCY_STEPS,
    "Sensors": limits.SENSORS,
    "Filters": limits.FILTERS,
    "Faults": limits.FAULTS,
    "Actions": limits.ACTIONS,
    "Waypoints": limits.WAYPOINTS,
    "People and pieces of furniture": limits.OBSTACLES,
    "Particles": limits.PARTICLES,
    "Cells of a grid with no heading": limits.GRID_CELLS,
    "Cells of a textbook histogram": limits.TEXTBOOK_CELLS,
    "Positions of a grid with a heading": MAX_POSITIONS,
    "Its cells: positions times headings": limits.POSE_CELLS,
}


def reference_page() -> str:
    """The page, as Markdown."""
    tables = definitions()

    def section(title: str, name: str, inherited: str = "", note: str = "") -> str:
        shared = tables[inherited]["properties"] if inherited else {}
        return _section(title, tables[name], shared, note)

    def family(title: str, registry: Registry[Any]) -> Iterator[str]:
        base = registry.base.__name__
        yield section(f"## {title}", base)
        for name, kind in registry.kinds.items():
            note = _typical(kind) if issubclass(kind, NoisySection) else ""
            yield section(f"### `{name}`", kind.__name__, base, note)

    parts = [
        HEAD,
        section("## Top level", "Settings"),
        section("## `[world]`", "WorldSpec"),
        section("## `[robot]`", "RobotSpec"),
        section("## `[odometry]`", "OdometrySpec", note=_typical(OdometrySpec)),
        section("### `odometry.assumed`", "OdometryAssumed"),
        section("### `odometry.noise`", "OdometryNoise", "OdometryAssumed"),
        *family("`[sensors.NAME]`", SENSORS),
        section("## A sensor's `noise`", "Noise"),
        section("### Of landmarks", "SightingNoise", "Noise"),
        section("### Of a door, colour or bumper", "LabelNoise", "Noise"),
        section("## A sensor's `assumed`", "Assumed"),
        section("### Of landmarks", "SightingAssumed", "Assumed"),
        section("### Of a door, colour or bumper", "LabelAssumed"),
        *family("`[[faults]]`", FAULTS),
        section("### A `region`", "Zone"),
        *family("`[[actions]]`", ACTIONS),
        *family("`[filters.NAME]`", FILTERS),
        section("## `[filters.NAME.expect]`", "Expect"),
        "## Limits\n\n| what | at most |\n|---|---|\n"
        + "".join(f"| {what} | {most:,} |\n" for what, most in LIMITS.items()),
    ]
    return "\n".join(parts)


def _typical(kind: type[NoisySection]) -> str:
    values = ", ".join(f"{key} = {value:g}" for key, value in kind.typical.items())
    return f" Default `noise`: `{{ {values} }}`."


def _section(title: str, table: Schema, shared: Schema, note: str) -> str:
    rows = [
        f"| `{key}` | {_kind(field)} | {_default(field)} | {field['description']} |\n"
        for key, field in table["properties"].items()
        if key not in shared or (key == "region" and key in table.get("required", ()))
    ]
    head = "\n| key | value | default | meaning |\n|---|---|---|---|\n" if rows else ""
    return f"{title}\n\n{table['description']}{note}\n{head}{''.join(rows)}"


def _kind(field: Schema) -> str:
    if "anyOf" in field:
        return " or ".join(map(_kind, field["anyOf"]))
    if "enum" in field or "const" in field:
        return ", ".join(
            f"`{json.dumps(word)}`" for word in field.get("enum", [field.get("const")])
        )
    return "list" if field.get("type") == "array" else KINDS.get(field.get("type", ""), "table")


def _default(field: Schema) -> str:
    value = field.get("default", "")
    if value in ("", [], {}) or "Default:" in field["description"]:
        return ""
    return f"`{value:.4g}`" if isinstance(value, float) else f"`{json.dumps(value)}`"
