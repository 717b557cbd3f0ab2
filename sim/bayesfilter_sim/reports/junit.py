"""JUnit XML: a suite for each scenario, and a test case for each of its filters."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from bayesfilter_sim.reports.console import as_text, rate_of
from bayesfilter_sim.reports.text import counted, printable
from bayesfilter_sim.results.summary import Summary


def junit_xml(summaries: Sequence[Summary], seconds: Sequence[float]) -> str:
    root = Element("testsuites", name="bayesfilter")
    for summary, time in zip(summaries, seconds, strict=True):
        scenario = printable(summary.case.name)
        text = as_text(summary)
        suite = SubElement(root, "testsuite", name=scenario)
        # A scenario that did not load has no filters, and is a test case by itself.
        names = list(summary.filters) or [summary.case.name]
        for name in names:
            share = f"{time / len(names):.3f}"
            case = SubElement(
                suite, "testcase", classname=scenario, name=printable(name), time=share
            )
            if summary.holds(name):
                SubElement(case, "system-out").text = text
            else:
                kind = "error" if summary.errors else "failure"
                SubElement(case, kind, message=printable(_message(summary, name))).text = text
        _count(suite, time)
    _count(root, sum(seconds))
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _message(summary: Summary, name: str) -> str:
    if summary.errors:
        return f"{counted(summary.errors, 'seed')} raised an exception"
    missed = [verdict for verdict, count in summary.filters[name].expectations if count]
    if len(summary.case.seeds) > 1:
        return f"{rate_of(summary, name)}; missed {', '.join(each.key for each in missed)}"
    return "; ".join(each.text for each in missed)


def _count(parent: Element, seconds: float) -> None:
    for attribute, tag in {"tests": "testcase", "failures": "failure", "errors": "error"}.items():
        parent.set(attribute, str(len(parent.findall(f".//{tag}"))))
    parent.set("time", f"{seconds:.3f}")
