"""The job runner, with a kernel from another compiler or for another platform."""

import shutil
import sys
from pathlib import Path

from bundling.commands import ROOT, run


def build_packages(folder: Path, **environment: str) -> Path:
    """Builds by setup.py, and gives the folder to import from. A second call reuses the first."""
    packages = folder / "packages"
    for name in "exact_core", "boinc_app":
        for earlier in (packages / name).rglob("*.py"):
            earlier.unlink()
        others = shutil.ignore_patterns("*.so", "*.pyd", "__pycache__", "mnist-sample")
        shutil.copytree(ROOT / name, packages / name, ignore=others, dirs_exist_ok=True)
    places = f"--build-lib={packages}", f"--build-temp={folder / 'objects'}"
    run(sys.executable, "setup.py", "--quiet", "build_ext", *places, **environment)
    return packages
