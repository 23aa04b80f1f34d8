import json
import shutil
from pathlib import Path

import pytest

from tests.released.inputs import write_stripes
from tests.support.federations import QUICK_TOML, write_patients

pytest.register_assert_rewrite("tests.released.project", "tests.released.studies")


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


@pytest.fixture(scope="session", params=["c736d69"])
def released(request, tmp_path_factory):
    """A release's archive, unpacked. Tests change only copies."""
    folder = tmp_path_factory.mktemp(request.param)
    shutil.unpack_archive(Path(__file__).with_name(f"{request.param}.tar.xz"), folder)
    return folder


@pytest.fixture
def expected(released):
    return json.loads((released / "expected.json").read_text())


@pytest.fixture
def inputs(_in_empty_folder):
    write_stripes(Path("stripes.npz"))
    write_patients(Path("patients.csv"))
    Path("quick.toml").write_text(QUICK_TOML)
    Path("short.toml").write_text("[population]\nsize = 2\n[training]\nepochs = 2\n")
