"""The platforms that an x86-64 Debian machine can build for, and how it runs their programs."""

import sys
from abc import ABC, abstractmethod
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

from bundling.commands import ROOT, require, run
from bundling.conda import create_environment
from bundling.freezing import PIP_PACKAGES
from bundling.kernel import build_packages
from daemons.install.executables import LINUX_PLATFORMS, WINDOWS

# Later versions ask Windows about itself in a way that Wine 8 cannot answer.
PYTHON = "3.11"


class Target(ABC):
    name: str
    boinc_platform: str
    conda_platform: str
    wheel_tags: tuple[str, ...]
    libraries: tuple[str, ...] = ()  # PyInstaller needs these there, but pip asks only for here.
    program_suffix = ""
    c_library = "libc.a"  # Which the launcher holds.
    # As BOINC's clients name them. conda-forge compiles for x86 CPUs with SSE3.
    cpu_features: tuple[str, ...] = ("pni",)

    @property
    def folder(self) -> Path:
        return ROOT / "build" / "targets" / self.name

    @property
    def prefix(self) -> Path:
        return self.folder / "python"

    @cached_property
    def packages(self) -> Path:
        """The job runner with its kernel, and the libraries that running and freezing it need."""
        settings = self.kernel_settings()
        create_environment(self.prefix, self.conda_platform, f"python={PYTHON}")
        packages = build_packages(self.folder, **settings)
        # The versions that this checkout is tested with.
        wanted = {name: version(name) for name in PIP_PACKAGES}
        if not all((packages / f"{name}-{at}.dist-info").exists() for name, at in wanted.items()):
            run(
                *(sys.executable, "-m", "pip", "install", "--upgrade", f"--target={packages}"),
                *(f"--platform={tag}" for tag in self.wheel_tags),
                *(f"--python-version={PYTHON}", "--only-binary=:all:", "--no-compile"),
                *(f"{name}=={at}" for name, at in wanted.items()),
                *self.libraries,
            )
        return packages

    @abstractmethod
    def compiler(self) -> str: ...

    @abstractmethod
    def kernel_settings(self) -> dict[str, str]:
        """The environment in which setup.py, under this machine's Python, builds for the target."""

    @abstractmethod
    def emulator(self) -> list[str]:
        """The words before one of the target's programs that make it run here."""

    @abstractmethod
    def python(self) -> list[str]:
        """The command for its Python, which can import `packages`."""


class Linux(Target):
    def __init__(self, machine: str, conda_platform: str) -> None:
        self.machine, self.conda_platform = machine, conda_platform
        self.name, self.boinc_platform = f"linux-{machine}", LINUX_PLATFORMS[machine]
        self.wheel_tags = f"manylinux2014_{machine}", f"manylinux_2_28_{machine}"

    def compiler(self) -> str:
        return require("gcc", "build-essential")

    def kernel_settings(self) -> dict[str, str]:
        return {
            "CC": self.compiler(),
            "LDSHARED": f"{self.compiler()} -shared -s",
            "CFLAGS": f"-O3 -fwrapv -I{self.prefix}/include/python{PYTHON}",
            "SETUPTOOLS_EXT_SUFFIX": ".so",
            "_PYTHON_HOST_PLATFORM": self.name,
        }

    def emulator(self) -> list[str]:
        return []

    def python(self) -> list[str]:
        # PyInstaller must find conda-forge's libraries, not this system's newer ones.
        paths = f"PYTHONPATH={self.packages}", f"LD_LIBRARY_PATH={self.prefix}/lib"
        return [*self.emulator(), "env", *paths, f"{self.prefix}/bin/python"]


class ArmLinux(Linux):
    cpu_features = ()

    def __init__(self) -> None:
        super().__init__("aarch64", "linux-aarch64")

    def compiler(self) -> str:
        return require("aarch64-linux-gnu-gcc", "gcc-aarch64-linux-gnu libc6-dev-arm64-cross")

    def emulator(self) -> list[str]:
        require("qemu-aarch64-static", "qemu-user-static")
        return [str(Path(__file__).with_name("arm") / "emulate")]


class Windows(Target):
    name, boinc_platform, conda_platform = "windows-x86_64", WINDOWS, "win-64"
    wheel_tags = ("win_amd64",)
    libraries = ("pefile", "pywin32-ctypes")
    program_suffix = ".exe"
    c_library = "libmingw32.a"

    def compiler(self) -> str:
        return require("x86_64-w64-mingw32-gcc", "gcc-mingw-w64-x86-64-win32")

    def kernel_settings(self) -> dict[str, str]:
        python = self.prefix / f"python{PYTHON.replace('.', '')}.dll"
        # On Windows, gcc spills AVX registers to a stack that it has not aligned for them.
        unaligned = "-Wa,-muse-unaligned-vector-move"
        return {
            "CC": self.compiler(),
            "LDSHARED": f"{self.compiler()} -shared -s -static-libgcc -Wl,--no-insert-timestamp",
            "LDFLAGS": str(python),
            "CFLAGS": f"-O3 -fwrapv -DMS_WIN64 {unaligned} -I{self.prefix}/include",
            "SETUPTOOLS_EXT_SUFFIX": ".pyd",
            "_PYTHON_HOST_PLATFORM": "win-amd64",
        }

    def emulator(self) -> list[str]:
        # Without the overrides, a new Wine folder offers to download Mono and Gecko.
        settings = "WINEDEBUG=-all", "WINEDLLOVERRIDES=mscoree,mshtml,winedbg.exe="
        home = self.folder / "wine"
        wine = ["env", *settings, f"WINEPREFIX={home}", require("wine", "wine wine64")]
        if not home.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            run(*wine, "winecfg", "-v", "win10")
        return wine

    def python(self) -> list[str]:
        paths = f"PYTHONPATH={self.packages}", f"WINEPATH=Z:{self.prefix}/Library/bin"
        return ["env", *paths, *self.emulator(), f"{self.prefix}/python.exe"]


TARGETS = {target.name: target for target in (Linux("x86_64", "linux-64"), ArmLinux(), Windows())}
