"""Making workunits with the project's own `bin/create_work`."""

import subprocess
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from daemons.boinc.project import Project, ProjectError
from exact_boinc.studies.study import QUORUM
from exact_core.job_kind import JobCost

# BOINC's unit: a day at 10^9 operations a second earns 200.
_CREDIT_PER_OPERATION = 200 / 86_400e9
_LEAST_CREDIT = 0.01
_SHORTEST_DEADLINE = 2 * 86_400
# What a slow host that computes part of the time gets through in a second.
_SLOW_HOST_OPERATIONS = 5e8
_LONGEST_DEADLINE = 60 * 86_400
_TIMEOUT_SECONDS = 300

# BOINC's defaults are all 1, which allows no retry.
_RETRIES = {"max_error_results": 4, "max_success_results": 6, "max_total_results": 12}
# A host never gets the same workunit twice, so only a new workunit can be its second try.
_NO_RETRIES = dict.fromkeys(_RETRIES, 1)


_MB = 1_000_000
# BOINC turns the bound into a time limit by the speed it has seen on all hosts, and a CPU without
# fused multiply-add is tens of times slower than most. The app notices a real stall by itself.
_OPERATIONS_MARGIN = 1000
_LEAST_OPERATIONS_BOUND = 1e14
_RUNTIME_MEMORY = 40 * _MB
_RUNTIME_DISK = 30 * _MB
_MARGIN = 1.5


class Resources(NamedTuple):
    """create_work's `--rsc_...` values: floating-point operations, and bytes.

    A task that passes a bound is aborted, without credit. benchmarks/volunteer_app.py compares
    these figures with measured runs.
    """

    fpops_est: float
    fpops_bound: float
    memory_bound: float
    disk_bound: float


def resources_for(cost: JobCost) -> Resources:
    # Two checkpoints, then the job and the result, which are no larger. Data may not compress.
    disk = cost.download + 4 * cost.checkpoint
    return Resources(
        fpops_est=cost.operations,
        fpops_bound=max(_OPERATIONS_MARGIN * cost.operations, _LEAST_OPERATIONS_BOUND),
        memory_bound=_MARGIN * (_RUNTIME_MEMORY + cost.memory),
        disk_bound=_MARGIN * (_RUNTIME_DISK + disk),
    )


@dataclass(frozen=True, kw_only=True)
class Order:
    """A workunit to make. `inputs` are staged files, in the order of the app's template.

    With a `host` it goes to that host alone. `deadline` is in seconds from when a task is sent,
    and by default suits the job's size. `template` replaces the app's own input template.
    """

    name: str
    inputs: tuple[str, ...]
    resources: Resources
    replicas: int = QUORUM
    host: int | None = None
    deadline: int | None = None
    template: str | None = None


def credit_for(operations: float) -> float:
    """Returns a job's credit, to two digits so that like jobs can share a call of create_work."""
    return float(f"{operations * _CREDIT_PER_OPERATION:.2g}")


def create_work(project: Project, app_name: str, orders: Iterable[Order]) -> None:
    """Makes the workunits, with one call of BOINC's create_work for each group of like orders.

    Ask `AppQueue.ids` afterwards: a failure may come half way, and some exit with status 0. One
    name that BOINC already has fails its whole call.
    """
    calls = defaultdict(list)
    for order in orders:
        credit = credit_for(order.resources.fpops_est)
        calls[credit, order.replicas, order.host, order.deadline, order.template].append(order)
    for alike in calls.values():
        options = {"appname": app_name, **_shared_options(alike)}
        arguments = [word for name, value in options.items() for word in (f"--{name}", str(value))]
        lines = "".join(f"--wu_name {order.name} {' '.join(order.inputs)}\n" for order in alike)
        _run(project, [*arguments, "--stdin"], lines)


def _shared_options(alike: list[Order]) -> dict[str, object]:
    """Returns one call's options, with the largest bounds, as those cannot be set line by line."""
    first = alike[0]
    largest = Resources(*map(max, zip(*(order.resources for order in alike), strict=True)))
    slow_seconds = round(largest.fpops_est / _SLOW_HOST_OPERATIONS)
    return {
        "credit": max(credit_for(first.resources.fpops_est), _LEAST_CREDIT),
        "delay_bound": first.deadline or min(_SHORTEST_DEADLINE + slow_seconds, _LONGEST_DEADLINE),
        **{f"rsc_{name}": value for name, value in largest._asdict().items()},
        # A lone result waits for `AppQueue.decide_checks`.
        "min_quorum": 1 if first.host else QUORUM,
        "target_nresults": 1 if first.host else first.replicas,
        **({**_NO_RETRIES, "target_host": first.host} if first.host else _RETRIES),
        **({"wu_template": f"templates/{first.template}"} if first.template else {}),
    }


def _run(project: Project, arguments: list[str], lines: str) -> None:
    finished = subprocess.run(
        [project.bin / "create_work", *arguments],
        cwd=project.root,
        input=lines,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=_TIMEOUT_SECONDS,
    )
    if finished.returncode:
        raise ProjectError(f"create_work failed: {finished.stderr.strip()[-1000:]}")
