"""`exact federate join`, which a site's owner runs beside the BOINC client."""

import os
import stat
from itertools import pairwise
from pathlib import Path

import pytest
from lxml import etree

from exact_core.federated.silo_file import read_silo
from tests.support.cli import exact, refusal
from tests.support.datasets import write_rows
from tests.support.federations import COLUMNS, patients, quick_data, quick_settings, write_patients

URL = "https://example.org:8443/exact/"
APP_CONFIG = "projects/example.org_8443_exact/app_config.xml"


@pytest.fixture
def folder(client_folder):
    return client_folder({URL: 17})


@pytest.fixture
def join(quick, folder):
    write_patients(Path("site.csv"), 50, seed=5)

    def arguments(source="site.csv", *, seed=0, boinc_dir=folder):
        Path("agreed.common").write_bytes(quick_data(Path(), quick_settings(seed=seed)).common)
        options = "--label", "outcome", "--waive-privacy", "--boinc-dir", boinc_dir
        return "federate", "join", "agreed.common", source, *options

    return arguments


def files_named(folder):
    """The files that the app would open from its slot."""
    words = etree.parse(folder / APP_CONFIG).findtext("app_version/cmdline").split()
    named = [path for flag, path in pairwise(words) if flag == "--private-data"]
    return [(folder / "slots" / "0" / path).resolve() for path in named]


def test_the_clients_folder_is_sought_where_packages_put_it(join, folder, monkeypatch):
    arguments = join()[:-2]
    monkeypatch.setattr("daemons.install.site.USUAL_FOLDERS", ["/nowhere", "$PLACE"])
    assert "none of the usual places" in refusal(*arguments)
    monkeypatch.setenv("PLACE", str(folder))
    assert "enrol host 17" in exact(*arguments)


def test_the_file_is_the_clients_alone_and_the_setting_names_it(join, folder):
    assert "enrol host 17" in exact(*join())
    [file] = files_named(folder)
    assert read_silo(file.read_bytes()).count == 50
    assert [stat.S_IMODE(path.stat().st_mode) for path in (file.parent, file)] == [0o700, 0o600]
    entry = etree.parse(folder / APP_CONFIG).find("app_version")
    assert entry.findtext("app_name") == "exact_round"
    assert entry.findtext("plan_class") == f"exact_linux_{os.uname().machine}"


def test_only_root_and_the_clients_user_can_join(join, folder, monkeypatch):
    state = folder / "client_state.xml"
    if os.geteuid() == 0:
        os.chown(state, 1, -1)
    exact(*join())
    [file] = files_named(folder)
    assert file.stat().st_uid == file.parent.stat().st_uid == state.stat().st_uid
    monkeypatch.setattr(os, "geteuid", lambda: 54321)
    assert "run this as root or as the BOINC client's user" in refusal(*join())


def test_joining_again_replaces_the_rows_and_keeps_the_owners_settings(join, folder):
    (config := folder / APP_CONFIG).parent.mkdir()
    config.write_text(
        "<app_config><project_max_concurrent>2</project_max_concurrent><app_version>"
        f"<app_name>exact_round</app_name><plan_class>exact_linux_{os.uname().machine}</plan_class>"
        "<cmdline>--stall-seconds 9000</cmdline></app_version></app_config>"
    )
    exact(*join())
    first = config.read_text()
    exact(*join(write_patients(Path("more.csv"), 70)))
    assert config.read_text() == first
    assert "<project_max_concurrent>2<" in first
    assert "--stall-seconds 9000 --private-data" in first
    assert [read_silo(file.read_bytes()).count for file in files_named(folder)] == [70]


def test_a_host_serves_as_many_federations_as_the_command_line_holds(join, folder):
    for seed in range(4):
        exact(*join(seed=seed))
    assert "delete the files of past federations" in refusal(*join(seed=4))
    oldest, *others = files_named(folder)
    assert len(list(oldest.parent.iterdir())) == 4
    oldest.unlink()
    exact(*join(seed=4))
    assert files_named(folder)[:-1] == others


def test_the_order_of_the_columns_does_not_matter(join, folder):
    exact(*join())
    expected = files_named(folder)[0].read_bytes()
    exact(*join(write_rows(Path("turned.csv"), [row[::-1] for row in [COLUMNS, *patients(50, 5)]])))
    assert files_named(folder)[0].read_bytes() == expected


def test_a_label_that_is_not_agreed_is_named_and_nothing_is_written(join, folder):
    rows = [COLUMNS, *patients(20), [70, 80, 3, "moved"]]
    message = refusal(*join(write_rows(Path("other.csv"), rows)))
    assert "does not match the federation" in message
    assert "moved" in message
    assert sorted(path.name for path in folder.rglob("*")) == ["client_state.xml", "projects"]


def test_another_federations_silo_file_is_refused(join, folder):
    exact(*join(seed=1))
    assert "is not the one that this federation agreed on" in refusal(*join(*files_named(folder)))


def test_a_damaged_app_config_is_left_alone(join, folder):
    (config := folder / APP_CONFIG).parent.mkdir()
    config.write_text("<app_config><app>")
    assert "app_config.xml is not well-formed" in refusal(*join())
    assert config.read_text() == "<app_config><app>"
    assert not (folder / "exact_private").exists()


def test_the_project_must_be_known(join, client_folder, tmp_path):
    assert "not a BOINC client's data folder" in refusal(*join(boinc_dir=tmp_path))
    assert "attached to no project" in refusal(*join(boinc_dir=client_folder({})))
    assert "has not reached" in refusal(*join(boinc_dir=client_folder({URL: 0})))
    both = join(boinc_dir=client_folder({"http://example.net/": 3, URL: 17}))
    assert "name that with --project" in refusal(*both)
    assert "enrol host 17" in exact(*both, "--project", "example.org:8443/exact", "--yes")
