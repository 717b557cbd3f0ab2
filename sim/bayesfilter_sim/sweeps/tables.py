"""A sweep as a table in the terminal, as CSV and as JSON."""

from collections.abc import Callable, Iterator
from typing import Any

from rich.console import RenderableType
from rich.text import Text

from bayesfilter_sim.reports import results
from bayesfilter_sim.reports.console import BAD, GOOD, indented, plain, table
from bayesfilter_sim.reports.text import csv_text, metres
from bayesfilter_sim.results.ledger import Ledger
from bayesfilter_sim.results.summary import Summary
from bayesfilter_sim.sweeps.axes import described, value_text
from bayesfilter_sim.sweeps.outcome import Cell, Line, Sweep


def describe(sweep: Sweep, replay: Callable[[Cell, int], str]) -> Iterator[RenderableType]:
    """A table for each line. `replay` gives the command that shows a cell on a seed."""
    axis = sweep.axes[0]
    for name in sweep.filters:
        title = plain(name, "bold") + plain(sweep.remark(name))
        for line in sweep.lines(name):
            others = f" with {described(line.others)}" if line.others else ""
            yield title + plain(f"{others} {line.in_words(axis)}")
            grid = table([axis.key, "", "passed", "RMSE", "worst", "missed"])
            for cell in line.cells:
                value = plain(value_text(cell.values[axis.key]))
                grid.add_row(value, *_row(line, cell.summary))
            yield indented(grid)
            if edge := line.edge:
                seed = edge.summary.filters[name].tally.failing[0]
                reason = dict(edge.summary.failures)[seed]
                where = value_text(edge.values[axis.key])
                yield indented(plain(f"at {where}, seed {seed}: {reason}"))
                yield f"    {replay(edge, seed)}"
            yield ""


def _row(line: Line, summary: Summary) -> list[Text]:
    tally, _, median, worst = summary.filters[line.filter]
    word = plain("holds", GOOD) if summary.holds(line.filter) else plain("BREAKS", BAD)
    passed = plain(f"{tally.seeds - len(tally.failing)}/{tally.seeds}")
    rest = metres(median.rmse), metres(worst.max_error), _missed(summary, line.filter)
    return [*([word, passed] if line.judged else [plain(""), plain("-")]), *map(plain, rest)]


def _missed(summary: Summary, name: str) -> str:
    expectations = summary.filters[name].expectations
    keys = [verdict.key for verdict, missed in expectations if missed > summary.errors]
    return ", ".join(["(exception)"] * bool(summary.errors) + keys)


def sweep_csv(sweep: Sweep) -> str:
    """A row for each filter at each combination of values."""
    heads = ["filter", "holds", "seeds", "pass_rate", "required_pass_rate"]
    heads += ["median_rmse", "worst_rmse", "worst_error", "median_wrong", "missed"]
    rows: list[list[object]] = [[*(axis.key for axis in sweep.axes), *heads]]
    for chosen, summary in sweep.cells:
        values = [v if type(v) in (int, float) else value_text(v) for v in chosen.values()]
        for name, (tally, _, median, worst) in summary.filters.items():
            verdict = name, value_text(summary.holds(name)), tally.seeds, tally.rate, tally.required
            scores = median.rmse, worst.rmse, worst.max_error, median.wrong
            rows.append([*values, *verdict, *scores, _missed(summary, name)])
    return csv_text(rows)


def sweep_document(sweep: Sweep, ledger: Ledger) -> dict[str, Any]:
    return {
        "scenario": sweep.name,
        "vary": dict(sweep.axes),
        "points": [
            {"values": values, **results.outcome(summary, ledger)}
            for values, summary in sweep.cells
        ],
    }
