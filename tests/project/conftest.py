import pytest

from tests.support.boinc_project import dummy_bundle, make_project
from tests.support.stand_in import StandIn


@pytest.fixture
def project(tmp_path, mariadb, monkeypatch):
    with StandIn(tmp_path / "my project") as server:
        yield make_project(server.root, mariadb, monkeypatch, server.url)


@pytest.fixture
def bundle(tmp_path):
    return dummy_bundle(tmp_path / "bundle")
