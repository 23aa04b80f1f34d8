"""Finding the studies that cannot advance, and why."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial

from daemons.boinc.accounts import owner_of
from daemons.boinc.files import data_file_name, has_job
from daemons.boinc.project import Project
from daemons.boinc.queue import ASSIMILATED, NOTHING_SENT, OPEN, AppQueue, named
from daemons.boinc.suite import APP_OF_KIND
from daemons.dispatcher import workunits_of
from daemons.install.findings import Finding
from exact_boinc.store.database import Store
from exact_boinc.studies import dispatches, lifecycle
from exact_boinc.studies.lifecycle import AnyStudy
from exact_boinc.studies.search import records
from exact_boinc.studies.search.search import Search
from exact_boinc.studies.volunteers import FEDERATION_DAEMONS, SEARCH_DAEMONS, silent_daemons
from exact_core.data.notes import counted

_LONG_WAIT_SECONDS = 6 * 3600
_FAILURES_IN_A_ROW = 5


def stalls(project: Project, store: Store) -> Iterator[Finding]:
    for kind, app in APP_OF_KIND.items():
        with closing(AppQueue(project, app.name)) as queue:
            for study in lifecycle.KINDS[kind].study_type.find(store, engine="boinc", active=True):
                if study.progress().state != "running":
                    continue
                own = _of_search(study, queue) if isinstance(study, Search) else _of_silos(study)
                for problem, fix, blocks in (*_of_any(study, queue), *own):
                    yield Finding(f"the {study} {problem}", fix, blocks)


def _of_any(study: AnyStudy, queue: AppQueue) -> Iterator[Finding]:
    store, its_own = study.store, workunits_of(study)
    needed = SEARCH_DAEMONS if isinstance(study, Search) else FEDERATION_DAEMONS
    for daemon in store.read(partial(silent_daemons, wanted=needed)):
        fix = "run bin/start; if the daemon runs, read its log"
        yield Finding(f"waits for the {daemon}, which has given no sign of life lately", fix)

    # The store is read on both sides of BOINC, so that a result that has just come is no alarm.
    sent = [it for it in store.read(partial(dispatches.unsettled, study=study)) if it.boinc_id]
    alive = queue.ids(its_own, ~ASSIMILATED)
    awaited = set(lifecycle.in_flight(study))
    if gone := [it for it in sent if it.name not in alive and it.number in awaited]:
        yield Finding(
            f"awaits {counted(len(gone), 'job')} that BOINC is done with or has lost, "
            "as after a restore from a backup",
            "run bin/start, and the daemons replace those jobs",
        )
    project, open_names = queue.project, queue.ids(its_own, OPEN)
    has_data = all(project.download_path(data_file_name(it)).exists() for it in study.data_files())
    lacking = [name for name in open_names if not (has_data and has_job(project, name))]
    if lacking and queue.ids(named(*lacking), OPEN):
        yield Finding(
            f"has {counted(len(lacking), 'open workunit')} whose files are missing from download/",
            "run bin/start, and the daemons write those files again",
        )
    if queue.ids(its_own, OPEN, NOTHING_SENT, queue.too_large()):
        yield Finding(
            "has tasks that need more memory or disk space than any host has",
            "attach a larger host, or have it submitted again with less data or a smaller network",
        )
    elif queue.oldest_age(its_own, OPEN, NOTHING_SENT) > _LONG_WAIT_SECONDS:
        fix = "see that hosts ask for this app's work, and read the scheduler's log"
        yield Finding("has a task that no host has taken for six hours", fix, False)


def _of_search(search: Search, queue: AppQueue) -> Iterator[Finding]:
    owner = owner_of(queue, search)
    if search.owner and not (owner and owner.gets_hosts_for(search.kind)):
        yield Finding(
            f"gets no jobs: its owner, account {search.owner}, has no quota or no right to it",
            "grant that on the web site's page manage_project.php, or cancel the search",
        )
    if search.store.read(partial(dispatches.unconfirmed, study=search)) and not queue.ids(
        workunits_of(search), OPEN
    ):
        fix = "if that lasts, read the work generator's log for a fault of create_work"
        yield Finding("has jobs that have not become workunits", fix, False)
    ended = [genome for genome in records.genomes(search) if genome.finished_at]
    latest = sorted(ended, key=lambda genome: genome.finished_at or 0)[-_FAILURES_IN_A_ROW:]
    if len(latest) == _FAILURES_IN_A_ROW and all(it.state != "trained" for it in latest):
        cause = latest[-1].reason
        fix = "read its tasks' error output on the web site"
        yield Finding(f"has lost its last {len(latest)} genomes; the last one: {cause}", fix, False)


def _of_silos(federation: AnyStudy) -> Iterator[Finding]:
    for silo in lifecycle.status(federation)["silos"]:
        if silo["state"] == "not enrolled":
            fix = "its owner must run exact federate enrol"
            yield Finding(f"waits for a host for silo {silo['number']}", fix, False)
        elif silo["problem"]:
            fix = "see 'When a private silo does not answer' in the manual"
            yield Finding(f"has trouble with silo {silo['number']}: {silo['problem']}", fix, False)
