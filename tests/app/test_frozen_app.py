"""The frozen app in a slot. Its response is measured in CPU time, which load does not stretch."""

import os
import re
import resource
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from daemons.install.bundle import read_bundle
from exact_core import jobs
from exact_core.exit_status import ExitStatus
from exact_core.genome.genes import Shape
from exact_core.genome.recipe import Plan
from tests.support.licences import assert_licensed
from tests.support.networks import genome_of, job_files, learnable_pack
from tests.support.system import ROOT

pytestmark = pytest.mark.boinc_client

GLIBC = "ld-linux*", "libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0"


@pytest.fixture(scope="module")
def one_long_batch():
    """A job whose first batch alone takes far longer than two seconds."""
    shape = Shape(1, 8, 8)
    genome = genome_of(shape, 2, [(200, 200), (100, 100), (190, 190)])
    return job_files(learnable_pack(shape, 2, training=256), genome, Plan(), batch_size=256)


def cpu_to_obey(slot, order):
    """The exit status, and the CPU seconds from the order to the exit."""
    before = slot.cpu_seconds()
    slot.order(order)
    _, status, usage = os.wait4(slot.process.pid, 0)
    return os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime - before


def start_computing(slot, *arguments):
    slot.start(*arguments)
    slot.wait_until(lambda: "Computing with" in slot.stderr, "the app to start")
    begun = slot.cpu_seconds()
    slot.wait_until(lambda: slot.cpu_seconds() > begun + 0.3, "the app to compute")


def test_the_bundle_is_small_and_free_of_numpy(app_bundle):
    bundle = read_bundle(app_bundle)
    assert sum((app_bundle / name).stat().st_size for name in bundle.files) < 30e6
    with zipfile.ZipFile(app_bundle / bundle.runtime) as runtime:
        assert not [name for name in runtime.namelist() if "numpy" in name or "blas" in name]
    host_glibc = tuple(map(int, os.confstr("CS_GNU_LIBC_VERSION").split()[1].split(".")))
    assert (2, 17) <= bundle.glibc <= host_glibc


def test_it_carries_the_licence_of_every_library(app_bundle):
    assert_licensed(app_bundle, "libboinc.a", "libboinc_zip.a", "libc.a", "libstdc++.a")


@pytest.mark.skipif(os.geteuid() != 0, reason="chroot needs root")
def test_it_needs_nothing_of_the_host_but_the_c_library(make_slot, task_of):
    task = task_of(0)
    slot = make_slot(*task)
    root = slot.folder.parents[1]
    libraries = Path(re.search(r"/\S+/libc\.so\.6", Path("/proc/self/maps").read_text())[0]).parent
    for folder in "lib", "lib64":
        (root / folder).mkdir()
        for pattern in GLIBC:
            shutil.copy(next(libraries.glob(pattern)), root / folder)

    def enter():
        os.chroot(root)
        os.chdir("/slots/0")

    before = set(root.rglob("*"))
    assert slot.run(preexec_fn=enter, environment={"EXACT_SIMD": "scalar"}) == 0
    assert slot.result == jobs.run_job(*task)
    outside = [path for path in set(root.rglob("*")) - before if slot.folder not in path.parents]
    assert outside == [slot.project / "result"]
    assert "account-key" not in slot.stderr


def test_quit_saves_even_when_suspended_and_the_restart_shows_that_progress(make_slot, task_of):
    task = task_of(600)
    slot = make_slot(*task)
    slot.start()
    assert slot.wait_until(slot.progress, "progress") < 0.1
    assert slot.process.num_threads() == 2  # BOINC's timer, and the one that computes.
    assert not slot.process.children()
    slot.pause()
    status, seconds = cpu_to_obey(slot, "quit")
    assert (status, slot.finished) == (0, False)
    assert seconds < 1

    saved = jobs.start(*task, (slot.folder / "checkpoint").read_bytes()).progress
    assert saved > 0
    slot.start()
    assert slot.wait_until(slot.progress, "progress") >= saved
    assert "Resuming from checkpoint at" in slot.stderr


