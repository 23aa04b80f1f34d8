import os
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


class BuildError(Exception):
    pass


class MissingProgramError(BuildError):
    def __init__(self, name: str, remedy: str) -> None:
        super().__init__(f"needs {name}: {remedy}")
        self.name, self.remedy = name, remedy


def require(program: str, debian_package: str) -> str:
    if found := shutil.which(program):
        return found
    raise MissingProgramError(program, f"apt-get install {debian_package}")


def run(*command: str | Path, **environment: str) -> str:
    """Its output, which a failure shows too."""
    finished = subprocess.run(
        command,
        cwd=ROOT,
        env=os.environ | environment,
        input="",
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    if finished.returncode:
        raise BuildError(f"{finished.stdout}\nfailed: {' '.join(map(str, command))}")
    return finished.stdout
