"""The command as a whole process: its streams and its signals."""

import os
import subprocess
import sys
import textwrap

import pytest

from running.helpers import posix_only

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


def test_a_fault_of_ours_is_not_hidden():
    ran = process("raise SystemError")
    assert ran.returncode == 1 and b"SystemError" in ran.stderr


@posix_only
def test_a_background_job_still_ignores_ctrl_c():
    assert process("press()", handler="SIG_IGN").returncode == 0


def test_a_name_that_the_pipes_encoding_lacks_is_spelt_out():
    command = [sys.executable, "-m", "bayesfilter_sim", "new", "日.toml"]
    ran = subprocess.run(
        command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    )
    assert ran.returncode == 0 and rb"\u65e5.toml" in ran.stdout
