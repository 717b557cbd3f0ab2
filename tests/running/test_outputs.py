"""JSON, JUnit XML, CSV and the HTML report, read back with other parsers."""

import base64
import csv
import math
import sys
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from bayesfilter_sim import load_scenario, run_scenario
from bayesfilter_sim.reports import figures, results
from bayesfilter_sim.reports.text import file_stems
from running.helpers import noisy, parked, strict_json

AWKWARD = '=1+$\\frac{$ <b>é"&'
DESCRIPTION = "<script>alert(1)</script> \x1b[2J \x00 {{ 6 * 7 }} [/red]"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.links = set(), "", []
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data

    @property
    def figures(self):
        encoded = (link.partition(",")[2] for link in self.links if link.startswith("data:"))
        return [ElementTree.fromstring(base64.b64decode(each)) for each in encoded]


def rows(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_junit_has_a_case_for_each_filter(run):
    paths = parked("good.toml"), parked("bad.toml", by=0.4), parked("raises.toml", crash=True)
    run("test", *paths, "--junit", "out.xml")
    root = ElementTree.parse("out.xml").getroot()
    assert [root.get(key) for key in ("tests", "failures", "errors")] == ["3", "1", "1"]
    cases = {case.get("classname"): case[0] for case in root.iter("testcase")}
    assert [each.tag for each in cases.values()] == ["system-out", "failure", "error"]
    assert cases["bad"].get("message") == "off rmse: 0.4 m (expected at most 0.3 m)"
    assert "bayesfilter watch bad.toml --seed 0" in cases["bad"].text


def test_csv_holds_every_step(run):
    path = noisy("a.toml", {"faults": [{"type": "outage", "at": 1.0, "until": 1.5}]})
    run("test", path, "--seeds", 2, "--csv", "new/steps")
    table, result = rows("new/steps/a-seed1.csv"), run_scenario(path, 1)

    def column(*names):
        return np.array([[float(row[name]) for name in names] for row in table])

    assert column("step", "time") == pytest.approx(np.arange(1, 21)[:, None] * [1, 0.1])
    assert column("x", "y") == pytest.approx(result.filters["kalman"].estimate)
    assert column("cov_xx", "cov_xy") == pytest.approx(result.filters["kalman"].cov[:, 0])
    offsets = column("x", "y") - column("true_x", "true_y")
    assert column("error")[:, 0] == pytest.approx(np.hypot(*offsets.T), abs=1e-8)
    assert {row["heading"] for row in table} == {""}
    assert [row["events"] for row in table if row["events"]] == ["outage", "outage ended"]
    assert sum(row["nis_gps"] == "" for row in table) == 5


def test_a_scenario_s_text_stays_text_everywhere(run):
    path = parked("[red]a&b $x$.toml", AWKWARD, {"description": DESCRIPTION}, by=-0.4)
    outputs = "--json", "o.json", "--junit", "o.xml", "--report", "o", "--csv", "o"
    status, out, _ = run("test", path, *outputs)
    assert status == 1 and AWKWARD in out and "FAIL [red]a&b $x$" in out
    assert strict_json("o.json")["scenarios"][0]["description"] == DESCRIPTION
    assert ElementTree.parse("o.xml").find(".//testcase").get("name") == AWKWARD
    assert {row["filter"] for row in rows("o/red_a_b_x-seed0.csv")} == {f"'{AWKWARD}"}
    page = Page("o/index.html")
    assert "script" not in page.tags and AWKWARD in page.text
    assert "<script>alert(1)</script> \\x1b[2J \\x00 {{ 6 * 7 }}" in page.text
    assert AWKWARD in "".join(page.figures[3].itertext())


def test_control_characters_in_a_name_reach_neither_xml_nor_the_terminal(run):
    out = run("test", parked("a.toml", "a\x9b\uffff", by=0.4), "--junit", "o.xml").out
    assert ElementTree.parse("o.xml").find(".//testcase").get("name") == "a\\x9b\\uffff"
    assert "\x9b" not in out


def test_file_names_stay_in_their_folder_and_apart():
    names = ["../../a", "A", "a", "a~2", "b/c:d", "...", "é" * 300]
    assert file_stems(names) == ["a", "A~2", "a~3", "a_2", "b_c_d", "scenario", "é" * 50]


def test_the_report_is_one_file_that_draws_the_first_failing_seed(run):
    errors = [run_scenario(noisy("a.toml"), seed).filters["kalman"].error for seed in range(6)]
    limit = errors[0].max()
    failing = next(seed for seed, error in enumerate(errors) if error.max() > limit)
    path = noisy("a.toml", expect={"max_error": float(limit)})
    run("test", parked("fine.toml"), path, "--seeds", 6, "--report", "report")
    page = Page("report/index.html")
    assert [path.name for path in Path("report").iterdir()] == ["index.html"]
    assert all(link.startswith(("#", "data:")) for link in page.links) and len(page.figures) == 8
    assert "1 of 2 scenarios failed" in page.text
    assert f"Seed {failing}, the first that failed" in page.text
    assert f"{errors[failing].max():.3g}" in "".join(page.figures[3].itertext()).split()


def test_a_filter_that_gives_nan_fails_and_every_output_is_still_sound(run):
    path = parked("a.toml", expect={"rmse": 1.0, "nees": True})
    plugin = Path("stand_in.py")
    plugin.write_bytes(plugin.read_bytes().replace(b"+ self.by", b"* float('nan')"))
    assert run("test", path, "--json", "o.json", "--report", "o", "--csv", "o").status == 1
    assert strict_json("o.json")["scenarios"][0]["filters"]["off"]["median"]["rmse"] is None


def test_json_has_null_for_what_is_not_finite():
    document = {"a": math.nan, "b": iter([{"c": (math.inf, 1.0)}]), "d": iter([])}
    Path("o.json").write_text("".join(results.encoded(document)), encoding="utf-8")
    assert strict_json("o.json") == {"a": None, "b": [{"c": [None, 1.0]}], "d": []}


def test_thinning_a_long_run_keeps_its_spike():
    error = np.full(1_000_000, 0.01)
    error[123_457] = 9.0
    time, peaks = figures._peaks(np.arange(1e6), error)
    assert len(peaks) <= figures.MAX_POINTS and peaks.max() == 9.0
    assert time[peaks.argmax()] == pytest.approx(123_457, abs=1_000)


def test_the_figures_nees_leaves_out_the_lost_steps_after_a_kidnap():
    def row(expected):
        scenario = load_scenario("kidnap").with_values({"filters.grid.expect.nees": expected})
        result = run_scenario(scenario)
        ((label, _, band),) = figures._consistency_tests(result)
        return label, band.ratio, result.filters["grid"]

    label, ratio, each = row(expected=False)
    assert label == "grid, NEES if right" and ratio < 3 < each.nees.mean() / 3
    assert ratio == pytest.approx(each.nees[~each.wrong].mean() / 3)
    label, ratio, each = row(expected=True)
    assert label == "grid, NEES" and ratio == pytest.approx(each.nees.mean() / 3)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_an_output_on_a_full_disk_costs_no_other(run):
    ran = run("test", parked("off.toml"), "--json", "/dev/full", "--junit", "out.xml")
    assert ran.status == 2 and "error: /dev/full: No space left on device" in ran.err
    assert 'name="off"' in Path("out.xml").read_text(encoding="utf-8")


def test_running_out_of_memory_is_no_verdict_on_the_filter(run, monkeypatch):
    def exhaust(*_):
        raise MemoryError

    monkeypatch.setattr("bayesfilter_sim.engine.trace.run_scenario", exhaust)
    with pytest.raises(MemoryError):
        run("test", parked("off.toml"))
