"""Builds the volunteers' app from this checkout. docs/platforms.md says what each bundle needs."""

import argparse
import sys
import tempfile
from pathlib import Path

from bundling.commands import ROOT, BuildError
from bundling.linked import build_linked
from bundling.targets import TARGETS
from bundling.wrapped import build_wrapped
from daemons.install.bundle import Bundle, write_bundle

LARGEST_DOWNLOAD = 30_000_000


def write(output: Path, bundle: Bundle, contents: list[bytes]) -> None:
    download = sum(map(len, contents))
    if download > LARGEST_DOWNLOAD:
        raise BuildError(
            f"the bundle has grown to {download:,} bytes; see what PyInstaller took in"
        )
    output.mkdir(parents=True, exist_ok=True)
    for kind in "launcher", "runtime", "job":
        for earlier in output.glob(f"exact_{kind}_*"):
            if earlier.name.removesuffix(".sig") not in bundle.files:
                earlier.unlink()
    for name, content in zip(bundle.files, contents, strict=True):
        (output / name).write_bytes(content)
    (output / bundle.launcher).chmod(0o755)
    write_bundle(output, bundle)
    floor = " with glibc {}.{} or later".format(*bundle.glibc) if bundle.glibc else ""
    print(f"{output}: {download / 1e6:.1f} MB to download, for {bundle.platform}{floor}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", nargs="?", type=Path, help="default: dist/app, or dist/TARGET")
    parser.add_argument("--target", choices=TARGETS, help="build for BOINC's wrapper there")
    options = parser.parse_args()
    try:
        with tempfile.TemporaryDirectory() as folder:
            work, target = Path(folder), TARGETS.get(options.target)
            built = build_wrapped(target, work) if target else build_linked(work)
        write(options.output or ROOT / "dist" / (options.target or "app"), *built)
    except BuildError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
