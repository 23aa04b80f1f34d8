"""Oclgrind simulates a device, and reports every race and every access outside a buffer."""

import os
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.support.system import require_program

pytestmark = pytest.mark.slow

SCRIPT = """
import sys
from exact_core.kernel.opencl import driver, kernels, self_test
case, left_out, source = int(sys.argv[1]), sys.argv[2], kernels.source
kernels.source = lambda *names: source(*names).replace(left_out, "")
[[device]] = driver.platforms()
built = kernels.Kernels(device, 48, [kernels.TILES[case]])
print(device.name, self_test.agrees(built, self_test.OBJECTIVES[case]))
"""


@contextmanager
def grinding(case, left_out=""):
    command = require_program("oclgrind", "oclgrind"), "--data-races", "--check-api"
    with subprocess.Popen(
        [*command, "--uniform-writes", sys.executable, "-c", SCRIPT, str(case), left_out],
        env=os.environ | {"OCL_ICD_VENDORS": "/usr/lib/oclgrind/liboclgrind-rt-icd.so"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        yield process.stdout
        process.kill()


@pytest.mark.parametrize("case", range(3))
def test_it_finds_nothing(case):
    with grinding(case) as output:
        assert output.read() == "Oclgrind Simulator True\n"


@pytest.mark.parametrize(
    ("left_out", "finding"), [("BARRIER;", "data race"), ("if (item >= count) return", "Invalid")]
)
def test_it_would(left_out, finding):
    with grinding(0, left_out) as output:
        assert any(finding in line for line in output)
