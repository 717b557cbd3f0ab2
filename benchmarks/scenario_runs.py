"""How fast scenarios run through `bayesfilter test`, `bayesfilter sweep` and pytest.

    python benchmarks/scenario_runs.py [--seconds 60]

Every figure is the wall-clock time of a whole command in a new process, start-up and outputs
included, so run it on an idle machine with at least two cores. One untimed run first compiles the
kernels. The bundled scenarios are timed twice and the better time counts.

The sweep varies the laser's noise in the office over five values. A short trial sets the number
of seeds so that one job takes about `--seconds`. The same sweep then runs with one job and with
two, each into an empty folder, and their results must be identical.
"""

import argparse
import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from bayesfilter_sim import bundled_scenarios

VALUES, TRIAL_SEEDS = 5, 4
SWEEP = "sweep", "office", "--vary", f"sensors.lidar.noise.std=0.01:0.05:{VALUES}"
MOST_SECONDS, LEAST_SPEEDUP = 20.0, 1.7


def seconds(folder: Path, module: str, *arguments: object) -> float:
    command = [sys.executable, "-m", module, *map(str, arguments)]
    start = time.perf_counter()
    ran = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if ran.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{ran.stdout}{ran.stderr}")
    return time.perf_counter() - start


def rows(folder: Path, sweep_seconds: float) -> Iterator[tuple[str, str, str, bool]]:
    """The work, what was measured, the target, and whether it was met."""

    def best(*arguments: object, module: str = "bayesfilter_sim") -> float:
        return min(seconds(folder, module, *arguments) for _ in range(2))

    def sweep(seeds: int, jobs: int, out: str) -> float:
        options = "--seeds", seeds, "--jobs", jobs, "--out", out
        return seconds(folder, "bayesfilter_sim", *SWEEP, *options)

    bundled = bundled_scenarios()
    seconds(folder, "bayesfilter_sim", "test", "--report", "report")
    taken = best("test")
    work = f"test, all {len(bundled)} bundled scenarios"
    yield work, f"{taken:.1f} s", f"under {MOST_SECONDS:g} s", taken < MOST_SECONDS
    for options in ("--jobs 2", "--json a --junit b --csv c", "--report report"):
        yield f"test {options}", f"{best('test', *options.split()):.1f} s", "", True
    taken = best("-p", "no:cacheprovider", bundled["office"].parent, module="pytest")
    yield "the same scenarios under pytest", f"{taken:.1f} s", "", True

    short, longer = sweep(1, 1, "short"), sweep(1 + TRIAL_SEEDS, 1, "longer")
    seeds = math.ceil(sweep_seconds * TRIAL_SEEDS / max(longer - short, 0.5))
    one, two = sweep(seeds, 1, "one"), sweep(seeds, 2, "two")
    if (folder / "one/sweep.json").read_bytes() != (folder / "two/sweep.json").read_bytes():
        sys.exit("one job and two gave different results")
    yield f"sweep of {VALUES * seeds} runs, one job", f"{one:.1f} s", "", True
    yield "the same, two jobs", f"{two:.1f} s", "", True
    speedup = one / two
    yield "throughput of two jobs", f"{speedup:.2f}x", f"{LEAST_SPEEDUP}x", speedup >= LEAST_SPEEDUP
    yield "resuming it with nothing left to run", f"{sweep(seeds, 1, 'one'):.1f} s", "", True


def main() -> int:
    parser = argparse.ArgumentParser(description="Time test, sweep and the pytest plugin.")
    parser.add_argument("--seconds", type=float, default=60.0, help="the sweep's length, one job")
    sweep_seconds = parser.parse_args().seconds
    line, missed = "| {:<38} | {:>8} | {:<17} |", False
    print(line.format("work", "measured", "target"))
    print(line.format("-" * 38, "-" * 8, "-" * 17))
    with tempfile.TemporaryDirectory() as folder:
        for work, measured, target, met in rows(Path(folder), sweep_seconds):
            verdict = target and f"{target} {'met' if met else 'MISSED'}"
            print(line.format(work, measured, verdict), flush=True)
            missed |= not met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
