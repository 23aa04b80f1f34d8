"""Builds every Cython module in exact_core/kernel.

`NAME.pyx` may have vector routines in `c/NAME.c`. That file is compiled once for each code path of
the target, and the module picks one at run time.
"""

import os
import platform
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

KERNEL = Path("exact_core/kernel")
ROUTINES = KERNEL / "c"

# These come after the user's CFLAGS, so that the arithmetic contract wins over them.
STRICT_ARITHMETIC = {
    "unix": ["-ffp-contract=off", "-fno-fast-math", "-fno-math-errno", "-g0"],
    "msvc": ["/fp:strict"],
}
X86_PATHS = {
    "avx2": {"unix": ["-mavx2", "-mfma"], "msvc": ["/arch:AVX2"]},
    "avx512": {"unix": ["-mavx512f"], "msvc": ["/arch:AVX512"]},
}
NO_FLAGS: dict[str, list[str]] = {"unix": [], "msvc": []}

# A Python for both kinds of Mac would build for both, but their code paths differ.
if sysconfig.get_platform().endswith("universal2"):
    os.environ.setdefault("ARCHFLAGS", f"-arch {platform.machine()}")


def code_paths() -> dict[str, dict[str, list[str]]]:
    """The target's code paths with their flags; c/paths.h holds the same list."""
    target = os.environ.get("ARCHFLAGS") or sysconfig.get_platform()
    if target.endswith(("x86_64", "amd64")):
        return {"scalar": NO_FLAGS, **X86_PATHS}
    if target.endswith(("aarch64", "arm64")):
        return {"scalar": NO_FLAGS, "neon": NO_FLAGS}
    return {"scalar": NO_FLAGS}


class BuildEveryPath(build_ext):
    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or True

    def build_extension(self, extension: Extension) -> None:
        family = "msvc" if self.compiler.compiler_type == "msvc" else "unix"
        extension.extra_compile_args = STRICT_ARITHMETIC[family]
        routines = ROUTINES / f"{extension.name.rpartition('.')[2]}.c"

        def compile_path(name: str) -> str:
            (compiled,) = self.compiler.compile(
                [str(routines)],
                output_dir=str(Path(self.build_temp, name)),
                macros=[(f"EXACT_PATH_{name.upper()}", "1")],
                extra_postargs=STRICT_ARITHMETIC[family] + code_paths()[name][family],
            )
            return str(compiled)

        if routines.exists() and self.is_stale(extension):
            with ThreadPoolExecutor() as pool:
                extension.extra_objects = list(pool.map(compile_path, code_paths()))
        super().build_extension(extension)

    def is_stale(self, extension: Extension) -> bool:
        built = Path(self.get_ext_fullpath(extension.name))
        if self.force or not built.exists():
            return True
        inputs = map(Path, extension.sources + extension.depends)
        return any(source.stat().st_mtime > built.stat().st_mtime for source in inputs)


def kernel_module(source: Path) -> Extension:
    """A module depends on the shared headers, and on `c/NAME.*` and `c/NAME/`."""
    patterns = ["paths.h", f"{source.stem}.*", f"{source.stem}/*"]
    if source.stem == "layer_passes":
        patterns += ["layers.h", "cnn/memory.h"]
    if (ROUTINES / f"{source.stem}.c").exists():
        patterns += ["vector.h", "vector/*"]
    return Extension(
        f"exact_core.kernel.{source.stem}",
        [source.as_posix()],
        include_dirs=[ROUTINES.as_posix()],
        depends=[file.as_posix() for pattern in patterns for file in ROUTINES.glob(pattern)],
    )


setup(
    cmdclass={"build_ext": BuildEveryPath},
    ext_modules=cythonize(
        [kernel_module(source) for source in sorted(KERNEL.glob("*.pyx"))],
        build_dir="build/cython",
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "cdivision": True,
        },
    ),
)
