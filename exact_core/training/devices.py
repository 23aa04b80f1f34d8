"""Finding the device that `--device` asks for."""

import subprocess
import sys
from collections.abc import Callable
from functools import cache
from typing import Literal, get_args

from exact_core.errors import DeviceError, SettingsError
from exact_core.kernel.opencl import driver
from exact_core.training.accelerator import Accelerator

DeviceChoice = Literal["auto", "cpu", "opencl"]
DEVICE_CHOICES: tuple[DeviceChoice, ...] = get_args(DeviceChoice)

_PROBE_SECONDS = 120
_USABLE, _ABSENT, _UNUSABLE = 0, 10, 11  # The probe's exit statuses.


def find_accelerator(
    choice: DeviceChoice, note: Callable[[str], None] = lambda _: None, turn: int = 0
) -> Accelerator | None:
    """Returns a tested device, or None for the CPU. Equal devices are taken by `turn`."""
    if choice not in DEVICE_CHOICES:
        raise SettingsError(f"the device must be auto, cpu or opencl, not {choice!r}")
    if choice == "cpu" or (choice == "auto" and not driver.is_installed()):
        return None
    try:
        if choice == "auto":
            status, reason = _probed()
            if status == _ABSENT:
                return None
            if status != _USABLE:
                raise DeviceError(reason)
        return _first_usable(choice, note, turn)
    except DeviceError as error:
        if choice == "opencl":
            raise DeviceError(f"cannot compute on {error}") from None
        note(f"computing on the CPU, and not on {error}")
        return None


def _first_usable(choice: DeviceChoice, note: Callable[[str], None], turn: int) -> Accelerator:
    found = [device for platform in driver.platforms() for device in platform]
    if not found:
        raise DeviceError("OpenCL: there is no device, or its driver is not installed")
    if not (devices := [it for it in found if it.is_gpu or choice == "opencl"]):
        raise DeviceError("OpenCL: none of its devices is a GPU")
    devices.sort(key=lambda it: (not it.is_gpu, it.is_integrated))
    equals = [it for it in devices if it.name == devices[0].name]
    reasons = []
    for device in dict.fromkeys([equals[turn % len(equals)], *devices]):
        try:
            return Accelerator(device, note, must_be_faster=choice == "auto")
        except DeviceError as error:
            reasons.append(f"{device.name}: {error}")
    raise DeviceError("; ".join(reasons))


@cache
def _probed() -> tuple[int, str]:
    """Tries the drivers in another process, since a broken one may crash or hang."""
    command = sys.executable, "-P", "-m", __name__
    try:
        done = subprocess.run(command, input=b"", capture_output=True, timeout=_PROBE_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return _UNUSABLE, "OpenCL: a driver does not answer"
    if done.returncode in (_USABLE, _ABSENT, _UNUSABLE):
        return done.returncode, done.stdout.decode(errors="replace").strip()
    return _UNUSABLE, "OpenCL: a driver crashes"


def _probe() -> int:
    if not any(driver.platforms()):
        return _ABSENT
    try:
        _first_usable("auto", print, 0)
    except DeviceError as error:
        print(error)
        return _UNUSABLE
    return _USABLE


if __name__ == "__main__":
    sys.exit(_probe())
