import subprocess

import pytest
from sqlalchemy import make_url

from daemons.boinc import suite
from daemons.boinc.project import Project, read_xml
from daemons.install import changes
from daemons.install.bundle import read_bundle
from daemons.install.config import THIS_HOST
from exact_boinc.store.database import Store
from tests.support.boinc_project import PLAN_CLASS_VARIANTS, dummy_bundle, edit, sign, sql
from tests.support.cli import exact, refusal
from tests.support.code_signing import SigningKey


def install(project, bundle, *options):
    return exact("project", "install", project.root, "--app", bundle, *options)


def everything(project, mariadb):
    files = {path: path.read_bytes() for path in project.root.rglob("*") if path.is_file()}
    rows = [sql(project, f"SELECT * FROM {table}") for table in ("app", "app_version", "platform")]
    return files, rows, mariadb.execute("SHOW DATABASES")


def refused(project, mariadb, bundle, *options):
    before = everything(project, mariadb)
    message = refusal("project", "install", project.root, "--app", bundle, *options)
    assert everything(project, mariadb) == before
    return message


def versions(project):
    return sql(
        project,
        "SELECT version_num, plan_class, app_version.deprecated FROM app_version"
        " JOIN app ON app.id = appid WHERE name = 'exact_cnn' AND plan_class NOT RLIKE '_mt|opencl'"
        " ORDER BY 1",
    )


def commands(project):
    return [entry.text for entry in read_xml(project.config_file).iter("cmd")]


def libc_floors(project):
    classes = read_xml(project.root / "plan_class_spec.xml").iter("plan_class")
    floors = {entry.findtext("name"): entry.findtext("min_libc_version") for entry in classes}
    for variant in PLAN_CLASS_VARIANTS:
        assert floors.pop(f"exact_linux_x86_64{variant}") == floors["exact_linux_x86_64"]
    return floors


def add_other_app(project):
    sql(project, "INSERT INTO platform (id, name) VALUES (7, 'x86_64-pc-linux-gnu')")
    sql(project, "INSERT INTO app (id, name) VALUES (7, 'other')")
    sql(
        project,
        "INSERT INTO app_version (id, appid, platformid, version_num, plan_class)"
        " VALUES (7, 7, 7, 350, 'mt')",
    )


def test_replication_and_hoarding_are_set_once_and_then_the_operators(project, bundle):
    def settings():
        limits = read_xml(project.root / "config_aux.xml").find("max_jobs_in_progress")
        [limit] = limits.xpath("app[app_name = 'exact_cnn']/cpu_limit/jobs")
        return sql(project, "SELECT name, target_nresults FROM app ORDER BY name"), limit.text

    install(project, bundle)
    assert settings() == ([("exact_cnn", 2), ("exact_round", 0)], "1")
    sql(project, "UPDATE app SET target_nresults = 1 WHERE name = 'exact_cnn'")
    limits = project.root / "config_aux.xml"
    limits.write_text(limits.read_text().replace("<jobs>1<", "<jobs>3<"))
    install(project, bundle)
    assert settings() == ([("exact_cnn", 1), ("exact_round", 0)], "3")


def test_install_sets_up_everything(project, bundle):
    install(project, bundle)

    installed = Project(project.root)
    for switch in "one_result_per_user_per_wu", "resend_lost_results", "enable_assignment":
        assert installed.setting(switch) == "1"
    assert commands(project)[0] == "feeder -d 3 --allapps"
    assert commands(project)[3:] == [daemon.command for daemon in suite.DAEMONS]
    assert versions(project) == [(100, "exact_linux_x86_64", 0)]
    assert libc_floors(project) == {"exact_linux_x86_64": "236"}
    assert "<sticky/>" in (project.templates / "exact_cnn_in").read_text()
    assert (project.root / "download" / read_bundle(bundle).runtime).read_bytes() == b"runtime"
    assert (project.root / "reread_db").exists()
    Store.open(installed.store_url, read_only=True).close()


