"""The account that the web server, and so the scheduler and the upload handler, runs as."""

import contextlib
import os
import pwd
import stat
from pathlib import Path

from daemons.boinc.project import Project

BOINC_DEFAULT = "apache"
_USUAL_NAMES = ("www-data", "apache", "wwwrun", "http", "nginx")


def find_web_user(project: Project) -> pwd.struct_passwd | None:
    """The one that config.xml names or, if there is no such user, this system's usual one."""
    for name in project.setting("httpd_user", BOINC_DEFAULT), *_USUAL_NAMES:
        with contextlib.suppress(KeyError):
            return pwd.getpwnam(name)
    return None


def may_write(user: pwd.struct_passwd, folder: Path) -> bool:
    status = folder.stat()
    if status.st_uid == user.pw_uid:
        return bool(status.st_mode & stat.S_IWUSR)
    in_group = status.st_gid in os.getgrouplist(user.pw_name, user.pw_gid)
    return bool(status.st_mode & (stat.S_IWGRP if in_group else stat.S_IWOTH))
