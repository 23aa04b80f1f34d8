"""Installing bundles for further platforms, with the operator's copies of BOINC's wrapper."""

import re
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest
from lxml import etree

from daemons.boinc.project import read_xml
from daemons.install.executables import glibc_floor, platform_of
from daemons.install.plan_classes import Floor
from tests.support.boinc_project import (
    KEY,
    PLAN_CLASS_VARIANTS,
    WINDOWS_HEADER,
    WRAPPERS_WORDS,
    dummy_bundle,
    dummy_wrapped_bundle,
    sql,
)
from tests.support.cli import exact, refusal
from tests.support.system import require_program


def signed(path, content):
    path.write_bytes(content)
    path.with_name(f"{path.name}.sig").write_text(KEY.sign(content))
    return path


@pytest.fixture
def linux_wrapper(tmp_path):
    program = Path(shutil.which("true")).read_bytes()
    if platform_of(program) != "x86_64-pc-linux-gnu":
        pytest.skip("needs x86-64 Linux")
    return signed(tmp_path / "wrapper 26019", program + WRAPPERS_WORDS)


@pytest.fixture
def windows_wrapper(tmp_path):
    return signed(tmp_path / "wrapper.exe", WINDOWS_HEADER + WRAPPERS_WORDS)


@pytest.fixture
def everything(tmp_path, bundle, linux_wrapper, windows_wrapper):
    return [
        *("--app", bundle, "--app", dummy_wrapped_bundle(tmp_path / "old")),
        *("--app", dummy_wrapped_bundle(tmp_path / "windows", "windows-x86_64", b"windows")),
        *("--wrapper", windows_wrapper, "--wrapper", linux_wrapper),
    ]


def live(project):
    rows = sql(
        project,
        "SELECT plan_class, xml_doc FROM app_version JOIN app ON app.id = appid"
        " WHERE name = 'exact_cnn' AND NOT app_version.deprecated",
    )
    assert len(dict(rows)) == len(rows)
    return {name: etree.fromstring(b"<all>%s</all>" % xml) for name, xml in rows}


def plan_classes(project):
    classes = read_xml(project.root / "plan_class_spec.xml").iter("plan_class")
    return {entry[0].text: {part.tag: part.text for part in entry[1:]} for entry in classes}


def test_each_bundle_gets_its_class_and_its_platforms_wrapper(project, everything, linux_wrapper):
    exact("project", "install", project.root, *everything)

    major, minor = glibc_floor(linux_wrapper.read_bytes())
    assert (major, minor) > (2, 17)
    plain = {
        "exact_linux_x86_64": {"min_libc_version": "236"},
        "exact_wrapped_linux_x86_64": {"min_libc_version": f"{major}{minor}", "cpu_feature": "pni"},
        "exact_wrapped_windows_x86_64": {"min_os_version": "1000000000", "cpu_feature": "pni"},
    }
    threads = {"min_ncpus": "2", "max_threads": "8"}
    threaded = {f"{name}_mt": tags | threads for name, tags in plain.items()}
    on_cpus = {name: tags for name, tags in plan_classes(project).items() if "gpu_type" not in tags}
    assert on_cpus == plain | threaded
    for_amd = plan_classes(project)["exact_wrapped_windows_x86_64_opencl_ati"]
    assert for_amd.items() > plain["exact_wrapped_windows_x86_64"].items()
    assert for_amd.items() > {"gpu_type": "amd", "opencl": "1", "double_precision_fp": "1"}.items()
    assert live(project).keys() == plan_classes(project).keys()
    main, *others = live(project)["exact_wrapped_windows_x86_64"].iter("file_ref")
    assert main.find("main_program") is not None
    assert re.fullmatch(r"exact_wrapper_\w{16}\.exe", name := main.findtext("file_name"))
    assert (project.root / "download" / name).read_bytes().startswith(WINDOWS_HEADER)
    assert [file.findtext("open_name") for file in others] == ["launcher", "runtime.zip", "job.xml"]
    assert exact("project", "install", project.root, *everything) == ""


def test_an_upgrade_replaces_only_its_own_kind(project, everything, tmp_path):
    exact("project", "install", project.root, *everything)
    before = {name: etree.tostring(xml) for name, xml in live(project).items()}
    exact("project", "install", project.root, "--app", dummy_bundle(tmp_path / "new", b"new"))
    after = {name: etree.tostring(xml) for name, xml in live(project).items()}
    changed = {name for name in before if before[name] != after[name]}
    assert changed == {f"exact_linux_x86_64{it}" for it in ("", *PLAN_CLASS_VARIANTS)}


def test_wrong_wrappers_are_refused_with_the_cause(
    project, tmp_path, linux_wrapper, windows_wrapper
):
    wrapped = dummy_wrapped_bundle(tmp_path / "old")
    with zipfile.ZipFile(tmp_path / "wrapper.zip", "w") as archive:
        archive.write(linux_wrapper)
    whole = linux_wrapper.read_bytes()
    for cause, options in [
        ("with --wrapper", []),
        ("no --app needs a wrapper there", ["--wrapper", windows_wrapper]),
        ("unpack it", ["--wrapper", tmp_path / "wrapper.zip"]),
        ("is not BOINC's wrapper", ["--wrapper", shutil.which("true")]),
        ("is not BOINC's wrapper", ["--wrapper", signed(tmp_path / "empty", b"")]),
        ("is damaged", ["--wrapper", signed(tmp_path / "cut", whole[:999] + WRAPPERS_WORDS)]),
        ("is not signed", ["--wrapper", shutil.copy(linux_wrapper, tmp_path / "unsigned")]),
        ("both for", ["--wrapper", linux_wrapper, "--wrapper", tmp_path / "unsigned"]),
        ("the same hosts", ["--app", dummy_wrapped_bundle(tmp_path / "other")]),
    ]:
        assert cause in refusal("project", "install", project.root, "--app", wrapped, *options)
    assert not live(project)


def test_the_glibc_floor_is_what_readelf_finds():
    program = shutil.which("ls")
    command = [require_program("readelf", "binutils"), "--version-info", "--wide", program]
    needs = re.findall(r"Name: GLIBC_(\d+)\.(\d+)", subprocess.check_output(command, text=True))
    assert glibc_floor(Path(program).read_bytes()) == max((int(a), int(b)) for a, b in needs)


@pytest.mark.parametrize(
    ("system", "on_linux", "on_windows"),
    [
        ("Rocky Linux 8 [4.18.0|libc 2.28 (GNU libc)]", True, False),
        ("CentOS Linux 7 (Core) [3.10.0|libc 2.17 (GNU libc)]", False, False),
        ("Professional x64 Edition, (10.00.19045.00)", False, True),
        ("Ultimate x64 Edition, Service Pack 1, (06.01.7601.00)", False, False),
    ],
)
def test_hosts_are_read_as_the_scheduler_reads_them(system, on_linux, on_windows):
    assert Floor(min_libc_version=228).admits(system) == on_linux
    assert Floor(min_os_version=1_000_000_000).admits(system) == on_windows
