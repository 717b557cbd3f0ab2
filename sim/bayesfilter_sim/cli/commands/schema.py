"""``bayesfilter schema``: the scenario format, for editors or for people."""

from pathlib import Path
from typing import Annotated

import typer

from bayesfilter.output import replacing


def command(
    out: Annotated[Path | None, typer.Option(help="Write to this file.", metavar="FILE")] = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="The reference page.")] = False,
) -> None:
    """Print the JSON Schema of scenario files, with which editors complete and check them."""
    from bayesfilter_sim.scenario.reference import reference_page
    from bayesfilter_sim.scenario.schema import json_schema

    text = reference_page() if markdown else json_schema()
    if out is None:
        print(text, end="")
        return
    with replacing(out) as scratch:
        scratch.write_text(text, encoding="utf-8")
