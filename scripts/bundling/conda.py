"""Pythons from conda-forge, which has them for every platform and builds them for old systems."""

import shutil
from pathlib import Path

from bundling.commands import MissingProgramError, run


def create_environment(prefix: Path, platform: str, *packages: str) -> None:
    if not shutil.which("micromamba"):
        raise MissingProgramError("micromamba", "install it from conda-forge")
    if not (prefix / "conda-meta").exists():
        run(
            *("micromamba", "create", "--yes", "--quiet", "--no-pyc", "--prefix", prefix),
            *("--platform", platform, "--override-channels", "--channel", "conda-forge", *packages),
        )
