"""`bayesfilter test`: what it finds, prints and exits with."""

import gc
import json
import os
import shlex
import signal
import statistics
from pathlib import Path

import joblib
import numpy as np
import pytest

from bayesfilter_sim import Result, bundled_scenarios, check_scenario, load_scenario, run_scenario
from bayesfilter_sim.engine import trace
from bayesfilter_sim.results.records import Record
from bayesfilter_sim.scenario.finding import KEYS, find_scenarios
from bayesfilter_sim.scenario.settings import Settings
from running.helpers import (
    alive,
    noisy,
    parked,
    posix_only,
    results,
    start,
    strict_json,
    wait_until,
    write,
)


def rmse(scenario, seed):
    result = run_scenario(scenario, seed)
    squares = ((result.filters["kalman"].estimate - result.truth) ** 2).sum(axis=1)
    return float(np.sqrt(squares.mean()))


def test_expected_stands_beside_measured(run):
    status, out, _ = run("test", parked("good.toml"), parked("bad.toml", by=0.4))
    rows = [" ".join(line.split()) for line in out.splitlines()]
    assert status == 1
    assert rows.index("PASS good seed 0") < rows.index("ok rmse at most 0.3 m 0.25 m")
    assert rows.index("FAIL bad seed 0") < rows.index("FAIL rmse at most 0.3 m 0.4 m")
    assert "Failed: bad" in rows and rows[-1].startswith("1 of 2 scenarios passed")
    assert run("test", "good.toml").status == 0


def test_a_scenario_with_no_expectations_says_so(run):
    status, out, _ = run("test", parked("a.toml", expect={}))
    assert status == 0 and "no expectations" in out and "RMSE 0.25 m" in out


def test_long_names_fit_80_columns_and_lose_nothing(run):
    path = parked("a.toml", name="Z" * 80, expect={"falsely_localized": 0.0, "places": 1})
    out = run("test", path, "--seeds", 2).out
    assert max(map(len, out.splitlines())) <= 80 and "\x1b" not in out
    assert out.count("Z") == 80 and "…" not in out


@pytest.mark.parametrize(("pass_rate", "status"), [(0.5, 0), (0.51, 1)])
def test_seeds_are_counted_against_the_pass_rate(run, pass_rate, status):
    errors = {seed: rmse(noisy("a.toml"), seed) for seed in range(5, 11)}
    limit = statistics.median(errors.values())
    failing = [seed for seed, error in errors.items() if error > limit]
    noisy("a.toml", {"seed": 5}, expect={"rmse": limit, "pass_rate": pass_rate})
    ran = run("test", "a.toml", "--seeds", 6, "--json", "out.json")
    (scenario,) = strict_json("out.json")["scenarios"]
    assert ran.status == status and scenario["failing_seeds"] == failing
    assert [line.strip() for line in ran.out.splitlines() if "watch" in line] == [
        f"bayesfilter watch a.toml --seed {seed}" for seed in failing
    ]
    measured = {each["seed"]: each["verdicts"][0]["value"] for each in scenario["runs"]}
    assert measured == pytest.approx(errors)
    assert scenario["filters"]["kalman"]["median"]["rmse"] == pytest.approx(limit)
    assert scenario["filters"]["kalman"]["worst"]["rmse"] == pytest.approx(max(errors.values()))
    assert f"{statistics.median_high(errors.values()):.3g} m" in ran.out


@posix_only
@pytest.mark.parametrize(
    "name", ["it's a $HOME; é [red]" + "x" * 80 + ".toml", "-a.toml", "kidnap.toml"]
)
def test_the_replay_command_survives_a_shell(run, name):
    out = run("test", parked(name, by=1.0).resolve()).out
    (line,) = (line for line in out.splitlines() if "bayesfilter watch" in line)
    program, command, path, *seed = shlex.split(line)
    assert (program, command, seed) == ("bayesfilter", "watch", ["--seed", "0"])
    assert not path.startswith("-") and load_scenario(path).path.samefile(name)


