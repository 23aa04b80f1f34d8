"""A federation's turns as workunits, and its files in the project's folder."""

import re
from collections.abc import Collection
from functools import partial

from daemons.boinc import files
from daemons.boinc.agreed_files import agreed_file, read_agreed, stage_agreed
from daemons.boinc.create_work import Order, create_work
from daemons.boinc.project import Project, ProjectError
from daemons.boinc.queue import AppQueue, Condition, named, named_like
from daemons.boinc.resources import resources_for
from daemons.boinc.suite import PRIVATE_ROUND_TEMPLATE
from daemons.boinc.tables import Outcome
from daemons.boinc.workunits import Workunit
from daemons.master.federation.federation import Federation
from daemons.master.federation.rounds import job_of
from daemons.master.federation.silos import Silo, list_silos
from daemons.master.federation.turns import Turn
from exact_core.federated.cost import SiloSize
from exact_core.federated.round import ROUND
from exact_core.federated.round_files import read_round_job
from exact_core.federated.silo_file import read_silo

# BOINC sends no task that it expects to be late, and replaces one that is.
_SHORTEST_TASK_SECONDS = 600
# The lines of the app's stderr that say why it failed.
_REFUSAL = re.compile(r"^(?:Error: |(?=private file |\w{1,40}Error\b))(.{1,300})", re.MULTILINE)


def workunits_of(federation: Federation) -> Condition:
    return named_like(_prefix(federation))


def stage_common(project: Project, federation: Federation) -> None:
    stage_agreed(project, federation.agreement.tag, partial(federation.file, federation.common))


def create_workunit(queue: AppQueue, federation: Federation, turn: Turn, silo: Silo) -> str:
    """Its name. Needs `stage_common` first."""
    project, job = queue.project, job_of(federation, turn)
    name = files.new_workunit_name(f"f{federation.id}", f"r{turn.round}", f"s{turn.silo}")
    schema = read_silo(read_agreed(project, federation.agreement.tag)).schema
    data = []
    if silo.data:
        data.append(files.stage_data(project, silo.data, partial(federation.file, silo.data)))
    # Half the round leaves time to replace a volunteer who vanishes. A site has no replacement.
    seconds = federation.policy.deadline_seconds / (1 if silo.private else 2)
    order = Order(
        name=name,
        inputs=(name, *data),
        resources=resources_for(ROUND.cost(read_round_job(job), SiloSize(silo.data_bytes, schema))),
        host=silo.host,
        deadline=max(round(seconds), _SHORTEST_TASK_SECONDS),
        template=PRIVATE_ROUND_TEMPLATE if silo.private else None,
    )
    files.stage(project, name, job)
    try:
        create_work(project, queue.app_name, [order])
    finally:
        if not (exists := queue.ids(named(name))):
            files.unstage(project, name)
    if not exists:
        raise ProjectError("create_work made no workunit; run exact project check")
    return name


def failure_of(queue: AppQueue, workunit: Workunit) -> str:
    """Why a workunit has no result. For a private silo that is the fate of its one task."""
    if workunit.min_quorum > 1 or not workunit.tasks:
        return workunit.failure
    task = workunit.tasks[-1]
    host = f"host {task.hostid}"
    if task.state == "invalid":
        return f"the validator rejected the result of {host}"
    if task.outcome == Outcome.NO_REPLY:
        return f"{host} did not reply in time"
    refusals = "; ".join(_REFUSAL.findall(queue.stderr_of(task.id).decode(errors="replace")))
    cause = "".join(filter(str.isprintable, refusals))
    return f"{host} failed with status {task.exit_status}{cause and ': '}{cause}"


def unstage_federation(
    queue: AppQueue, federation: Federation, others: Collection[Federation]
) -> None:
    """Once its workunits are settled, removes its files, but for those that `others` share."""
    project = queue.project
    for workunit in queue.workunits(queue.ids(workunits_of(federation)).values()):
        workunit.remove_uploads(project)
    in_use = {silo.data for other in others for silo in list_silos(other)}
    for silo in list_silos(federation):
        if silo.data and silo.data not in in_use:
            files.unstage(project, files.data_file_name(silo.data))
    if federation.agreement not in [other.agreement for other in others]:
        agreed_file(project, federation.agreement.tag).unlink(missing_ok=True)
    # A crash can leave a job file that never became a workunit, and so is unknown to BOINC.
    downloads = project.root / project.setting("download_dir")
    for stray in list(downloads.rglob(f"*{_prefix(federation)}*")):
        stray.unlink(missing_ok=True)


def _prefix(federation: Federation) -> str:
    return files.workunit_prefix(f"f{federation.id}")