def test_the_installed_programs_start(project, bundle):
    install(project, bundle)
    for program in suite.PROGRAMS:
        command = [project.bin / program, "--one_pass"]
        subprocess.run(command, cwd=project.root / "upload", check=True)


def test_dry_run_shows_the_same_changes_and_makes_none(project, mariadb, bundle):
    before = everything(project, mariadb)
    shown = install(project, bundle, "--dry-run")
    assert everything(project, mariadb) == before
    assert "set <one_result_per_user_per_wu> to 1" in shown
    assert "p@ss" not in shown
    assert install(project, bundle) == shown


def test_a_second_install_changes_nothing(project, mariadb, bundle):
    install(project, bundle)
    before = everything(project, mariadb)
    assert install(project, bundle) == ""
    assert everything(project, mariadb) == before


def test_config_is_backed_up_and_keeps_its_text_and_permissions(project, bundle):
    project.config_file.chmod(0o640)
    original = project.config_file.read_text(encoding="utf-8")
    install(project, bundle)

    backup = project.root / "config.xml.backup-1"
    assert backup.read_text(encoding="utf-8") == original
    assert {path.stat().st_mode & 0o777 for path in (backup, project.config_file)} == {0o640}
    kept = project.config_file.read_text(encoding="utf-8").splitlines()
    assert [line.strip() for line in original.splitlines()[1:] if line not in kept] == [
        "<one_result_per_user_per_wu>0</one_result_per_user_per_wu>",
        "<cmd>feeder -d 3 </cmd>",
    ]


def test_a_project_made_for_localhost_gets_the_name_that_bin_start_looks_for(project, bundle):
    edit(project, f"<host>{THIS_HOST}", "<host>localhost")
    (project.root / "upload").chmod(0o2770)
    install(project, bundle)
    assert Project(project.root).setting("host") == THIS_HOST
    assert (project.root / f"log_{THIS_HOST}").stat().st_mode & 0o7777 == 0o2770


def test_upgrade_adds_a_version_and_retires_the_old(project, bundle, tmp_path):
    install(project, bundle)
    (project.templates / "exact_cnn_out").write_text("an earlier release's")
    install(project, dummy_bundle(tmp_path / "newer", b"newer", glibc=(2, 28)))

    assert versions(project) == [(100, "exact_linux_x86_64", 1), (101, "exact_linux_x86_64", 0)]
    assert libc_floors(project) == {"exact_linux_x86_64": "228"}
    assert "<OUTFILE_0/>" in (project.templates / "exact_cnn_out").read_text()
    assert (project.root / "download" / read_bundle(bundle).runtime).exists()


def test_without_threads_a_host_holds_a_task_for_each_cpu(project, bundle):
    install(project, bundle)
    classes = project.root / "plan_class_spec.xml"
    classes.write_text(classes.read_text().replace("<max_threads>8<", "<max_threads>1<"))
    install(project, bundle)
    [limit] = read_xml(project.root / "config_aux.xml").xpath("*/app/*[jobs = 1]")
    assert [it.tag for it in limit.iter()] == ["cpu_limit", "jobs", "per_proc"]


def test_an_earlier_releases_single_task_becomes_a_queue_for_gpus(project, bundle):
    install(project, bundle)
    (limits := project.root / "config_aux.xml").write_text(
        "<config><max_jobs_in_progress><app><app_name>exact_cnn</app_name>"
        "<total_limit><jobs>1</jobs></total_limit></app></max_jobs_in_progress></config>"
    )
    install(project, bundle)
    found = {it.getparent().tag: it.text for it in read_xml(limits).iter("jobs")}
    assert found == {"cpu_limit": "1", "gpu_limit": "4"}


