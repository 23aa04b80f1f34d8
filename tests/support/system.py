"""What tests need from outside the project."""

import importlib.util
import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def missing(what, install_command):
    """Skips the test; under $EXACT_TEST_STRICT, which CI sets, fails it."""
    reason = f"needs {what}: {install_command}"
    if os.environ.get("EXACT_TEST_STRICT"):
        pytest.fail(reason)
    pytest.skip(reason, allow_module_level=True)


def require_program(name, debian_package):
    search_path = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin"])
    found = shutil.which(name, path=search_path)
    return found or missing(name, f"apt-get install {debian_package}")


def require_module(name, install_command):
    if importlib.util.find_spec(name) is None:
        missing(name, install_command)


def shared_dataset(name):
    """A folder of ../shared/datasets, which is no part of the project and may be absent."""
    folder = ROOT.parent / "shared" / "datasets" / name
    if not folder.is_dir():
        pytest.skip(f"needs the data set {name} in ../shared/datasets")
    return folder
