"""The default install, in a fresh environment outside the checkout: `make test-packaging`."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import openpyxl
import pytest
import scipy.io
import tifffile
from PIL import Image

from exact_core.data.extras import EXTRAS
from exact_core.kernel.opencl.kernels import source
from tests.support.cli import exact
from tests.support.datasets import noise, write_rows
from tests.support.system import ROOT, require_program

pytestmark = [
    pytest.mark.packaging,
    pytest.mark.timeout(1800),
    pytest.mark.xdist_group("packaging"),
]

IMAGES, LABELS = noise(40, 8, 8, seed=0), np.arange(40) % 2


def run(*command, cwd, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return subprocess.run(
        command, cwd=cwd, env=environment | variables, capture_output=True, text=True
    )


def output_of(*command, cwd, **variables):
    done = run(*command, cwd=cwd, **variables)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """Installs a wheel that is built from an sdist of the files that git tracks.

    A file that an install from a git URL, an sdist or a wheel would lack is missing here too.
    """
    folder, git = tmp_path_factory.mktemp("packaging"), require_program("git", "git")
    for name in output_of(git, "ls-files", "-z", cwd=ROOT).split("\0")[:-1]:
        (copy := folder / "clone" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, copy, follow_symlinks=False)
    # The optimiser takes most of a build's time, and changes no result.
    output_of(sys.executable, "-m", "build", "--outdir", ".", "clone", cwd=folder, CFLAGS="-O0")
    shutil.rmtree(folder / "clone")
    [wheel] = folder.glob("*.whl")
    output_of(sys.executable, "-m", "venv", "environment", cwd=folder)
    output_of(folder / "environment" / "bin" / "pip", "install", wheel, cwd=folder)
    return folder / "environment" / "bin"


def test_it_holds_the_packages_data_and_no_extra(programs, tmp_path):
    installed = output_of(programs / "pip", "freeze", cwd=tmp_path).lower()
    extras = "mysql", "waitress", "mpi4py", "torch", "scikit-learn", "cython"
    assert [name for name in extras if name in installed] == []
    [templates] = programs.parent.glob("lib/*/site-packages/daemons/templates")
    assert contents(templates) == contents(ROOT / "templates") != {}
    inspect = "data", "inspect", "mnist-sample", "--json"
    assert output_of(programs / "exact", *inspect, cwd=tmp_path) == exact(*inspect)


def test_it_runs_a_search_with_the_checkouts_result(programs, tmp_path):
    np.savez(data := tmp_path / "noise.npz", x=IMAGES, y=LABELS)
    (config := tmp_path / "short.toml").write_text("training.epochs = 2")
    search = "run", data, "--genomes", "3", "--workers", "1", "--config", config
    status = "status", "noise", "--json"
    output_of(programs / "exact", *search, cwd=tmp_path)
    best = json.loads(output_of(programs / "exact", *status, cwd=tmp_path))["best"]
    exact(*search, "--db", tmp_path / "checkout.db")
    assert best == json.loads(exact(*status, "--db", tmp_path / "checkout.db"))["best"] is not None
    for command in "report noise -o a.html", "export noise -o a.onnx":
        output_of(programs / "exact", *command.split(), cwd=tmp_path)


def test_it_holds_the_source_of_the_opencl_kernels(programs, tmp_path):
    script = "from exact_core.kernel.opencl.kernels import source; print(source(), end='')"
    assert output_of(programs / "python", "-c", script, cwd=tmp_path) == source()


def test_its_modules_need_no_library_but_those_of_optional_features(programs, tmp_path):
    script = """
import importlib, pkgutil
import daemons.install.site  # `exact federate join` needs it at a site.
for name in "exact_core", "exact_boinc", "exact_cli":
    for module in pkgutil.walk_packages(importlib.import_module(name).__path__, f"{name}."):
        try:
            if not module.name.endswith(("migrations.env", "local.mpi")):  # These act on import.
                importlib.import_module(module.name)
        except ModuleNotFoundError as error:
            print(error.name)
"""
    missing = set(output_of(programs / "python", "-c", script, cwd=tmp_path).split())
    assert missing - {module for _, module in EXTRAS.values()} == {"torch"}


def write_images(folder):
    for number, (image, label) in enumerate(zip(IMAGES, LABELS, strict=True)):
        (stem := folder / "images" / str(label) / str(number)).parent.mkdir(
            parents=True, exist_ok=True
        )
        if suffix := (".png", ".jpg", None)[number % 3]:
            Image.fromarray(image).save(stem.with_suffix(suffix))
        else:
            tifffile.imwrite(stem.with_suffix(".tif"), image, compression="lzw")


def write_tables(folder):
    rows = [("a", "b", "label"), *((number, number**2, number % 2) for number in range(40))]
    write_rows(folder / "table.csv", rows)
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(folder / "table.xlsx")


def test_it_reads_ordinary_files(programs, tmp_path):
    write_images(tmp_path)
    write_tables(tmp_path)
    scipy.io.savemat(tmp_path / "arrays.mat", {"x": IMAGES, "y": LABELS})
    for name in "images", "table.csv", "table.xlsx", "arrays.mat":
        inspect = "data", "inspect", tmp_path / name, "--json"
        assert output_of(programs / "exact", *inspect, cwd=tmp_path) == exact(*inspect)


@pytest.mark.parametrize(
    "command",
    [
        "exact project install .",
        "exact project check .",
        "exact project uninstall .",
        "python -m daemons.service --project .",
    ],
)
def test_a_servers_command_names_the_install_step(programs, command, tmp_path):
    program, *arguments = command.split()
    done = run(programs / program, *arguments, cwd=tmp_path)
    assert done.returncode == 1
    assert "pip install '.[server]'" in done.stderr.splitlines()[-1]
