"""The frozen app on an OpenCL device that the client names."""

import os

import pytest

from exact_core.exit_status import ExitStatus
from exact_core.jobs import run_job
from tests.support.boinc_client import is_idle

pytestmark = pytest.mark.slow

# PoCL runs the system's linker.
ENVIRONMENT = {"PATH": os.defpath}


def name_gpu(slot, maker, index):
    told = slot.folder / "init_data.xml"
    named = f"<gpu_type>{maker}</gpu_type>\n<gpu_opencl_dev_index>{index}</gpu_opencl_dev_index>\n"
    told.write_text(told.read_text().replace("</app_init_data>", f"{named}</app_init_data>"))


def test_a_gpu_task_pauses_and_quits_and_its_checkpoint_goes_on_on_the_cpu(
    make_slot, layer_task_of, device
):
    task = layer_task_of(3)
    name_gpu(slot := make_slot(*task), device.vendor, 0)
    slot.start(environment=ENVIRONMENT)
    slot.wait_until(slot.progress, "progress")
    slot.pause()
    slot.order("resume")
    slot.wait_until(lambda: not is_idle(slot.process), "the task to go on")
    slot.order("quit")
    assert slot.process.wait(30) == 0
    assert f"{device.name} passes the self-test" in slot.stderr
    assert "Now computing on the CPU" not in slot.stderr

    (told := slot.folder / "init_data.xml").write_text(
        told.read_text().replace("index>0<", "index>-1<")
    )
    assert slot.run() == 0
    assert "Resuming from checkpoint" in slot.stderr
    assert slot.result == run_job(*task)


@pytest.mark.parametrize(("maker", "index"), [("Nobody", 0), ("", 63)])
def test_a_gpu_that_is_not_there_has_its_own_exit_status(make_slot, layer_task_of, maker, index):
    name_gpu(slot := make_slot(*layer_task_of(0)), maker, index)
    assert slot.run(environment=ENVIRONMENT) == ExitStatus.UNUSABLE_GPU
    assert f"OpenCL has no device {index}" in slot.stderr
