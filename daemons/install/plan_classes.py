"""The plan classes that keep each bundle from the hosts that could not start it.

Each has variants, with which the client gives one task several CPUs, or a GPU.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from daemons.boinc.project import Project, ProjectError
from daemons.boinc.suite import (
    WRAPPED_CLASS_PREFIX,
    gpu_plan_classes,
    plan_class,
    threaded_plan_class,
)
from daemons.install.bundle import Bundle
from daemons.install.changes import Change
from daemons.install.xml_file import Element, XmlFile, text_of
from exact_core.limits import TASK_GPU_BYTES, USEFUL_THREADS

PLAN_CLASS_FILE = "plan_class_spec.xml"
_WINDOWS_10 = 10_00_0000_00
_GPU_TAGS = {
    "opencl": 1,
    "min_opencl_version": 102,
    "double_precision_fp": 1,
    "min_gpu_ram_mb": TASK_GPU_BYTES >> 20,
    "gpu_ram_used_mb": TASK_GPU_BYTES >> 20,
    # Small networks get nowhere near a GPU's peak, and a whole core feeds it.
    "gpu_peak_flops_scale": 0.1,
    "avg_ncpus": 1,
}


class Floor(NamedTuple):
    """The oldest system that a plan class admits, by its tags. 236 stands for glibc 2.36."""

    min_libc_version: int = 0
    min_os_version: int = 0

    def admits(self, os_version: str) -> bool:
        """Says whether a host that describes its system like this is new enough."""
        libc = re.search(r"\|libc (\d+)\.(\d+)", os_version)
        windows = re.search(r"\((\d\d)\.(\d\d)\.\d+\.\d+\)$", os_version)
        libc_version = 100 * int(libc[1]) + int(libc[2]) if libc else 0
        windows_version = 10**8 * int(windows[1]) + 10**6 * int(windows[2]) if windows else 0
        return libc_version >= self.min_libc_version and windows_version >= self.min_os_version


def floors(project: Project) -> dict[str, Floor]:
    def floor_of(entry: Element) -> Floor:
        values = (text_of(entry, tag) for tag in Floor._fields)
        return Floor(*(int(value) if value.isdecimal() else 0 for value in values))

    return {name: floor_of(entry) for name, entry in _classes(_open(project)).items()}


def has_threads(project: Project) -> bool:
    """Says whether a task may get several CPUs, as it does until the operator sets 1."""
    ours = plan_class(""), WRAPPED_CLASS_PREFIX
    classes = _classes(_open(project)).items()
    most = {text_of(entry, "max_threads") for name, entry in classes if name.startswith(ours)}
    return most - {""} != {"1"}


def plan_class_changes(
    project: Project, bundles: Sequence[Bundle], used_by_others: Collection[str]
) -> Iterator[Change]:
    file = _open(project)
    if used_by_others and not file.path.exists():
        raise ProjectError(
            f"the suite needs a {PLAN_CLASS_FILE}, but with that file the scheduler forgets its"
            f" built-in plan classes, and other apps use {', '.join(sorted(used_by_others))}."
            f" Define those in {file.path} first; BOINC's sched/{PLAN_CLASS_FILE}.sample shows how"
        )
    for bundle in bundles:
        _define(file, bundle.plan_class, bundle)
        _define_threaded(file, threaded_plan_class(bundle.plan_class), bundle)
        for name, gpu_type in gpu_plan_classes(bundle.plan_class).items():
            _define_for_gpu(file, name, bundle, gpu_type)
    return file.changes()


def _define(file: XmlFile, name: str, bundle: Bundle) -> Element:
    entry = _classes(file).get(name)
    if entry is None:
        entry = file.append(file.root, "plan_class")
        file.set(entry, "name", name)

    if bundle.glibc:
        major, minor = bundle.glibc
        tag, floor, system = "min_libc_version", 100 * major + minor, f"glibc {major}.{minor}"
    else:
        tag, floor, system = "min_os_version", _WINDOWS_10, "Windows 10"
    if text_of(entry, tag) != str(floor):
        file.set(entry, tag, str(floor))
        file.note(f"give the plan class {name} to hosts with {system} up")
    for feature in bundle.cpu_features:
        if feature not in [(element.text or "").strip() for element in entry.iter("cpu_feature")]:
            file.append(entry, "cpu_feature").text = feature
            file.note(f"keep the plan class {name} from CPUs without {feature}")
    return entry


def _define_threaded(file: XmlFile, name: str, bundle: Bundle) -> None:
    """Defines a bundle's multi-threaded plan class.

    An operator's own number of threads stands. The app reads its share from the client.
    """
    entry = _define(file, name, bundle)
    if not text_of(entry, "max_threads"):
        file.set(entry, "min_ncpus", "2")
        file.set(entry, "max_threads", str(USEFUL_THREADS))
        file.note(
            f"give tasks of the plan class {name} up to {USEFUL_THREADS} CPUs;"
            " set its <max_threads> to 1 if your searches are of single maps"
        )


def _define_for_gpu(file: XmlFile, name: str, bundle: Bundle, gpu_type: str) -> None:
    """An operator's own values stand."""
    entry = _define(file, name, bundle)
    tags = {"gpu_type": gpu_type, **_GPU_TAGS}
    if lacking := [tag for tag in tags if not text_of(entry, tag)]:
        for tag in lacking:
            file.set(entry, tag, str(tags[tag]))
        file.note(f"give tasks of the plan class {name} a GPU with double precision")


def _open(project: Project) -> XmlFile:
    return XmlFile(project.root / PLAN_CLASS_FILE, "plan_classes")


def _classes(file: XmlFile) -> dict[str, Element]:
    return {text_of(entry, "name"): entry for entry in file.root.iter("plan_class")}
