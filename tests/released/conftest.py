import json
import shutil
from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.released.project", "tests.released.studies")


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


@pytest.fixture(scope="session", params=["c736d69", "b9f60c4", "7c8ae4a"])
def released(request, tmp_path_factory):
    """A release's archive, unpacked. Tests change only copies."""
    folder = tmp_path_factory.mktemp("release") / request.param
    shutil.unpack_archive(Path(__file__).with_name(f"{request.param}.tar.xz"), folder)
    return folder


@pytest.fixture
def expected(released):
    return json.loads((released / "expected.json").read_text())
