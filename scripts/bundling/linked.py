"""The bundle for this machine's platform, linked to libboinc_api. The kernel must be built."""

import platform
import re
import sys
import sysconfig
from pathlib import Path

from bundling import licences
from bundling.commands import ROOT, MissingProgramError, run
from bundling.freezing import APP, freeze, oldest_glibc_for, zipped
from daemons.boinc.suite import plan_class
from daemons.install.bundle import Bundle, content_tag
from daemons.install.executables import LINUX_PLATFORMS
from exact_core.formats.preamble import ARITHMETIC_VERSION

_SOURCES = ROOT / "boinc_app"
_BOINC_HEADERS = Path("/usr/include/boinc")
_COMPILE = ["g++", "-std=c++17", "-O1", "-s", f"-I{_BOINC_HEADERS}"]
_IN_LAUNCHER = {"libboinc.a", "libboinc_zip.a", "libc.a", "libstdc++.a"}


def build_linked(work: Path) -> tuple[Bundle, list[bytes]]:
    """The bundle, and the contents of its files."""
    if not (_BOINC_HEADERS / "boinc_api.h").exists():
        raise MissingProgramError("BOINC's API", "apt-get install libboinc-app-dev")
    launcher = _build_launcher(work)
    options = f"--add-binary={_build_binding(work)}:boinc_app", f"--paths={ROOT}", "--strip"
    frozen = freeze(
        [sys.executable], _SOURCES / "main.py", work, *options, "--exclude-module=pyexpat"
    )
    run(frozen / APP, "--help")  # Fails if a module that the app imports was left out.
    libraries = licences.shared_libraries(frozen) | _IN_LAUNCHER
    licences.copy_licences(frozen, [licences.from_this_python(), *licences.from_debian(libraries)])
    runtime = zipped(frozen)
    bundle = Bundle(
        arithmetic=ARITHMETIC_VERSION,
        platform=LINUX_PLATFORMS[platform.machine()],
        plan_class=plan_class(platform.machine()),
        glibc=oldest_glibc_for(frozen),
        api_version=_api_version(),
        launcher=f"exact_launcher_{content_tag(launcher)}",
        runtime=f"exact_runtime_{content_tag(runtime)}.zip",
    )
    return bundle, [launcher, runtime]


def _build_launcher(work: Path) -> bytes:
    launcher = work / "launcher"
    source = _SOURCES / "native" / "launcher.cpp"
    run(*_COMPILE, "-static", "-Wl,--gc-sections", source, "-lboinc_zip", "-lboinc", "-o", launcher)
    return launcher.read_bytes()


def _build_binding(work: Path) -> Path:
    source, binding = work / "api.cpp", work / "api.so"
    module = (_SOURCES / "api.pyx").relative_to(ROOT)
    run(sys.executable, "-m", "cython", "-3", "--cplus", module, "-o", source)
    includes = f"-I{sysconfig.get_path('include')}", f"-I{_SOURCES}"
    # Assertions and Cython's tracebacks would otherwise hold this build's own paths.
    paths = f"-ffile-prefix-map={work}=.", f"-ffile-prefix-map={ROOT}=."
    # Debian's static libboinc_api is empty, so the shared one is linked and bundled.
    libraries = "-lboinc_api", "-lboinc"
    run(*_COMPILE, "-shared", "-fPIC", *paths, *includes, source, *libraries, "-o", binding)
    return binding


def _api_version() -> str:
    header = (_BOINC_HEADERS / "version.h").read_text()
    return str(re.findall(r'BOINC_VERSION_STRING "(.+)"', header)[0])
