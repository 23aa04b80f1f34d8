"""Python and the app as one zipped folder, which needs nothing of the host but its C library."""

import zipfile
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path

from bundling.commands import ROOT, run
from daemons.install.executables import glibc_floor

APP = "exact_app"
# A bundle holds code of each: msgspec whole, and the boot loader of PyInstaller.
PIP_PACKAGES = "msgspec", "pyinstaller"

# Optional imports of msgspec and the standard library, which the app never reaches.
_LEFT_OUT = [
    *("_bz2", "_lzma", "_socket", "_ssl", "_uuid", "readline"),
    *("asyncio", "multiprocessing"),
    *("attr", "attrs", "numpy", "setuptools", "tomli_w", "typing_extensions", "yaml"),
]
_KERNEL = ROOT / "exact_core" / "kernel"
_OPENCL_SOURCES = [*sorted(_KERNEL.glob("opencl/*.cl")), _KERNEL / "c/layers/transforms.h"]


def freeze(python: Sequence[str], script: Path, work: Path, *options: str) -> Path:
    run(
        *(*python, "-m", "PyInstaller", str(script), f"--name={APP}", *options),
        *("--onedir", "--noupx", "--log-level=WARN"),
        *(f"--workpath={work}", f"--specpath={work}", f"--distpath={work / 'frozen'}"),
        # What compiled modules import cannot be seen from outside.
        "--collect-submodules=exact_core.kernel",
        *(f"--add-data={path}:{path.parent.relative_to(ROOT)}" for path in _OPENCL_SOURCES),
        *(f"--exclude-module={name}" for name in _LEFT_OUT),
        PYTHONHASHSEED="0",
        SOURCE_DATE_EPOCH="0",
        PYINSTALLER_CONFIG_DIR=str(work),
        # A module from a bytecode cache is stored as other bytes than one compiled afresh.
        PYTHONPYCACHEPREFIX=str(work / "no-cache"),
        PYTHONDONTWRITEBYTECODE="1",
    )
    return work / "frozen" / APP


def files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


def oldest_glibc_for(folder: Path) -> tuple[int, int]:
    return max(glibc_floor(path.read_bytes()) for path in files_in(folder))


def zipped(folder: Path, under: str = "") -> bytes:
    """With no dates, so that an unchanged app keeps its name and is not downloaded again."""
    content = BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for path in files_in(folder):
            entry = zipfile.ZipInfo(Path(under, path.relative_to(folder)).as_posix())
            entry.external_attr = 0o100755 << 16
            archive.writestr(entry, path.read_bytes(), zipfile.ZIP_DEFLATED)
    return content.getvalue()
