"""The GPU that the client has set aside for a task, if any."""

import sys
from functools import cache, partial
from pathlib import Path

from boinc_app.failures import TaskError
from boinc_app.init_data import value_in
from exact_core.errors import DeviceError
from exact_core.exit_status import UNUSABLE_GPU_WORDS, ExitStatus
from exact_core.kernel.opencl import driver
from exact_core.limits import TASK_GPU_BYTES
from exact_core.training.accelerator import Accelerator

# BOINC's own names for the makers, by a word in the driver's (api/boinc_opencl.cpp).
_MAKERS = {"amd": "ATI", "advanced micro": "ATI", "nvidia": "NVIDIA", "intel": "intel_gpu"}
_DRIVER_BYTES = 256 << 20


@cache
def granted_gpu(slot: Path) -> Accelerator | None:
    """Returns None for a CPU task. A GPU that is of no use ends the task with its own status."""
    told = slot / "init_data.xml"
    index = int(value_in(told, "gpu_opencl_dev_index") or -1)
    if index < 0:
        return None
    try:
        device = _named(value_in(told, "gpu_type"), index)
        device.memory = min(device.memory, TASK_GPU_BYTES) - _DRIVER_BYTES
        return Accelerator(device, partial(print, "Now", file=sys.stderr))
    except DeviceError as error:
        raise TaskError(ExitStatus.UNUSABLE_GPU, f"{UNUSABLE_GPU_WORDS}: {error}") from None


def _named(maker: str | None, index: int) -> driver.Device:
    """The client counts a platform's GPUs. One that its owner has declared may be any device."""
    platforms = driver.platforms()
    for devices in *([it for it in each if it.is_gpu] for each in platforms), *platforms:
        if index < len(devices) and (not maker or maker in _names_of(devices[index].vendor)):
            return devices[index]
    raise DeviceError(f"OpenCL has no device {index} of {maker or 'any maker'}")


def _names_of(vendor: str) -> set[str]:
    return {vendor, *(name for word, name in _MAKERS.items() if word in vendor.lower())}
