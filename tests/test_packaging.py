"""Each way to install, in a fresh environment outside the checkout: `make test-packaging`."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.cli import exact
from tests.support.system import ROOT, require_program

pytestmark = [pytest.mark.packaging, pytest.mark.timeout(1800)]

SEARCH = ["run", "mnist-sample", "--genomes", "3", "--workers", "1"]
STATUS = ["status", "mnist-sample", "--json"]


def output_of(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def requirement(form, folder):
    if form == "git":
        require_program("git", "git")
        return f"git+{ROOT.as_uri()}"
    # With no flag, build makes the sdist and then the wheel from it.
    flags = ["--sdist"] if form == "sdist" else []
    output_of(sys.executable, "-m", "build", *flags, "--outdir", folder, cwd=ROOT)
    [built] = folder.glob("*.whl" if form == "wheel" else "*.tar.gz")
    return built


@pytest.mark.parametrize("form", ["wheel", "sdist", "git"])
def test_an_installed_copy_runs_a_search(form, tmp_path):
    programs = tmp_path / "environment" / "bin"
    output_of(sys.executable, "-m", "venv", programs.parent, cwd=tmp_path)
    output_of(programs / "pip", "install", requirement(form, tmp_path), cwd=tmp_path)
    installed = output_of(programs / "pip", "freeze", cwd=tmp_path).lower()
    assert not any(name in installed for name in ("mysql", "mpi4py", "torch", "cython"))

    output_of(programs / "exact", *SEARCH, cwd=tmp_path)
    best = json.loads(output_of(programs / "exact", *STATUS, cwd=tmp_path))["best"]
    exact(*SEARCH, "--db", tmp_path / "checkout.db")
    assert best == json.loads(exact(*STATUS, "--db", tmp_path / "checkout.db"))["best"]
    for command in "--help", "report mnist-sample -o a.html", "export mnist-sample -o a.onnx":
        output_of(programs / "exact", *command.split(), cwd=tmp_path)
    [templates] = programs.parent.glob("lib/*/site-packages/daemons/templates")
    assert contents(templates) == contents(ROOT / "templates") != {}
