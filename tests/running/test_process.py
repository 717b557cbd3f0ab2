"""The command as a whole process: its streams and its signals."""

import json
import os
import pathlib
import subprocess
import sys
import textwrap
from importlib.metadata import version

import pytest

from running.helpers import parked, posix_only

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
COMMAND = [sys.executable, "-m", "bayesfilter_sim"]
PROGRAM = """
import ctypes, signal, time
from bayesfilter_sim import cli

def press():
    signal.raise_signal(signal.SIGINT)

def main():
{body}

signal.signal(signal.SIGINT, signal.{handler})
cli.main = main
cli.run()
"""
LANDINGS = {
    "in a callback from C": "ctypes.CFUNCTYPE(None)(press)()\nwhile True: time.sleep(0.01)",
    "in a callback whose work is then missed": "ctypes.CFUNCTYPE(None)(press)()\nraise KeyError",
    "where a library swallows it": """
try:
    press()
except BaseException:
    pass
while True: time.sleep(0.01)
""",
    "inside llvmlite, whose work must end first": """
import os
inside = "try: press()\\nexcept KeyboardInterrupt: os.abort()"
exec(inside, {"__name__": "llvmlite.binding.ffi", "press": press, "os": os})
while True: time.sleep(0.01)
""",
    "as the workers start": """
from bayesfilter_sim.batch.workers import _ctrl_c_deferred
with _ctrl_c_deferred():
    press()
""",
    "as a kernel returns": "try:\n    press()\nfinally:\n    raise SystemError",
    "in a constructor": """
class Half:
    def __init__(self):
        press()
    def __del__(self):
        self.missing
Half()
""",
}


def process(body, handler="default_int_handler"):
    program = PROGRAM.format(body=textwrap.indent(body, "    "), handler=handler)
    return subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=15)


@pytest.mark.parametrize("landing", LANDINGS)
def test_ctrl_c_stops_quietly_wherever_it_lands(landing):
    ran = process(LANDINGS[landing])
    assert (ran.returncode, ran.stderr) == (130, b"")


def test_cleaning_up_after_ctrl_c_is_not_interrupted():
    ran = process("try:\n    press()\nfinally:\n    time.sleep(0.2)\n    print('tidy')")
    assert (ran.returncode, ran.stdout.strip()) == (130, b"tidy")


def test_a_fault_of_ours_is_not_hidden():
    ran = process("raise SystemError")
    assert ran.returncode == 1 and b"SystemError" in ran.stderr


@posix_only
def test_a_background_job_still_ignores_ctrl_c():
    assert process("press()", handler="SIG_IGN").returncode == 0


def test_a_name_that_the_pipes_encoding_lacks_is_spelt_out():
    command = [*COMMAND, "new", "日.toml"]
    ran = subprocess.run(
        command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    )
    assert ran.returncode == 0 and rb"\u65e5.toml" in ran.stdout


def test_ctrl_c_while_the_command_line_loads():
    program = """
import signal, sys
def press(event, arguments):
    if event == "import" and arguments[0] == "typer":
        signal.raise_signal(signal.SIGINT)
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(press)
from bayesfilter_sim.cli import run
run()
"""
    ran = subprocess.run([sys.executable, "-c", program, "list"], capture_output=True)
    assert (ran.returncode, ran.stdout, ran.stderr) == (130, b"", b"")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("raise MemoryError", b"not enough memory"),
        ("raise SystemError from MemoryError()", b"not enough memory"),
        ("raise ImportError('a\\npage') from ImportError('no libm')", b"be loaded (no libm)"),
    ],
)
def test_what_the_machine_lacks_is_one_line(body, message):
    ran = process(body)
    assert ran.returncode == 2 and message in ran.stderr and ran.stderr.count(b"\n") == 1


def shell(line, *words):
    """Run `line`, in which "$@" is the command."""
    return subprocess.run(["sh", "-c", line, "sh", *COMMAND, *words], capture_output=True)


@linux_only
def test_standard_output_on_a_full_disk_or_closed():
    full = shell('"$@" > /dev/full', "list")
    assert full.returncode == 2
    assert full.stderr == b"error: standard output: No space left on device\n"
    closed = shell('"$@" >&-', "list")
    assert (closed.returncode, closed.stderr) == (0, b"")


def test_a_reader_that_has_gone_changes_neither_the_files_nor_the_status():
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb") as pipe:
        for words in ["list"], ["test", parked("off.toml"), "--json", "out.json"]:
            assert subprocess.run([*COMMAND, *words], stdout=pipe, stderr=pipe).returncode == 0
    with pathlib.Path("out.json").open(encoding="utf-8") as file:
        assert json.load(file)["passed"]


def test_the_version(run):
    assert run("--version") == (0, f"bayesfilter-sim {version('bayesfilter-sim')}\n", "")
