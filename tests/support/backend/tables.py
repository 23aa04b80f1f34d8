"""Plain access to a BOINC project's tables and files, real or not."""

import re
import time

import sqlalchemy as sa

from daemons.boinc.uploads import read_compressed


class Tables:
    """Codes are written as BOINC's numbers here, so that they check the daemons' names for them."""

    def __init__(self, project):
        self.project = project
        self.engine = sa.create_engine(
            project.database_url, isolation_level="AUTOCOMMIT", pool_pre_ping=True
        )

    def sql(self, statement, **parameters):
        with self.engine.connect() as connection:
            outcome = connection.execute(sa.text(statement), parameters)
            return outcome.all() if outcome.returns_rows else outcome.rowcount

    def update(self, table, row_id, **values):
        columns = ", ".join(f"{name} = :{name}" for name in values)
        self.sql(f"update {table} set {columns} where id = :id", id=row_id, **values)

    def workunits(self, where="true"):
        return self.sql(f"select * from workunit where {where} order by id")

    def workunit(self, workunit_id):
        return self.workunits(f"id = {workunit_id}")[0]

    def tasks(self, where="true"):
        return self.sql(f"select * from result where {where} order by id")

    def tasks_of(self, workunit):
        return self.tasks(f"workunitid = {workunit.id}")

    def inputs(self, workunit):
        return [self.project.download_path(name) for name in _file_names(workunit.xml_doc)]

    def job_of(self, workunit):
        return read_compressed(self.inputs(workunit)[0])

    def output(self, task):
        return self.project.upload_path(_file_names(task.xml_doc_in)[0])

    def send(self, task, host, seconds_ago=0):
        sent = int(time.time()) - seconds_ago
        self.update("result", task.id, server_state=4, hostid=host, sent_time=sent)

    def report(self, task, host, content):
        """What the upload handler and the scheduler do for a finished task."""
        output = self.output(task)
        output.parent.mkdir(exist_ok=True)
        output.write_bytes(content)
        self._end(task, host, outcome=1)

    def report_error(self, task, host, exit_status=1, stderr=b""):
        self.update("result", task.id, exit_status=exit_status, stderr_out=stderr)
        self._end(task, host, outcome=3)

    def _end(self, task, host, outcome):
        now = self.sql("select unix_timestamp()")[0][0]
        self.update(
            "result", task.id, server_state=5, outcome=outcome, hostid=host, received_time=now
        )
        self.update("workunit", task.workunitid, transition_time=now - 1)


def _file_names(xml):
    return re.findall("<file_name>(.*?)</file_name>", xml.decode())
