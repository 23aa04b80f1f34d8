"""The few calls of OpenCL 1.2 that the kernels need.

PyOpenCL would bring NumPy into the volunteers' app, which has none.
"""

from __future__ import annotations

import ctypes
import sys
import weakref
from array import array
from collections.abc import Iterator
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p, sizeof
from functools import cache, cached_property
from typing import Any, TypeAlias

from exact_core.errors import DeviceError

_LIBRARIES = {"win32": "OpenCL.dll", "darwin": "/System/Library/Frameworks/OpenCL.framework/OpenCL"}
_MOST_HANDLES, _MOST_TEXT = 64, 1 << 20
# The kernels count in 32 bits, and a launch is rounded up to whole work-groups.
_LARGEST_BUFFER = (1 << 31) - (1 << 16)

# From CL/cl.h.
_ALL_TYPES, _GPU, _READ_WRITE, _DENORMALS, _CORRECTLY_ROUNDED = 0xFFFFFFFF, 4, 1, 1, 128
_TYPE, _LARGEST_GROUP, _SINGLES, _MEMORY, _DOUBLES = 0x1000, 0x1004, 0x101B, 0x101F, 0x1032
_NAME, _VENDOR, _SHARES_MEMORY, _BUILD_LOG = 0x102B, 0x102C, 0x1035, 0x1183
_OUT_OF_MEMORY = -4, -5, -6

Content: TypeAlias = "bytes | bytearray | array[Any]"


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(_LIBRARIES.get(sys.platform, "libOpenCL.so.1"))


def _check(name: str, status: int) -> None:
    if status:
        cause = "is short of memory" if status in _OUT_OF_MEMORY else "has failed"
        raise DeviceError(f"its driver {cause} ({name} gave {status})")


def _call(name: str, *arguments: object) -> None:
    _check(name, getattr(_library(), name)(*arguments))


def _create(name: str, *arguments: object) -> c_void_p:
    function, status = getattr(_library(), name), c_int()
    function.restype = c_void_p
    handle = c_void_p(function(*arguments, byref(status)))
    _check(name, status.value)
    return handle


def _listed(name: str, *arguments: object) -> list[c_void_p]:
    """A call that finds nothing fails, and leaves the count at zero."""
    handles, count = (c_void_p * _MOST_HANDLES)(), c_uint()
    getattr(_library(), name)(*arguments, _MOST_HANDLES, handles, byref(count))
    return [c_void_p(handle) for handle in handles[: count.value]]


def _release_with(owner: object, name: str, handle: c_void_p) -> None:
    # At exit the driver may be gone before its objects.
    weakref.finalize(owner, getattr(_library(), name), handle).atexit = False


def is_installed() -> bool:
    """Loads only the library that finds the drivers, and none of those."""
    try:
        return bool(_library())
    except OSError:
        return False


@cache
def platforms() -> tuple[tuple[Device, ...], ...]:
    """Returns each platform's devices, or nothing on a machine without OpenCL."""
    found = _listed("clGetPlatformIDs") if is_installed() else []
    return tuple(
        tuple(map(Device, _listed("clGetDeviceIDs", platform, c_uint64(_ALL_TYPES))))
        for platform in found
    )


