"""Keeping tasks from GPUs that cannot do them."""

import time

import sqlalchemy as sa

from daemons.boinc.database import Database
from daemons.boinc.suite import CNN_APP
from daemons.boinc.tables import ServerState, app, host_app_version, result
from exact_core.exit_status import UNUSABLE_GPU_WORDS

_RECENT_SECONDS = 3600


def ration_unusable_gpus(database: Database) -> None:
    """Leaves such a GPU one task a day, which is BOINC's least, and finds a mended driver.

    By itself the scheduler would lower a quota of hundreds by one for each failure.
    """
    quota = host_app_version.c
    failed = sa.select(result.c.hostid, result.c.app_version_id).where(
        result.c.appid == sa.select(app.c.id).filter_by(name=CNN_APP.name).scalar_subquery(),
        result.c.server_state == ServerState.OVER,
        result.c.exit_status != 0,
        result.c.stderr_out.contains(UNUSABLE_GPU_WORDS.encode()),
        result.c.received_time > time.time() - _RECENT_SECONDS,
    )
    for task in database.rows(failed.distinct()):
        its_own = quota.host_id == task.hostid, quota.app_version_id == task.app_version_id
        database.execute(host_app_version.update().where(*its_own).values(max_jobs_per_day=1))
