"""The oldest and newest Python and NumPy. NumPy runs no job, but prepares a search's data."""

import json
import re
import tomllib

import pytest

from bundling.commands import ROOT, run
from bundling.conda import create_environment
from tests.portability.cases import assert_same_bytes
from tests.support.cli import exact

pytestmark = [pytest.mark.portability, pytest.mark.timeout(1800)]

SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text())
OLDEST_PYTHON = SETTINGS["project"]["requires-python"].removeprefix(">=")
NEWEST_PYTHON = re.sub(r"cp3(\d+).*", r"3.\1", SETTINGS["tool"]["cibuildwheel"]["build"][-1])
[NUMPY] = (name for name in SETTINGS["project"]["dependencies"] if name.startswith("numpy"))

SEARCH = ["run", "mnist-sample", "--genomes", "3", "--workers", "1", "--db"]
STATUS = ["status", "mnist-sample", "--json", "--db"]


@pytest.mark.parametrize(
    ("version", "numpy"), [(OLDEST_PYTHON, NUMPY.replace(">=", "==")), (NEWEST_PYTHON, NUMPY)]
)
def test_jobs_and_a_whole_search(version, numpy, tmp_path):
    prefix = ROOT / "build" / "pythons" / version
    create_environment(prefix, "linux-64", f"python={version}", "pip")
    python = [prefix / "bin" / "python", "-I"]
    run(*python, "-m", "pip", "install", "--upgrade", "--no-compile", numpy, ROOT)
    facts = assert_same_bytes(python, tmp_path)
    assert facts["python"].startswith(f"{version}.")
    assert facts["kernel"].startswith(str(prefix))

    there, here = tmp_path / "there.db", tmp_path / "here.db"
    run(prefix / "bin" / "exact", *SEARCH, there)
    exact(*SEARCH, here)
    assert json.loads(exact(*STATUS, there))["best"] == json.loads(exact(*STATUS, here))["best"]
    exact("verify", "mnist-sample", "--db", there)