def test_an_earlier_releases_validator_keeps_its_options(project, bundle):
    install(project, bundle)
    config = project.config_file
    earlier = config.read_text().replace(
        "<cmd>exact_validator ", "<cmd>script_validator --mod 2 1 "
    )
    config.write_text(earlier)
    install(project, bundle)
    assert sum(it.startswith("exact_validator --mod 2 1 -d 2") for it in commands(project)) == 2


def test_a_restore_from_before_an_upgrade_offers_the_newer_app(project, bundle, tmp_path):
    install(project, bundle)
    exact("project", "backup", project.root, "-o", backup := tmp_path / "before.backup")
    install(project, dummy_bundle(tmp_path / "newer", b"newer"))
    upgraded = versions(project)
    assert "earlier release" not in exact("project", "restore", project.root, backup)
    assert versions(project) == upgraded
    project.app_versions.unlink()
    exact("project", "backup", project.root, "-o", backup)
    assert "run exact project install" in exact("project", "restore", project.root, backup)


def test_versions_for_threads_and_gpus_stand_beside_the_plain_one(project, bundle, tmp_path):
    def live():
        joined = "app_version JOIN app ON app.id = appid WHERE NOT app_version.deprecated"
        return sorted(sql(project, f"SELECT name, version_num, plan_class FROM {joined}"))

    install(project, bundle)
    sql(project, "DELETE FROM app_version WHERE plan_class = 'exact_linux_x86_64_mt'")
    classes = project.root / "plan_class_spec.xml"
    classes.write_text(classes.read_text().replace("<max_threads>8<", "<max_threads>6<"))
    install(project, bundle)
    install(project, dummy_bundle(tmp_path / "newer", b"newer"))
    assert live() == [
        ("exact_cnn", 102, "exact_linux_x86_64"),
        *(("exact_cnn", 102, f"exact_linux_x86_64{it}") for it in PLAN_CLASS_VARIANTS),
        ("exact_round", 101, "exact_linux_x86_64"),
    ]
    assert [limit.text for limit in read_xml(classes).iter("max_threads")] == ["6"]


def test_a_second_platform_stands_beside_the_first(project, bundle, tmp_path):
    install(project, bundle)
    install(project, dummy_bundle(tmp_path / "arm", b"arm", platform="aarch64-unknown-linux-gnu"))
    assert versions(project) == [(100, "exact_linux_x86_64", 0), (101, "exact_linux_aarch64", 0)]


def test_the_operators_tuning_survives_but_a_broken_command_is_mended(project, bundle):
    install(project, bundle)
    edit(project, "exact_work_generator -d 2", "exact_work_generator -d 1 --cushion 900")
    edit(project, "<next_rpc_delay>600", "<next_rpc_delay>30")
    edit(project, " --credit_from_wu", "")
    install(project, bundle)

    assert "exact_work_generator -d 1 --cushion 900" in commands(project)
    assert Project(project.root).setting("next_rpc_delay") == "30"
    assert all("--credit_from_wu" in line for line in commands(project) if "validator" in line)
    assert len(commands(project)) == 3 + len(suite.DAEMONS)


def test_other_apps_are_left_alone(project, bundle):
    add_other_app(project)
    edit(
        project, "</daemons>", "<daemon><cmd>script_validator --app other</cmd></daemon></daemons>"
    )
    (project.root / "plan_class_spec.xml").write_text(
        "<plan_classes>\n<plan_class>\n<name>mt</name>\n</plan_class>\n</plan_classes>\n"
    )
    theirs = sql(project, "SELECT * FROM app_version WHERE appid = 7")
    install(project, bundle)

    assert sql(project, "SELECT * FROM app_version WHERE appid = 7") == theirs
    assert "script_validator --app other" in commands(project)
    assert libc_floors(project) == {"mt": None, "exact_linux_x86_64": "236"}


def test_built_in_plan_classes_of_other_apps_are_not_switched_off(project, mariadb, bundle):
    add_other_app(project)
    assert "other apps use mt" in refused(project, mariadb, bundle)