def test_damaged_checkpoints_and_a_half_unpacked_runtime_give_the_right_bytes(make_slot, task_of):
    task = task_of(0)
    slot = make_slot(*task)
    run = jobs.start(*task)
    run.advance()
    (slot.folder / "checkpoint.previous").write_bytes(run.checkpoint())
    (slot.folder / "checkpoint").write_bytes(run.checkpoint()[:-9])
    (slot.folder / "unpacking").mkdir()
    (slot.folder / "unpacking" / "exact_app").write_bytes(b"half")
    assert (slot.run(), slot.finished) == (0, True)
    assert "Resuming from checkpoint.previous" in slot.stderr
    assert slot.result == jobs.run_job(*task)


def test_a_long_batch_delays_neither_suspend_nor_abort(make_slot, one_long_batch):
    slot = make_slot(*one_long_batch)
    start_computing(slot)
    before = slot.cpu_seconds()
    slot.pause()
    assert slot.cpu_seconds() < before + 0.8
    slot.order("resume")
    slot.wait_until(lambda: slot.cpu_seconds() > before + 1, "the app to go on")
    status, seconds = cpu_to_obey(slot, "abort")
    assert status == 194
    assert seconds < 1


def test_a_long_batch_does_not_delay_quit(make_slot, one_long_batch):
    slot = make_slot(*one_long_batch)
    start_computing(slot)
    status, seconds = cpu_to_obey(slot, "quit")
    assert (status, slot.finished) == (0, False)
    assert seconds < 2


def test_a_stalled_job_ends_with_the_reason(make_slot, one_long_batch):
    slot = make_slot(*one_long_batch)
    assert slot.run("--stall-seconds", 1) == ExitStatus.STALLED
    assert "has stalled" in slot.stderr


def test_it_saves_and_leaves_when_the_client_is_gone(make_slot, task_of):
    with subprocess.Popen(["true"]) as client:
        pass
    slot = make_slot(*task_of(600), client_pid=client.pid)
    start_computing(slot, "--stall-seconds", 1)
    slot.wait_until(lambda: slot.cpu_seconds() > 2, "a healthy job to outlast the stall limit")
    slot.order("suspend")  # BOINC takes ten seconds to notice; they need not cost CPU time.
    assert (slot.process.wait(120), slot.finished) == (0, False)
    assert (slot.folder / "checkpoint").exists()


def test_a_host_that_rounds_wrongly_stops_at_once(make_slot, task_of, tmp_path):
    source, library = tmp_path / "upward.c", tmp_path / "upward.so"
    source.write_text(
        "#include <fenv.h>\n__attribute__((constructor)) void f(void) { fesetround(FE_UPWARD); }"
    )
    subprocess.run(["gcc", "-shared", "-fPIC", source, "-lm", "-o", library], check=True)
    slot = make_slot(*task_of(600))
    assert slot.run(environment={"LD_PRELOAD": str(library)}) == ExitStatus.WRONG_ARITHMETIC
    assert "Passing over scalar" in slot.stderr
    assert "gets known sums wrong" in slot.stderr


def test_a_bad_input_fails_the_task_with_the_cause(make_slot, task_of):
    job, data = task_of(0)
    slot = make_slot(job, data + b"x")
    assert (slot.run(), slot.finished) == (1, True)
    assert "not the one that the job names" in slot.stderr
    assert "Traceback" not in slot.stderr


def test_a_disk_too_full_to_unpack_on_postpones_the_task(make_slot, task_of):
    slot = make_slot(*task_of(0))
    (archive,) = slot.project.glob("*.zip")
    os.truncate(archive, shutil.disk_usage(slot.folder).free)  # A hole, which takes no space.
    assert (slot.run(), slot.finished) == (0, False)
    assert "Waiting for free disk space" in (slot.folder / "boinc_temporary_exit").read_text()


def test_a_shortage_of_memory_postpones_the_task(make_slot):
    shape = Shape(1, 8, 8)
    genome = genome_of(shape, 2, [(400, 400)])
    slot = make_slot(*job_files(learnable_pack(shape, 2, training=1024), genome, batch_size=1024))
    limit = 500 << 20
    status = slot.run(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (limit, limit)))
    assert (status, slot.finished) == (0, False)
    assert "Waiting for free memory" in (slot.folder / "boinc_temporary_exit").read_text()


@pytest.mark.skipif(bool(os.environ.get("EXACT_TEST_APP")), reason="it may be another commit's")
def test_a_second_build_gives_the_same_files(app_bundle, tmp_path):
    subprocess.run([sys.executable, ROOT / "scripts" / "build_app.py", tmp_path], check=True)
    assert read_bundle(tmp_path) == read_bundle(app_bundle)
