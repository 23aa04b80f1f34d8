"""The licences of other people's code in a bundle, as the packages that supplied it state them."""

import json
import re
import shutil
import sysconfig
from collections.abc import Iterable, Iterator
from importlib.metadata import files
from pathlib import Path
from typing import NamedTuple

from bundling.commands import BuildError, run
from bundling.freezing import PIP_PACKAGES, files_in


class Supplier(NamedTuple):
    package: str
    libraries: set[str]  # Those that the bundle has from it.
    licence_files: list[Path]


def copy_licences(frozen: Path, suppliers: Iterable[Supplier]) -> None:
    """Adds those of the Python packages, which every bundle has, and an index."""
    index = []
    for supplier in [*suppliers, *map(_from_pip, PIP_PACKAGES)]:
        folder = frozen / "licences" / supplier.package
        folder.mkdir(parents=True, exist_ok=True)
        for path in supplier.licence_files:
            shutil.copyfile(path, folder / path.name)
        index += [f"{library}: {supplier.package}\n" for library in supplier.libraries]
    (frozen / "licences" / "index.txt").write_text("".join(sorted(index)), encoding="utf-8")


def shared_libraries(frozen: Path) -> set[str]:
    names = (path.name for path in (frozen / "_internal").iterdir())
    return {name for name in names if ".so." in name or name.lower().endswith(".dll")}


def from_this_python() -> Supplier:
    library = sysconfig.get_config_var("INSTSONAME")
    return Supplier("python", {library}, [Path(sysconfig.get_path("stdlib"), "LICENSE.txt")])


def from_conda(prefix: Path, libraries: set[str]) -> Iterator[Supplier]:
    for record in (prefix / "conda-meta").glob("*.json"):
        package = json.loads(record.read_bytes())
        # PyInstaller spells a DLL as its importer does, in any case.
        names = {Path(path).name.lower() for path in package["files"]}
        if supplied := {library for library in libraries if library.lower() in names}:
            info = Path(package["extracted_package_dir"], "info")
            if not info.exists():
                raise BuildError(f"micromamba's cache has lost {info}; delete {prefix} and retry")
            yield Supplier(package["name"], supplied, files_in(info / "licenses"))


def from_debian(libraries: set[str]) -> Iterator[Supplier]:
    if not shutil.which("dpkg-query"):
        print(f"Without dpkg, the bundle has no licence for {', '.join(sorted(libraries))}.")
        return
    listing = run("dpkg-query", "--show", "--showformat=${Package}\n${db-fsys:Files}\t")
    for package, *paths in map(str.splitlines, listing.split("\t")[:-1]):
        if supplied := libraries & {path.rpartition("/")[2] for path in paths}:
            for notice in Path("/usr/share/doc", package).glob("copyright"):
                yield Supplier(package, supplied, [notice, *_common_licences_named_in(notice)])


def _common_licences_named_in(notice: Path) -> list[Path]:
    """Debian only points to these, and a volunteer's system may not have them."""
    named = re.findall(r"common-licenses/([\w.-]*\w)", notice.read_text(encoding="utf-8"))
    return [path for path in Path("/usr/share/common-licenses").iterdir() if path.name in named]


def _from_pip(package: str) -> Supplier:
    paths = [Path(path.locate()) for path in files(package) or () if path.parent.name == "licenses"]
    return Supplier(package, {package}, paths)
