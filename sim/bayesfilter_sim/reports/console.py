"""Test results for the terminal: expected and measured values, in 80 columns."""

import io
import math
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import TextIO

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from bayesfilter_sim.reports.text import counted, metres, printable
from bayesfilter_sim.results.summary import Finding, Summary

WIDTH = 80
GOOD, BAD, WARNING = "green", "bold red", "yellow"

# A plain string is a command to copy or a traceback, which is never wrapped.
Lines = Iterable[RenderableType]


def plain(text: str, style: str = "") -> Text:
    """Text in which square brackets are not markup."""
    return Text(printable(text), style, overflow="fold")


def indented(content: RenderableType, columns: int = 2) -> Padding:
    return Padding(content, (0, 0, 0, columns), expand=False)


def table(heads: Iterable[str]) -> Table:
    """Columns with no rules between them."""
    columns = (Column(plain(head), overflow="fold") for head in heads)
    return Table(
        *columns,
        box=None,
        pad_edge=False,
        collapse_padding=True,
        padding=(0, 2),
        header_style="dim",
    )


def show(lines: Lines) -> None:
    """Print to standard output."""
    console = Console(width=None if sys.stdout.isatty() else WIDTH)
    _write(sys.stdout, _rendered(console, lines))


def note(text: str) -> None:
    """Print to standard error."""
    _write(sys.stderr, [printable(text)])


def as_text(summary: Summary) -> str:
    """`describe` with no colour."""
    console = Console(file=io.StringIO(), width=WIDTH, color_system=None, force_jupyter=False)
    return "\n".join(_rendered(console, describe(summary))).strip()


def _rendered(console: Console, lines: Lines) -> Iterator[str]:
    for line in lines:
        if isinstance(line, str):
            yield printable(line)
            continue
        with console.capture() as capture:
            console.print(line)
        yield from map(str.rstrip, capture.get().splitlines())


def _write(stream: TextIO, lines: Iterable[str]) -> None:
    print("".join(f"{line}\n" for line in lines), end="", file=stream, flush=True)


def describe(summary: Summary) -> Iterator[RenderableType]:
    """The verdict, each expectation, the diagnoses, and how to replay each failing seed."""
    word = plain("PASS", f"bold {GOOD}") if summary.passed else plain("FAIL", BAD)
    name = plain(summary.case.name, "bold")
    yield Text.assemble(word, " ", name, plain(f"  {seeds_of(summary)}", "dim"))
    if summary.errors < len(summary.case.seeds):
        yield indented(_expectations(summary))
    for each in summary.filters.values():
        if each.tally.seeds > 1 and len(each.tally.failing) > summary.errors:
            yield indented(plain(f"{each.tally.filter} {rate_of(summary, each.tally.filter)}"))
    for finding in summary.findings:
        yield indented(plain(sentence(finding, summary), WARNING))
    for seed, reason in summary.failures:
        yield indented(plain(f"seed {seed}: {reason}", WARNING if summary.passed else "red"))
        if seed in summary.tracebacks:
            yield textwrap.indent(summary.tracebacks[seed], "    ")
        yield f"    {summary.replay(seed)}"
    yield ""


def _expectations(summary: Summary) -> Table:
    seeds = len(summary.case.seeds)
    heads = ["", "expected", *(["measured (median)", "passed"] if seeds > 1 else ["measured"])]
    grid = table(heads)
    for name, each in summary.filters.items():
        remark = (
            [] if each.expectations else ["no expectations", f"RMSE {metres(each.median.rmse)}"]
        )
        grid.add_row(plain(name, "bold"), *map(plain, remark))
        for verdict, missed in each.expectations:
            failed = missed and not summary.holds(name)
            mark = plain("FAIL ", BAD) if failed else plain("  ok ", WARNING if missed else GOOD)
            cells = [verdict.expected, verdict.measured, f"{seeds - missed}/{seeds}"]
            grid.add_row(mark + verdict.key, *map(plain, cells[: len(heads) - 1]))
    return grid


def seeds_of(summary: Summary) -> str:
    seeds = summary.case.seeds
    return f"seed {seeds[0]}" if len(seeds) == 1 else f"seeds {seeds[0]} to {seeds[-1]}"


def rate_of(summary: Summary, name: str) -> str:
    tally = summary.filters[name].tally
    passing = tally.seeds - len(tally.failing)
    words = f"passed on {passing} of {tally.seeds} seeds, and needs {tally.required * 100:g}%"
    if tally.required < 1 and len(tally.failing) == 1 and not tally.passed:
        enough = math.ceil(1 / (1 - tally.required) - 1e-9)
        words += f", which allows a miss only with --seeds {enough} or more"
    return words


def sentence(finding: Finding, summary: Summary) -> str:
    seeds = len(summary.case.seeds)
    return f"{finding.diagnosis}" + f" (on {finding.seeds} of {seeds} seeds)" * (seeds > 1)


def closing(summaries: Sequence[Summary], seconds: float) -> Iterator[RenderableType]:
    """The last lines, which are all that many readers of a CI log see."""
    failed = [summary.case.name for summary in summaries if not summary.passed]
    if failed:
        yield plain(f"Failed: {', '.join(failed)}", BAD)
    passed = f"{len(summaries) - len(failed)} of {counted(len(summaries), 'scenario')} passed"
    yield plain(f"{passed} in {seconds:.1f} s", "bold" if failed else f"bold {GOOD}")
