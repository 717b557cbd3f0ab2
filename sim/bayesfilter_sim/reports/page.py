"""The HTML report: one file with no script, and no outside resource."""

from base64 import b64encode
from collections.abc import Iterator, Sequence
from importlib.resources import files

import jinja2

from bayesfilter_sim.reports import console
from bayesfilter_sim.reports.style import colour
from bayesfilter_sim.reports.text import counted, metres, printable
from bayesfilter_sim.results.summary import Summary

# The page lists this many failing seeds of a scenario. The terminal and JSON have them all.
LISTED = 50


def render_page(
    summaries: Sequence[Summary], figures: dict[int, tuple[int, dict[str, str]]]
) -> Iterator[str]:
    """The page, failures first. `figures` maps a summary's index to a seed and that run's SVGs."""
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"metres": metres, "counted": counted, "colour": colour, "uri": _uri}
    source = files("bayesfilter_sim.reports").joinpath("page.html").read_text(encoding="utf-8")
    return environment.from_string(source).generate(
        entries=sorted(enumerate(summaries), key=lambda entry: entry[1].passed),
        failed=sum(not summary.passed for summary in summaries),
        runs=sum(len(summary.case.seeds) for summary in summaries),
        figures=figures,
        words=console,
        listed=LISTED,
    )


def _uri(svg: str) -> str:
    return f"data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}"
