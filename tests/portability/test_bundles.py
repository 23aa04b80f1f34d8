"""The bundles for the wrapper, started as the wrapper starts them."""

import subprocess
import zipfile
from functools import cache

import pytest

from bundling.commands import ROOT, require
from bundling.conda import create_environment
from bundling.targets import TARGETS
from daemons.install.bundle import AppFile, read_bundle
from daemons.install.executables import platform_of
from exact_core.exit_status import ExitStatus
from tests.portability.bundles import wrapped_bundle
from tests.portability.cases import assert_same_bytes, cases
from tests.support.licences import assert_licensed
from tests.support.slot import SlotFiles

pytestmark = [pytest.mark.portability, pytest.mark.timeout(1800)]


def unpacked_slot(root, target, job, data):
    """The slot, and the launcher's path from there."""
    folder = wrapped_bundle(target)
    bundle = read_bundle(folder)
    launcher = AppFile(bundle.launcher, folder / bundle.launcher, "launcher", executable=True)
    slot = SlotFiles(root, [launcher], job, data)
    with zipfile.ZipFile(folder / bundle.runtime) as runtime:
        runtime.extractall(slot.folder)  # Without permissions, as some wrappers do.
    return slot, f"../../projects/project/{bundle.launcher}"


def launch(slot, *command):
    return subprocess.run(command, cwd=slot.folder, input="", capture_output=True, text=True)


@pytest.mark.parametrize("target", TARGETS)
def test_the_frozen_app_gives_the_golden_bytes(target, tmp_path):
    for number, (name, case) in enumerate(cases().items()):
        slot, launcher = unpacked_slot(tmp_path / f"hôte {name}", target, case.job, case.data)
        if is_resumed := number % 2:
            (slot.folder / "checkpoint").write_bytes(case.checkpoint)
        finished = launch(slot, *TARGETS[target].emulator(), launcher)
        assert finished.returncode == 0, finished.stderr
        assert "Passing over" not in finished.stderr
        assert ("Resuming" in finished.stderr) == is_resumed
        assert slot.result == case.result, name


@pytest.mark.parametrize("target", TARGETS)
def test_the_launcher_passes_a_failure_on(target, tmp_path):
    slot, launcher = unpacked_slot(tmp_path, target, cases()["round"].job, None)
    finished = launch(slot, *TARGETS[target].emulator(), launcher)
    assert finished.returncode == ExitStatus.NO_PRIVATE_FILE
    assert "gives no --private-data" in finished.stderr
    assert platform_of((slot.folder / launcher).read_bytes()) == TARGETS[target].boinc_platform


@pytest.mark.parametrize("target", TARGETS)
def test_it_carries_the_licence_of_every_library(target):
    assert_licensed(wrapped_bundle(target), TARGETS[target].c_library)


@cache
def system_with_glibc(machine, version):
    prefix = ROOT / "build" / "systems" / f"{machine}-{version}"
    create_environment(prefix, "linux-64", f"sysroot_{TARGETS[machine].conda_platform}={version}")
    return next(prefix.glob("*/sysroot"))


@pytest.mark.parametrize("target", ["linux-x86_64", "linux-aarch64"])
def test_it_runs_on_a_system_with_nothing_but_an_old_c_library(target, tmp_path):
    floor = read_bundle(wrapped_bundle(target)).glibc
    assert floor <= (2, 28)
    system = system_with_glibc(target, "2.17" if floor <= (2, 17) else "2.28")
    case = cases()["pooled"]
    slot, launcher = unpacked_slot(tmp_path, target, case.job, case.data)
    subprocess.run(["cp", "-rL", system / "lib64", tmp_path], check=True)
    (tmp_path / "lib").symlink_to("lib64")
    jail = "unshare", "--user", "--map-root-user", f"--root={tmp_path}", "--wd=/slots/0"
    finished = launch(slot, *TARGETS[target].emulator(), *jail, launcher)
    assert finished.returncode == 0, finished.stderr
    assert slot.result == case.result


def test_the_x86_runtime_needs_no_more_than_its_plan_class_asks(tmp_path):
    """qemu's own model has SSE3 and nothing later."""
    assert read_bundle(wrapped_bundle("linux-x86_64")).cpu_features == ("pni",)
    *settings, python = TARGETS["linux-x86_64"].python()
    qemu = require("qemu-x86_64", "qemu-user"), "-cpu", "qemu64,-cx16,-lahf-lm"
    assert assert_same_bytes([*settings, *qemu, python], tmp_path)["paths"] == ["scalar"]
