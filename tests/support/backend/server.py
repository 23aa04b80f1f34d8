"""A project folder on a test's MariaDB, with BOINC's back-end daemons as methods."""

import os
import shlex
import shutil
import subprocess
import sys
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from sqlalchemy import make_url

from daemons import validator
from daemons.boinc import tables
from daemons.boinc.project import Project
from daemons.boinc.suite import ANSWERS, APPS, COMPARE_HOOK, QUESTIONS, REJECTED, hook_scripts
from daemons.boinc.uploads import read_compressed
from exact_core.jobs import run_job
from tests.support.backend import create_work
from tests.support.backend.schema import TABLES
from tests.support.backend.tables import Tables
from tests.support.system import ROOT

NEVER = create_work.NEVER
CONFIG = """<boinc><config>
    <db_host>localhost</db_host><db_name>{database}</db_name><db_user>root</db_user>
    <download_dir>{root}/download</download_dir><upload_dir>{root}/upload</upload_dir>
    <uldl_dir_fanout>16</uldl_dir_fanout>
</config></boinc>"""

_run_job = lru_cache(maxsize=4)(run_job)


class StandIn(Tables):
    """`environment` lets other processes find the database's socket."""

    def __init__(self, root, mariadb):
        boinc_url = mariadb.new_database()
        for folder in "bin", "download", "upload", "tmp":
            (root / folder).mkdir(parents=True)
        shutil.copytree(ROOT / "templates", root / "templates")
        database = make_url(boinc_url).database
        (root / "config.xml").write_text(CONFIG.format(database=database, root=root))
        project = Project(root)
        project.database_url = boinc_url
        project.store_file.write_text(mariadb.new_database())
        super().__init__(project)

        self.environment = {**os.environ, "MYSQL_UNIX_PORT": str(mariadb.socket)}
        command = ["env", f"MYSQL_UNIX_PORT={mariadb.socket}", sys.executable, "-I"]
        scripts = hook_scripts(sys.executable) | {
            "create_work": f'#!/bin/sh\nexec {shlex.join([*command, create_work.__file__])} "$@"\n'
        }
        for name, text in scripts.items():
            (project.bin / name).write_text(text)
            (project.bin / name).chmod(0o755)
        for name, columns in TABLES.items():
            self.sql(f"create table {name} ({columns})")
        tables.metadata.create_all(self.engine)
        for name in "another_app", *(app.name for app in APPS):
            self.sql("insert into app set name = :name", name=name)
        self.sql("insert into host (id, userid) select seq, seq from seq_1_to_20")
        self.sql(
            "insert into user (id, name, authenticator)"
            " select seq, concat('user ', seq), concat('key', seq) from seq_1_to_20"
        )
        self.answers = {}
        self.database_folder = Path(mariadb.folder, "data", make_url(project.store_url).database)
        self.pipes = {}

    def staged(self):
        """The names of all files in the download and upload folders."""
        return sorted(path.name for path in self.project.root.glob("*load/*/*"))

    def answer(self, workunit, private_data=None):
        """What an honest volunteer would upload."""
        job, *data = map(read_compressed, self.inputs(workunit))
        self.answers[workunit.name] = _run_job(job, private_data or data[0])
        return self.answers[workunit.name]

    def unsent(self, workunit=None):
        of_it = f"workunitid = {workunit.id}" if workunit else "true"
        return self.tasks(f"server_state = 2 and {of_it}")

    def fetch_targeted(self, host):
        """A host asks for work, and gets a task of each open workunit that is aimed at it."""
        aimed = self.workunits(
            f"id in (select workunitid from assignment where target_id = {host})"
            " and id not in (select workunitid from result) and not error_mask"
        )
        for workunit in aimed:
            self.add_task(workunit, f"{workunit.name}_123_456_0")
            self.send(self.tasks_of(workunit)[0], host)
        return [self.tasks_of(workunit)[0] for workunit in aimed]

    def compute(self, workunit, *uploads):
        """Hosts 1, 2, ... upload these, by default two honest answers; the back end follows."""
        for upload in uploads or [self.answer(workunit)] * 2:
            self.transition()
            used = sum(task.hostid != 0 for task in self.tasks_of(workunit))
            self.report(self.unsent(workunit)[0], used + 1, upload)
        self.run()

    def compute_all(self):
        self.transition()
        for workunit in self.workunits(
            "id in (select workunitid from result where server_state=2)"
        ):
            if (unsent := len(self.unsent(workunit))) > 0:
                self.compute(workunit, *[self.answer(workunit)] * unsent)

    def run(self):
        self.transition()
        for workunit in self.workunits("need_validate"):
            self._validate(workunit)
        self.transition()
        self.delete_files()

    def transition(self):
        for workunit in self.workunits("transition_time <= unix_timestamp()"):
            # First, so that a daemon that asks for a transition meanwhile gets another.
            self.update("workunit", workunit.id, transition_time=NEVER)
            self._transition(self.workunit(workunit.id))

    def delete_files(self):
        for workunit in self.workunits("file_delete_state = 1"):
            job = self.inputs(workunit)[0]
            for path in job, job.with_name(f"{job.name}.gz"):
                path.unlink(missing_ok=True)
            for task in self.tasks_of(workunit):
                if task.outcome in (1, 3):
                    self.output(task).unlink(missing_ok=True)
            self.update("workunit", workunit.id, file_delete_state=2)

    def hook(self, name, *paths):
        """The exit status of a hook, run as script_validator runs it."""
        command = " ".join([f"../bin/{name}", *map(str, paths)])
        folder, environment = self.project.root / "tmp", os.environ | self.pipes
        return subprocess.run(command, shell=True, cwd=folder, env=environment).returncode

    @contextmanager
    def warm_validator(self):
        """Runs exact_validator around a script_validator that only lends its pipes to `hook`."""
        stock = self.project.bin / "script_validator"
        stock.write_text(f"#!/bin/sh\necho ${QUESTIONS} ${ANSWERS}\nread -r _\n")
        stock.chmod(0o755)
        command = [sys.executable, "-m", "daemons.warm_validator", "--project", self.project.root]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:
            ends = process.stdout.readline().replace("/dev/", f"/proc/{process.pid}/").split()
            self.pipes = dict(zip((QUESTIONS, ANSWERS), ends, strict=True))
            try:
                yield process
            finally:
                self.pipes = {}

    def _transition(self, workunit):
        tasks = self.tasks_of(workunit)
        successes = [task for task in tasks if task.outcome == 1 and task.validate_state != 2]
        outstanding = sum(task.server_state < 5 for task in tasks)
        unseen = any(task.validate_state == 0 for task in successes)
        needed = workunit.target_nresults - len(successes) - outstanding
        room = workunit.max_total_results - len(tasks)
        mask = 2 * (sum(task.outcome in (3, 6) for task in tasks) > workunit.max_error_results)
        mask |= workunit.error_mask | 8 * (needed > 0 and room <= 0)
        if unseen and len(successes) >= workunit.min_quorum:
            self.update("workunit", workunit.id, need_validate=1)
        if mask:
            self._withdraw_unsent(workunit)
            for task in successes:
                if task.validate_state in (0, 4):
                    self.update("result", task.id, validate_state=3)
            state = max(workunit.assimilate_state, 1)
            self.update("workunit", workunit.id, error_mask=mask, assimilate_state=state)
        elif not workunit.canonical_resultid and not workunit.transitioner_flags:
            for number in range(len(tasks), len(tasks) + min(needed, room)):
                self.add_task(workunit, f"{workunit.name}_{number}")
        if workunit.assimilate_state == 2 and not (outstanding or unseen):
            self.update("workunit", workunit.id, file_delete_state=workunit.file_delete_state or 1)

    def add_task(self, workunit, name):
        self.sql(
            "insert into result (appid, workunitid, name, xml_doc_in) values (:a, :w, :name, :xml)",
            a=workunit.appid,
            w=workunit.id,
            name=name,
            xml=f"<result><file_ref><file_name>{name}_r1234_0</file_name></file_ref></result>",
        )

    def _withdraw_unsent(self, workunit):
        which = f"workunitid = {workunit.id} and server_state <= 2"
        self.sql(f"update result set server_state = 5, outcome = 5 where {which}")

    def _validate(self, workunit):
        tasks = self.tasks_of(workunit)
        viable = [task for task in tasks if task.outcome == 1 and task.validate_state != 2]
        changes = {}
        if workunit.canonical_resultid:
            canonical = next(task for task in tasks if task.id == workunit.canonical_resultid)
            latecomers = [task for task in viable if task.validate_state in (0, 4)]
            self._judge(workunit, [task for task in latecomers if self._init(task) == 0], canonical)
            changes = {"transition_time": 0}
        elif len(viable) >= workunit.min_quorum:
            changes = self._find_canonical(workunit, viable)
        self.update("workunit", workunit.id, need_validate=0, **changes)

    def _find_canonical(self, workunit, viable):
        statuses = {task: self._init(task) for task in viable}
        viable = [task for task in viable if statuses[task] != 1]
        for task in viable:
            if task.validate_state == 0:
                self.update("result", task.id, validate_state=4)
        good = [task for task in viable if statuses[task] == 0]
        for candidate in good:
            if sum(self._agree(candidate, task) for task in good) >= workunit.min_quorum:
                self._judge(workunit, good, candidate)
                self._withdraw_unsent(workunit)
                return {"canonical_resultid": candidate.id, "assimilate_state": 1}
        return {
            "error_mask": workunit.error_mask | 4 * (len(viable) > workunit.max_success_results),
            "target_nresults": max(workunit.target_nresults, len(viable) + 1),
            "transition_time": 0,
        }

    def _judge(self, workunit, tasks, canonical):
        for task in tasks:
            valid = self._agree(task, canonical)
            credit = workunit.canonical_credit * valid
            self.update("result", task.id, validate_state=1 if valid else 2, granted_credit=credit)
            for table in "host", "user":
                more = f"total_credit = total_credit + {credit}"
                self.sql(f"update {table} set {more} where id = {task.hostid}")

    def _init(self, task):
        """The init hook, without the cost of a process for each call."""
        status = {0: 0, REJECTED: 1}.get(validator.main(self.project.root, self.output(task)), 3)
        if status == 1:
            self.update("result", task.id, outcome=6, validate_state=2)
        return status

    def _agree(self, task, other):
        return task == other or self.hook(COMPARE_HOOK, self.output(task), self.output(other)) == 0
