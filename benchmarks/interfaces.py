"""Time and peak memory of each feature through each interface, on a usual input and ten times it.

    python benchmarks/interfaces.py [WORD...]

Needs the test extra. Each WORD picks the rows that hold it. The window has its own benchmark.

Every figure comes from a new process with one BLAS thread and with bytecode cached. A command's
time is on the wall clock, with start-up and outputs. A Python call's time is that of its second
call, so without imports or the loading of kernels. Memory is the process's largest resident size,
sampled every 10 ms. The usual input runs twice and the better time counts, since the first run
may compile. The larger input runs once, and so does `compile`, which starts from an empty cache.

The larger scenario lasts ten times as long, and so does the bag that is exported from it. The
larger sweep has ten times the seeds, the larger class ten times the submissions, and the larger map
ten times the pixels. The larger log and bag of a real robot are the usual ones ten times over, so
it is carried back to its start nine times. Their rows are left out without ../shared/data.
"""

import bz2
import os
import runpy
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
from rosbags.highlevel import AnyReader
from rosbags.rosbag1 import Writer

from bayesfilter.robot import OccupancyMap, read_map, write_map
from bayesfilter_sim import load_scenario
from bayesfilter_sim.exporting.folder import export

ROOT = Path(__file__).resolve().parents[1]
DATA = ROOT.parent / "shared" / "data"
CSAIL, PIONEER = DATA / "laser" / "csail", DATA / "bags" / "pioneer_ros1"
SIZES, SAMPLE_S = (1, 10), 0.01
COLD = "an empty cache"
IMPORTS = {
    "run_scenario": "from bayesfilter_sim import run_scenario",
    "read_map": "from bayesfilter.robot import read_map",
    "read_log": "from bayesfilter.robot import read_log",
    "plot.animate": "from bayesfilter import plot; from bayesfilter_sim import Run",
}
CALL = """
import time
{imports}
for _ in range(2):
    start = time.perf_counter()
    {code}
print(time.perf_counter() - start)
"""


class Row(NamedTuple):
    """`words` follow ``python``. If any holds {n}, it runs with each size in that place."""

    feature: str
    interface: str
    usual: str
    words: list[str]


def command(feature: str, usual: str, line: str, *more: object) -> Row:
    return Row(feature, "command", usual, ["-m", "bayesfilter_sim", *line.split(), *map(str, more)])


def call(name: str, usual: str, code: str) -> Row:
    return Row(f"`{name}`", "Python", usual, ["-c", CALL.format(imports=IMPORTS[name], code=code)])


def rows() -> Iterator[Row]:
    yield Row("`import bayesfilter`", "Python", "", ["-c", "import bayesfilter"])
    yield command("`--help`", "", "--help")
    yield command("`list`", "", "list")
    yield command("`new`", "", "new fresh/new.toml")
    yield command("`new --exercise`", "", "new fresh/new.toml --exercise histogram")
    yield command("`grade`", "histogram, 3 submissions", "grade hw.toml class{n} --csv grades.csv")
    office = "office, 300 steps"
    yield call("run_scenario", office, "run_scenario('office{n}.toml')")
    yield command("`test`", office, "test office{n}.toml")
    yield command("`test --report`", office, "test office{n}.toml --report report")
    yield command(
        "`test --json --junit --csv`", office, "test office{n}.toml --json a --junit b --csv c"
    )
    yield Row("a scenario", "pytest", office, ["-m", "pytest", "office{n}.toml"])
    vary = "--vary sensors.lidar.noise.std=0.01:0.05:4"
    yield command("`sweep`", "office, 4 runs", f"sweep office {vary} --seeds {{n}} --fresh")
    for kind in "png", "gif", "mp4":
        line = f"watch office10.toml --frames {{n}}0 --record film.{kind}"
        yield command(f"`watch --record` {kind.upper()}", "office, 10 steps", line)
    for name in "corridor", "office":
        code = f"plot.animate(Run('{name}{{n}}.toml'))._repr_html_()"
        yield call("plot.animate", f"{name}, in a notebook", code)
    yield command("`export`", office, "export office{n}.toml --out fresh/run")
    yield command("`test` of a TUM trajectory", office, "test exported{n}/judge.toml")
    bag = "the bag of office, 300 scans"
    line = "map exported{n}/bag --out fresh/map.yaml"
    yield command("`map`", bag, line)
    yield command("`map --from`", bag, line, "--from", "exported{n}/map.yaml")
    yield call("read_map", "PNG, 4 million pixels", "read_map('map{n}.yaml')")
    if DATA.is_dir():
        yield from real_rows()
    yield command("`compile --localizer`", COLD, "compile --localizer")
    yield command("`compile`", COLD, "compile")


