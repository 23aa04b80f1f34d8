"""Whether a project's server is 1.6 or later. A project does not record its release."""

from daemons.boinc.project import Project, ProjectError

_LAST_OLD_SCHEMA = 27028
# What each program holds from 1.6 on, and what it does without that.
_MARKS = {
    "bin/script_validator": (
        b"transient error",
        "rejects honest results when the server is at fault",
    ),
    "cgi-bin/cgi": (b"min_libc_version", "sends the app to hosts that cannot start it"),
}


def check_server(project: Project) -> None:
    def refusal(cause: str) -> ProjectError:
        return ProjectError(f"the suite needs BOINC's server 1.6 or later, but {cause}")

    for name, (mark, fault) in _MARKS.items():
        content = path.read_bytes() if (path := project.root / name).is_file() else b""
        if content.startswith(b"\x7fELF") and mark not in content:
            raise refusal(f"{name} is older, and {fault}")
    revision = path.read_text().strip() if (path := project.root / "db_revision").is_file() else ""
    if revision.isdecimal() and int(revision) <= _LAST_OLD_SCHEMA:
        raise refusal(f"db_revision is {revision}, which is older")