def test_an_interrupted_install_is_finished_by_the_next(project, bundle, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(changes.os, "chown", full_disk)
        assert "No space" in refusal("project", "install", project.root, "--app", bundle)
    assert len(commands(project)) == 3
    assert not list(project.root.glob(".*"))
    install(project, bundle)
    assert len(commands(project)) == 3 + len(suite.DAEMONS)
    assert len(versions(project)) == 1


def test_another_store_is_remembered(project, mariadb, mariadb_url, bundle):
    project.config_file.chmod(0o600)
    install(project, bundle, "--db", mariadb_url)
    assert Project(project.root).store_url == mariadb_url
    assert project.store_file.stat().st_mode & 0o777 == 0o600
    assert install(project, bundle) == ""
    assert "must be like mysql://" in refused(project, mariadb, bundle, "--db", "exact.db")


def test_a_store_that_cannot_be_created_is_refused_with_the_sql(
    project, mariadb, mariadb_url, bundle
):
    too_long = make_url(mariadb_url).set(database="x" * 65).render_as_string(False)
    assert f"CREATE DATABASE `{'x' * 65}`" in refused(project, mariadb, bundle, "--db", too_long)


def test_unsigned_files_are_refused_with_the_way_to_sign_them(project, mariadb, bundle):
    next(bundle.glob("*.sig")).unlink()
    assert "sign_executable FILE code_sign_private" in refused(project, mariadb, bundle)


def test_another_keys_signatures_are_refused(project, mariadb, bundle):
    assert "code_sign_public" in refused(project, mariadb, sign(bundle, SigningKey()))


def test_signatures_saved_on_windows_give_the_same_version(project, bundle):
    install(project, bundle)
    for signature in bundle.glob("*.sig"):
        signature.write_text(signature.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert install(project, bundle) == ""


def test_a_key_on_the_server_signs_through_boincs_program(project, bundle, tmp_path):
    for signature in bundle.glob("*.sig"):
        signature.rename(tmp_path / signature.name)
    (project.root / "keys" / "code_sign_private").write_text(str(tmp_path))
    signer = project.bin / "sign_executable"
    signer.write_text('#!/bin/sh\ncat "$(cat "$2")/${1##*/}.sig"\n')
    signer.chmod(0o755)
    install(project, bundle)
    assert len(versions(project)) == 1


def test_a_missing_or_damaged_bundle_is_refused(project, mariadb, bundle, tmp_path):
    assert "`make app` builds one" in refused(project, mariadb, tmp_path / "nothing")
    (bundle / read_bundle(bundle).runtime).write_bytes(b"run")
    assert "has changed since it was built" in refused(project, mariadb, bundle)
    manifest = bundle / "bundle.json"
    manifest.write_text(manifest.read_text().replace('"arithmetic": ', '"arithmetic": 9'))
    assert "another release's" in refused(project, mariadb, bundle)
    manifest.write_text("{}")
    assert "bundle.json is damaged" in refused(project, mariadb, bundle)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [("</boinc>", "", "not well-formed"), ("<db_name>", "<db_name>no_", "Unknown database")],
)
def test_a_damaged_config_is_refused(project, mariadb, bundle, old, new, cause):
    edit(project, old, new)
    message = refused(project, mariadb, bundle)
    assert cause in message
    assert "p@ss" not in message


def test_a_folder_that_is_no_project_is_refused(tmp_path):
    assert "has no config.xml" in refusal("project", "install", tmp_path)


@pytest.mark.parametrize(
    ("file", "content"), [("bin/script_validator", b"\x7fELF of 1.4"), ("db_revision", b"27028\n")]
)
def test_a_server_before_1_6_is_refused(project, bundle, file, content):
    (project.root / file).write_bytes(content)
    assert "server 1.6 or later" in refusal("project", "install", project.root, "--app", bundle)
    assert not project.store_file.exists()