def real_rows() -> Iterator[Row]:
    log, bag = "CARMEN, 1,000 scans of csail", "trace1.bag"
    yield call("read_log", log, "sum(1 for _ in read_log('log{n}.clf'))")
    yield call("read_log", bag, "sum(1 for _ in read_log('run{n}.bag'))")
    for options in "", " --filter particles", " --smooth", " --plot path.png":
        line = f"localize log{{n}}.clf --out poses.tum{options} --map"
        yield command(f"`localize{options}`", log, line, CSAIL / "map.yaml")
    line = "localize run{n}.bag --out poses.tum --map"
    yield command("`localize`", bag, line, PIONEER / "lgfloor.yaml")


def make_inputs(folder: Path, n: int) -> None:
    office = load_scenario("office")
    office.with_values({"duration": 30.0 * n}).save(folder / f"office{n}.toml")
    corridor = load_scenario("corridor")
    corridor.with_values({"duration": corridor.duration * n}).save(folder / f"corridor{n}.toml")
    exported = folder / f"exported{n}"
    export(load_scenario(folder / f"office{n}.toml"), exported)
    shutil.copy(exported / "truth.tum", exported / "poses.tum")
    solution = runpy.run_path(str(ROOT / "tests" / "sim" / "solutions.py"))["HISTOGRAM"]
    (folder / f"class{n}").mkdir()
    for student in range(3 * n):
        (folder / f"class{n}" / f"student{student}.py").write_text(solution, encoding="utf-8")
    cells = read_map(office.settings.world.map).occupancy
    tiled = np.pad(cells, [(0, 2000 * n - len(cells)), (0, 2000 - cells.shape[1])], mode="wrap")
    write_map(folder / f"map{n}.yaml", OccupancyMap(tiled, 0.05))
    if DATA.is_dir():
        lines = bz2.decompress((CSAIL / "log.clf.bz2").read_bytes()).splitlines(keepends=True)
        (folder / f"log{n}.clf").write_bytes(b"".join(lines[:1000]) * n)
        repeat_bag(PIONEER / "trace1.bag", folder / f"run{n}.bag", n)


def repeat_bag(source: Path, target: Path, times: int) -> None:
    """Each copy is stamped after the one before."""
    with AnyReader([source]) as reader, Writer(target) as writer:
        types, gap = reader.typestore, reader.duration // 10**9 + 1
        kinds = {each.topic: each.msgtype for each in reader.connections}
        copies = {t: writer.add_connection(t, kind, typestore=types) for t, kind in kinds.items()}
        messages = [
            (each.topic, recorded, reader.deserialize(data, each.msgtype))
            for each, recorded, data in reader.messages()
        ]
        for copy in range(times):
            for topic, recorded, message in messages:
                data = types.serialize_ros1(message, kinds[topic])
                writer.write(copies[topic], recorded + copy * gap * 10**9, data)
                for part in getattr(message, "transforms", [message]):
                    if hasattr(part, "header"):
                        part.header.stamp.sec += gap


def measure(row: Row, folder: Path, n: int) -> tuple[float, float]:
    """Seconds and megabytes."""
    # For what must not exist yet.
    fresh = folder / "fresh"
    shutil.rmtree(fresh, ignore_errors=True)
    fresh.mkdir()
    variables = {"NUMBA_CACHE_DIR": str(fresh)} if row.usual == COLD else {}
    words = [sys.executable, *(word.replace("{n}", str(n)) for word in row.words)]
    sizes, start = [0], time.perf_counter()
    process = psutil.Popen(
        words,
        cwd=folder,
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )

    def sample() -> None:
        with suppress(psutil.NoSuchProcess):
            while process.returncode is None:
                sizes.append(process.memory_info().rss)
                time.sleep(SAMPLE_S)

    threading.Thread(target=sample, daemon=True).start()
    said = process.communicate()[0].decode(errors="replace")
    seconds = time.perf_counter() - start
    if process.returncode:
        sys.exit(f"{row.feature} failed:\n{said}")
    return float(said) if row.interface == "Python" and said else seconds, max(sizes) / 1e6


def main() -> None:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ.update(OPENBLAS_NUM_THREADS="1", SDL_VIDEODRIVER="dummy")
    wanted = sys.argv[1:] or [""]
    print("| feature | interface | usual input | time | memory | ten times: time | memory |")
    print("|---|---|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        measure(command("`new --exercise`", "", "new hw.toml --exercise histogram"), folder, 1)
        for n in SIZES:
            make_inputs(folder, n)
        for row in (row for row in rows() if any(word in " ".join(row[:3]) for word in wanted)):
            repeats = 1 if row.usual == COLD else 2
            figures = [min(measure(row, folder, SIZES[0]) for _ in range(repeats))]
            if any("{n}" in word for word in row.words):
                figures.append(measure(row, folder, SIZES[1]))
            cells = [f"{seconds:.2f} s | {megabytes:.0f} MB" for seconds, megabytes in figures]
            print("|", " | ".join([*row[:3], *[*cells, "|"][:2]]), "|", flush=True)


if __name__ == "__main__":
    main()