def test_an_overconfident_filter_is_named_with_its_sensor_and_true_noise(run):
    path = noisy("a.toml", {"duration": 10.0}, assumed={"gps": {"std": 0.02}})
    out = run("test", path, "--seeds", 3, "--json", "out.json").out
    (found,) = strict_json("out.json")["scenarios"][0]["diagnoses"]
    assert "kalman is overconfident about gps" in out
    assert (found["source"], found["assumed"], found["seeds"]) == ("gps", 0.02, 3)
    assert found["fitted"] == pytest.approx(0.1, rel=0.1)


def test_a_filter_that_raises_fails_and_the_rest_still_run(run):
    broken = parked("a.toml", crash=True, expect={"pass_rate": 0.01})
    status, out, _ = run("test", broken, parked("b.toml"), "--report", "r")
    assert status == 1 and "PASS b" in out
    assert "RuntimeError: the [bold]wheel[/bold] fell off (stand_in.py, line" in out


def test_ctrl_c_inside_a_kernel_is_not_blamed_on_the_filter(monkeypatch):
    def interrupted(*_):
        raise SystemError("returned a result with an exception set") from KeyboardInterrupt()

    monkeypatch.setattr(trace, "run_scenario", interrupted)
    with pytest.raises(KeyboardInterrupt):
        check_scenario(parked("a.toml"))


def test_no_path_means_all_bundled_and_a_file_runs_once():
    bundled = bundled_scenarios()
    assert find_scenarios([], print) == list(bundled.values())
    assert find_scenarios(["Office", str(bundled["office"])], print) == [bundled["office"]]


def test_a_folder_is_searched_and_what_is_left_out_is_named(run):
    for name in ("s/a.toml", "s/deep/a.toml", "s/B.TOML", "s/.git/c.toml"):
        parked(name)
    write("s/_base.toml", rate=5.0)
    write("s/pyproject.toml", project={"name": "x"})
    write("s/Cargo.toml", package={"name": "x"})
    ran = run("test", "s", "--json", "out.json")
    names = {scenario["name"] for scenario in strict_json("out.json")["scenarios"]}
    assert ran.status == 0 and names == {"s/a.toml", "s/deep/a.toml", "B"}
    assert "Cargo.toml does not look like a scenario" in ran.err


def test_the_keys_that_tell_a_scenario_are_those_of_the_format():
    assert set(Settings.model_fields) == KEYS


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["empty"], "holds no scenario"),
        (["corridorr"], "did you mean 'corridor'"),
        ([""], "is empty"),
        (["broken"], "one.toml: wrold: unknown key"),
        (["broken"], "two.toml: is not valid TOML"),
        (["--seeds", 0], "--seeds"),
        (["--seeds", 10**9], "--seeds"),
        (["--jobs", 0], "--jobs"),
        (["--json", "missing/out.json"], "cannot be written"),
        (["--junit", "empty"], "is a folder"),
        (["--report", "old.json"], "is a file"),
        (["--csv", "old.json"], "is a file"),
        (["--csv", "taken", "--seeds", 3], "a-seed2.csv: is a folder"),
        (["--json", "a.toml"], "one of the inputs"),
        (["--json", "stand_in.py"], "one of the inputs"),
        (["--json", "old.json", "--junit", "old.json"], "the same file"),
    ],
)
def test_bad_input_is_refused_before_any_run(run, diary, arguments, message):
    path = parked("a.toml", diary=diary.folder)
    Path("empty").mkdir()
    Path("taken/a-seed2.csv").mkdir(parents=True)
    write("broken/one.toml", wrold={"corridor": "..."})
    Path("broken/two.toml").write_bytes(b"oops")
    Path("old.json").write_bytes(b"old")
    status, _, err = run("test", path, *arguments)
    assert status == 2 and message in err
    assert diary.pids == [] and Path("old.json").read_bytes() == b"old"


def test_a_scenario_that_cannot_start_is_found_after_one_seed_of_the_others(run, diary):
    huge = noisy(
        "b.toml", {"world": {"floor": "....\n....", "tile": 100.0}}, type="grid", cell=0.01
    )
    status, _, err = run("test", parked("a.toml", diary=diary.folder), huge, "--seeds", 50)
    assert status == 2 and "b.toml" in err and len(diary.pids) <= 1


