"""``bayesfilter new``: a commented scenario file to start from."""

from importlib import resources
from pathlib import Path
from typing import Annotated

import typer

from bayesfilter.output import replacing


def command(
    file: Annotated[Path, typer.Argument(help="The file to make.")] = Path("scenario.toml"),
) -> None:
    """Write a commented scenario file to start from."""
    file = file if file.suffix or not file.name else file.with_suffix(".toml")
    if file.exists():
        raise ValueError(f"{file} already exists; choose another name")
    starter = resources.files("bayesfilter_sim.scenario") / "starter.toml"
    with replacing(file) as scratch:
        scratch.write_bytes(starter.read_bytes())
    name = f'"{file}"' if " " in str(file) else file
    print(f"Wrote {file}. Next:\n  bayesfilter watch {name}\n  bayesfilter test {name}")
