import re
import zipfile

from daemons.install.bundle import read_bundle


def assert_licensed(folder, *in_launcher):
    """Every library of the bundle is in the index, and its package has left a licence there."""
    with zipfile.ZipFile(folder / read_bundle(folder).runtime) as runtime:
        paths = [path for path in runtime.namelist() if not path.endswith("/")]
        (index,) = (path for path in paths if path.endswith("licences/index.txt"))
        suppliers = [line.split(": ") for line in runtime.read(index).decode().splitlines()]
    packages = {path.split("/")[-2] for path in paths if "licences/" in path}
    licensed = {library for library, package in suppliers if package in packages}
    names = (path.rpartition("/")[2] for path in paths)
    shared = {name for name in names if re.search(r"(?i)^lib.*\.so|\.dll$", name)}
    assert any("python" in name for name in shared)
    missing = {*shared, *in_launcher, "msgspec", "pyinstaller"} - licensed
    assert not missing, missing