def test_results_are_the_same_for_any_number_of_jobs(run, diary):
    paths = [
        noisy("a.toml", expect={"rmse": 0.05}),
        noisy("b.toml", type="particles", particles=300),
        parked("c.toml", diary=diary.folder),
    ]
    for jobs in (1, 2):
        outputs = "--json", f"{jobs}.json", "--csv", f"csv{jobs}"
        assert run("test", *paths, "--seeds", 5, "--jobs", jobs, *outputs).status == 1
    assert results("1.json") == results("2.json") and results("1.json")["format"] == 1
    one, two = ({p.name: p.read_bytes() for p in Path(f"csv{n}").iterdir()} for n in (1, 2))
    assert one == two and len(one) == 15
    assert os.getpid() not in diary.pids[5:] and not any(map(alive, diary.pids[5:]))


@posix_only
def test_ctrl_c_damages_nothing_and_leaves_no_worker(diary):
    path = parked("a.toml", diary=diary.folder)
    Path("out.json").write_bytes(b"old")
    before = set(Path().iterdir())
    diary.hold_from(1)
    with start("test", path, "--seeds", 9, "--jobs", 2, "--json", "out.json") as process:
        wait_until(lambda: len(diary.pids) == min(2, joblib.cpu_count()) or process.poll())
        os.killpg(process.pid, signal.SIGINT)
        _, err = process.communicate(timeout=60)
    assert process.returncode == 130 and "Traceback" not in err
    assert Path("out.json").read_bytes() == b"old" and set(Path().iterdir()) == before
    assert not any(map(alive, diary.pids))


@posix_only
def test_a_reader_that_leaves_early_costs_no_output():
    with start("test", parked("a.toml"), "--json", "out.json") as process:
        process.stdout.close()
        process.stderr.close()
    assert process.returncode == 0 and strict_json("out.json")["passed"]


def test_a_log_gets_lines_of_progress(run, monkeypatch):
    monkeypatch.setattr("bayesfilter_sim.batch.progress.LINE_EVERY_S", 0.0)
    assert "1 of 3 runs, about" in run("test", parked("a.toml"), "--seeds", 3).err


def test_finished_runs_are_not_held_in_memory(run, monkeypatch):
    def held():
        gc.collect()
        return sum(type(each) in (Record, Result) for each in gc.get_objects())

    before, after, encode = held(), [], json.dumps

    def dumps(value, **options):
        if isinstance(value, dict) and value.get("seed") == 99:
            after.append(held())
        return encode(value, **options)

    monkeypatch.setattr(json, "dumps", dumps)
    run("test", parked("a.toml"), "--seeds", 100, "--json", "out.json", "--csv", "steps")
    assert len(after) == 1 and after[0] <= before + 2


def test_the_python_function_gives_the_verdict_and_prints_it():
    summary = check_scenario(parked("a.toml", by=0.4), seeds=2)
    assert not summary.passed and [failure.seed for failure in summary.failures] == [0, 1]
    assert summary.filters["off"].median.rmse == pytest.approx(0.4)
    assert str(summary).startswith("FAIL a") and summary.replay(1) in str(summary)
    varied = check_scenario(load_scenario("a.toml").with_values({"filters.off.by": 0.5}))
    assert "a.toml" in summary.replay(0) and "a.toml" not in varied.replay(0)
    with pytest.raises(ValueError, match="seeds"):
        check_scenario("a.toml", seeds=0)


@pytest.mark.parametrize(("rate", "seeds"), [(0.95, 20), (0.9, 10), (0.7, 4), (1.0, None)])
def test_one_miss_in_too_few_seeds_says_how_many_would_allow_it(rate, seeds):
    errors = [run_scenario(noisy("a.toml"), seed).filters["kalman"].error.max() for seed in (0, 1)]
    path = noisy("a.toml", expect={"max_error": sum(errors) / 2, "pass_rate": rate})
    words = " ".join(str(check_scenario(path, seeds=2)).split())
    assert "passed on 1 of 2 seeds" in words
    assert (
        f"allows a miss only with --seeds {seeds} or" in words if seeds else "allows" not in words
    )