class Device:
    """A device with one queue, which does all in order. Lower `memory` to use fewer bytes."""

    def __init__(self, handle: c_void_p) -> None:
        self._handle = handle
        self.name, self.vendor = self._text(_NAME), self._text(_VENDOR)
        self.is_gpu = bool(self._number(_TYPE) & _GPU)
        self.is_integrated = bool(self._number(_SHARES_MEMORY))
        self.largest_group = self._number(_LARGEST_GROUP)
        self.memory = self._number(_MEMORY)
        self._buffers: weakref.WeakSet[Buffer] = weakref.WeakSet()

    def lacks(self) -> Iterator[str]:
        """Yields what the arithmetic needs, and OpenCL leaves optional."""
        if not self._number(_SINGLES) & _DENORMALS:
            yield "subnormal numbers"
        if not self._number(_DOUBLES):
            yield "double precision"

    @cached_property
    def context(self) -> c_void_p:
        return _create("clCreateContext", None, 1, byref(self._handle), None, None)

    @cached_property
    def queue(self) -> c_void_p:
        return _create("clCreateCommandQueue", self.context, self._handle, c_uint64(0))

    def build(self, source: str) -> c_void_p:
        text = c_char_p(source.encode())
        program = _create("clCreateProgramWithSource", self.context, 1, byref(text), None)
        options = b"-w"
        if self._number(_SINGLES) & _CORRECTLY_ROUNDED:
            options += b" -cl-fp32-correctly-rounded-divide-sqrt"
        if _library().clBuildProgram(program, 1, byref(self._handle), options, None, None):
            log = ctypes.create_string_buffer(_MOST_TEXT)
            asked = program, self._handle, _BUILD_LOG, c_size_t(_MOST_TEXT), log, None
            _call("clGetProgramBuildInfo", *asked)
            reason = log.value.decode(errors="replace").strip()
            raise DeviceError(f"its driver cannot compile the kernels: {reason[:2000]}")
        return program

    @property
    def bytes_in_use(self) -> int:
        return sum(buffer.size for buffer in self._buffers)

    def zeros(self, count: int, size: int = 4) -> Buffer:
        """Allocates so many things of `size` bytes."""
        needed = max(count, 1) * size
        if needed > _LARGEST_BUFFER or needed + self.bytes_in_use > self.memory:
            raise DeviceError(f"the job needs more than the {self.memory >> 20:,} MiB it may use")
        buffer = Buffer(self, needed)
        self._buffers.add(buffer)
        return buffer

    def holding(self, content: array[Any]) -> Buffer:
        buffer = self.zeros(len(content), content.itemsize)
        buffer.write(content)
        return buffer

    def finish(self) -> None:
        _call("clFinish", self.queue)

    def _number(self, name: int) -> int:
        number = c_uint64()
        _library().clGetDeviceInfo(self._handle, name, c_size_t(8), byref(number), None)
        return number.value

    def _text(self, name: int) -> str:
        text = ctypes.create_string_buffer(1024)
        _library().clGetDeviceInfo(self._handle, name, c_size_t(len(text)), text, None)
        return text.value.decode(errors="replace").strip()


class Buffer:
    """Reading and writing wait for all that was launched before, and report its errors."""

    def __init__(self, device: Device, size: int) -> None:
        self._queue, self.size = device.queue, size
        flags = c_uint64(_READ_WRITE)
        self.handle = _create("clCreateBuffer", device.context, flags, c_size_t(size), None)
        _release_with(self, "clReleaseMemObject", self.handle)
        whole = b"\0", c_size_t(1), c_size_t(0), c_size_t(size)
        _call("clEnqueueFillBuffer", self._queue, self.handle, *whole, 0, None, None)

    def write(self, content: Content) -> None:
        self._copy("clEnqueueWriteBuffer", content)

    def read_into(self, content: array[Any]) -> None:
        self._copy("clEnqueueReadBuffer", content)

    def _copy(self, name: str, content: Content) -> None:
        if size := memoryview(content).nbytes:
            at = content if isinstance(content, bytes) else _in_place(content)
            _call(name, self._queue, self.handle, 1, c_size_t(0), c_size_t(size), at, 0, None, None)


# A tuple is a structure of integers.
Argument = int | tuple[int, ...] | Buffer


class Launch:
    """A kernel with all its arguments, so that to queue it takes one call."""

    def __init__(
        self, device: Device, program: c_void_p, name: str, shape: tuple[int, int], *given: Argument
    ) -> None:
        """`shape` is the number of work-groups, and the work-items in each."""
        kernel = _create("clCreateKernel", program, name.encode())
        _release_with(self, "clReleaseKernel", kernel)
        self._given = given  # A kernel does not keep its buffers alive.
        for place, argument in enumerate(given):
            if isinstance(argument, Buffer):
                value: c_void_p | ctypes.Array[c_int] = argument.handle
            else:
                numbers = argument if isinstance(argument, tuple) else (argument,)
                value = (c_int * len(numbers))(*numbers)
            _call("clSetKernelArg", kernel, place, c_size_t(sizeof(value)), byref(value))
        groups, items = shape
        sizes = byref(c_size_t(groups * items)), byref(c_size_t(items))
        self._arguments = device.queue, kernel, 1, None, *sizes, 0, None, None

    def __call__(self) -> None:
        _call("clEnqueueNDRangeKernel", *self._arguments)


def _in_place(content: bytearray | array[Any]) -> object:
    return byref(ctypes.c_char.from_buffer(content))
