"""What can be checked of MSVC and Apple's clang without them: the C that they would be given."""

import platform
import re
import sys

import pytest

from bundling.commands import ROOT, require, run
from tests.support.system import require_module

pytestmark = [pytest.mark.portability, pytest.mark.quick]

ROUTINES = ROOT / "exact_core" / "kernel" / "c"
STRICT = "-std=c11", "-pedantic-errors", "-Werror", "-Wvla", "-Wpointer-arith", "-Wgnu"
X86_PATHS = {"SCALAR": [], "AVX2": ["-mavx2", "-mfma"], "AVX512": ["-mavx512f"]}
ARM_PATHS = {"SCALAR": [], "NEON": []}

# All that the kernel may use of those systems' own headers.
HEADERS = {
    "math.h": "float sqrtf(float);\ndouble sqrt(double);\n#define INFINITY 1e38f",
    "stdlib.h": "int abs(int);",
    "string.h": "#include <stddef.h>\nint strcmp(const char *, const char *);\n"
    "int memcmp(const void *, const void *, size_t);\n"
    "void *memcpy(void *, const void *, size_t), *memset(void *, int, size_t);",
}


@pytest.mark.parametrize(
    ("target", "paths"),
    [
        ("x86_64-pc-windows-msvc", X86_PATHS),
        ("x86_64-apple-macos11", X86_PATHS),
        ("arm64-apple-macos11", ARM_PATHS),
    ],
)
def test_the_routines_are_standard_c_under_that_compilers_macros(target, paths, tmp_path):
    for name, text in HEADERS.items():
        (tmp_path / name).write_text(f"{text}\n")
    (tmp_path / "headers.c").write_text('#include "cpu.h"\n#include "cnn/memory.h"\n')
    clang = [require("clang", "clang"), f"--target={target}", *STRICT, f"-I{ROUTINES}"]
    clang += ["-ffreestanding", "-nostdlibinc", f"-isystem{tmp_path}"]
    clang += ["-Wno-language-extension-token"]  # `__forceinline` is MSVC's own word.
    for path, flags in paths.items():
        unit = *flags, f"-DEXACT_PATH_{path}", *ROUTINES.glob("*.c"), tmp_path / "headers.c"
        run(*clang, "-fsyntax-only", *unit)
        if "msvc" in target:
            ours = own_lines(run(*clang, "-E", *unit))
            assert "__forceinline" in ours
            assert not re.findall("__attribute__|__asm__|__builtin_(?:expect|prefetch)", ours)


def own_lines(preprocessed):
    """Those from the kernel's files, which clang would accept with GNU extensions in them."""
    pieces = preprocessed.split("\n# ")
    return "\n".join(piece for piece in pieces if str(ROUTINES) in piece.partition("\n")[0])


@pytest.mark.parametrize(
    ("system", "wheels"),
    [
        ("linux", [f"manylinux_{platform.machine()}"]),
        ("macos", ["macosx_x86_64", "macosx_arm64"]),
        ("windows", ["win_amd64"]),
    ],
)
def test_cibuildwheel_reads_its_settings_and_plans_just_the_promised_wheels(system, wheels):
    """With no settings at all it would plan these too, among others."""
    require_module("cibuildwheel", "pip install '.[portability]'")
    options = "--platform", system, "--print-build-identifiers"
    planned = run(sys.executable, "-m", "cibuildwheel", *options).split()
    assert set(planned) == {f"cp3{minor}-{wheel}" for minor in range(11, 16) for wheel in wheels}
