"""`scripts/gpu-check`, with shell commands in place of its steps."""

import os
import signal
import subprocess
import sys

import pytest

from tests.support import ROOT

WITH_A_COMMAND = """if True:
    import runpy, signal, sys

    signal.signal(signal.SIGINT, signal.default_int_handler)  # A job in the background ignores it.
    script = runpy.run_path("scripts/gpu-check")["main"].__globals__
    command = ["sh", "-c", sys.argv.pop(1)]
    script["TEST_STEPS"].update(tests=command, memcheck=command)
    script.update(install=lambda *folders: None, MOST_TEST_PROCESSES=1)
    sys.exit(script["main"]())
"""


def start(command, *arguments):
    return subprocess.Popen(
        [sys.executable, "-c", WITH_A_COMMAND, command, *arguments],
        cwd=ROOT,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finished(command, *arguments):
    with start(command, *arguments) as script:
        return script.communicate()[0], script.returncode


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_check_leaves_nothing_running(number):
    with start("echo $$; exec sleep 20", "tests") as script:
        script.stdout.readline()
        child = int(script.stdout.readline().split()[-1])
        script.send_signal(number)
        assert script.wait(10) == 128 + number
    with pytest.raises(ProcessLookupError):
        os.kill(child, 0)


def test_a_step_after_an_option_is_run():
    output, status = finished("true", "tests", "--part", "1/2", "memcheck")
    assert (output.splitlines()[-2:], status) == (["tests: passed", "memcheck: passed"], 0)


def test_an_option_that_no_step_takes_is_refused():
    output, status = finished("true", "tests", "--minuts=1")
    assert "none of these steps takes --minuts=1" in output and status == 2


def test_output_need_not_be_text():
    assert finished(r"printf '\377\n'", "tests")[1] == 0
