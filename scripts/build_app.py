"""Builds the volunteer app from this checkout, whose kernel must be built already.

Needs g++, binutils and Debian's libboinc-app-dev, and the Python extra `app`.
"""

import argparse
import os
import platform
import re
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from pathlib import Path

from daemons.boinc.bundle import Bundle, content_tag, write_bundle
from daemons.boinc.suite import plan_class
from exact_core.formats.preamble import ARITHMETIC_VERSION

ROOT = Path(__file__).resolve().parents[1]
SOURCES = ROOT / "boinc_app"
BOINC_HEADERS = Path("/usr/include/boinc")
COMPILE = ["g++", "-std=c++17", "-O1", "-s", f"-I{BOINC_HEADERS}"]
PLATFORMS = {"x86_64": "x86_64-pc-linux-gnu", "aarch64": "aarch64-unknown-linux-gnu"}
LARGEST_DOWNLOAD = 30_000_000

# Optional imports of msgspec and the standard library, which the app never reaches.
LEFT_OUT = [
    *("_bz2", "_ctypes", "_lzma", "_socket", "_ssl", "pyexpat", "readline"),
    *("asyncio", "multiprocessing"),
    *("attr", "attrs", "numpy", "setuptools", "tomli_w", "typing_extensions", "yaml"),
]


def run(*command: str | Path, **environment: str) -> str:
    finished = subprocess.run(
        command, env=os.environ | environment, stdout=subprocess.PIPE, text=True
    )
    if finished.returncode:
        sys.exit(f"failed: {' '.join(map(str, command))}")
    return finished.stdout


def build_launcher(work: Path) -> bytes:
    launcher = work / "launcher"
    source = SOURCES / "native" / "launcher.cpp"
    run(*COMPILE, "-static", "-Wl,--gc-sections", source, "-lboinc_zip", "-lboinc", "-o", launcher)
    return launcher.read_bytes()


def build_binding(work: Path) -> Path:
    source, binding = work / "api.cpp", work / "api.so"
    run(sys.executable, "-m", "cython", "-3", "--cplus", SOURCES / "api.pyx", "-o", source)
    includes = f"-I{sysconfig.get_path('include')}", f"-I{SOURCES}"
    # Debian's static libboinc_api is empty, so the shared one is linked and bundled.
    run(*COMPILE, "-shared", "-fPIC", *includes, source, "-lboinc_api", "-lboinc", "-o", binding)
    return binding


def freeze(binding: Path, work: Path) -> Path:
    """A folder with Python, the app and every library but the C library."""
    run(
        *(sys.executable, "-m", "PyInstaller", SOURCES / "main.py", "--name=exact_app"),
        *("--onedir", "--strip", "--noupx", "--log-level=WARN", f"--paths={ROOT}"),
        *(f"--workpath={work}", f"--specpath={work}", f"--distpath={work / 'frozen'}"),
        f"--add-binary={binding}:boinc_app",
        # What compiled modules import cannot be seen from outside.
        "--collect-submodules=exact_core.kernel",
        *(f"--exclude-module={name}" for name in LEFT_OUT),
        PYTHONHASHSEED="0",
        PYINSTALLER_CONFIG_DIR=str(work),
    )
    frozen = work / "frozen" / "exact_app"
    run(frozen / "exact_app", "--help")  # Fails if a module that the app imports was left out.
    return frozen


def files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


def glibc_floor(folder: Path) -> tuple[int, int]:
    """The newest C library version that any program or library in the folder asks for."""
    binaries = [path for path in files_in(folder) if path.read_bytes().startswith(b"\x7fELF")]
    needs = run("readelf", "--version-info", "--wide", *binaries)
    return max((int(a), int(b)) for a, b in re.findall(r"Name: GLIBC_(\d+)\.(\d+)", needs))


def zip_folder(folder: Path, work: Path) -> bytes:
    """With no dates, so that an unchanged app keeps its name and is not downloaded again."""
    archive = work / "runtime.zip"
    with zipfile.ZipFile(archive, "w") as zipped:
        for path in files_in(folder):
            entry = zipfile.ZipInfo(path.relative_to(folder).as_posix())
            entry.external_attr = 0o100755 << 16
            zipped.writestr(entry, path.read_bytes(), zipfile.ZIP_DEFLATED)
    return archive.read_bytes()


def api_version() -> str:
    header = (BOINC_HEADERS / "version.h").read_text()
    return str(re.findall(r'BOINC_VERSION_STRING "(.+)"', header)[0])


def build(output: Path, work: Path) -> None:
    launcher = build_launcher(work)
    frozen = freeze(build_binding(work), work)
    runtime = zip_folder(frozen, work)
    download = len(launcher) + len(runtime)
    if download > LARGEST_DOWNLOAD:
        sys.exit(f"the bundle has grown to {download:,} bytes; see what PyInstaller took in")
    bundle = Bundle(
        arithmetic=ARITHMETIC_VERSION,
        platform=PLATFORMS[platform.machine()],
        plan_class=plan_class(platform.machine()),
        glibc=glibc_floor(frozen),
        api_version=api_version(),
        launcher=f"exact_launcher_{content_tag(launcher)}",
        runtime=f"exact_runtime_{content_tag(runtime)}.zip",
    )

    output.mkdir(parents=True, exist_ok=True)
    for earlier in [*output.glob("exact_launcher_*"), *output.glob("exact_runtime_*")]:
        if earlier.name.removesuffix(".sig") not in bundle.files:
            earlier.unlink()
    (output / bundle.launcher).write_bytes(launcher)
    (output / bundle.launcher).chmod(0o755)
    (output / bundle.runtime).write_bytes(runtime)
    write_bundle(output, bundle)
    unpacked = sum(path.stat().st_size for path in files_in(frozen))
    print(
        f"{output}: {download / 1e6:.1f} MB to download, {unpacked / 1e6:.1f} MB unpacked,"
        f" for {bundle.platform} with glibc {bundle.glibc[0]}.{bundle.glibc[1]} or later"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", nargs="?", type=Path, default=ROOT / "dist" / "app")
    output = parser.parse_args().output
    if not (BOINC_HEADERS / "boinc_api.h").exists():
        sys.exit("BOINC's headers are missing: apt-get install libboinc-app-dev")
    with tempfile.TemporaryDirectory() as work:
        build(output, Path(work))


if __name__ == "__main__":
    main()
