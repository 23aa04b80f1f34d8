"""The columns of BOINC's tables that the daemons use, and what their codes mean."""

from enum import IntEnum, IntFlag

from sqlalchemy import Column, Double, Integer, LargeBinary, MetaData, String, Table

metadata = MetaData()

app = Table(
    "app",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("create_time", Integer),
    Column("name", String(191)),
    Column("user_friendly_name", String(254)),
    Column("deprecated", Integer, server_default="0"),
    Column("weight", Double, server_default="1"),
    Column("beta", Integer, server_default="0"),
    Column("fraction_done_exact", Integer, server_default="0"),
    Column("target_nresults", Integer, server_default="0"),
)

platform = Table(
    "platform",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("create_time", Integer),
    Column("name", String(191)),
    Column("user_friendly_name", String(254)),
    Column("deprecated", Integer, server_default="0"),
)

app_version = Table(
    "app_version",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("create_time", Integer),
    Column("appid", Integer),
    Column("version_num", Integer),
    Column("platformid", Integer),
    Column("xml_doc", LargeBinary),
    Column("deprecated", Integer, server_default="0"),
    Column("plan_class", String(128)),
)

host = Table(
    "host",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("userid", Integer),
    Column("rpc_time", Integer),
    Column("os_version", String(254)),
    Column("create_time", Integer, server_default="0"),
    Column("m_nbytes", Double, server_default="0"),
    Column("d_free", Double, server_default="0"),
    Column("total_credit", Double, server_default="0"),
)

user = Table(
    "user",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", String(191)),
    Column("authenticator", String(191)),
    Column("create_time", Integer, server_default="0"),
    Column("teamid", Integer, server_default="0"),
    Column("show_hosts", Integer, server_default="1"),
    Column("total_credit", Double, server_default="0"),
)

team = Table(
    "team",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("total_credit", Double, server_default="0"),
)

user_submit = Table(
    "user_submit",
    metadata,
    Column("user_id", Integer, primary_key=True),
    Column("quota", Double, server_default="1"),
    Column("submit_all", Integer, server_default="0"),
    Column("manage_all", Integer, server_default="0"),
    Column("max_jobs_in_progress", Integer, server_default="0"),
)

user_submit_app = Table(
    "user_submit_app",
    metadata,
    Column("user_id", Integer, primary_key=True),
    Column("app_id", Integer, primary_key=True),
    Column("manage", Integer, server_default="0"),
)

consent_type = Table(
    "consent_type",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("shortname", String(191)),
    Column("enabled", Integer),
)

consent = Table(
    "consent",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("userid", Integer),
    Column("consent_type_id", Integer),
    Column("consent_time", Integer),
    Column("consent_flag", Integer),
)

badge = Table(
    "badge",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("create_time", Double),
    Column("type", Integer),
    *(Column(name, String(255)) for name in ("name", "title", "description", "image_url")),
    *(Column(name, String(255)) for name in ("level", "tags", "sql_rule")),
)

badge_user = Table(
    "badge_user",
    metadata,
    Column("badge_id", Integer, primary_key=True),
    Column("user_id", Integer, primary_key=True),
    Column("create_time", Double),
    Column("reassign_time", Double),
)

assignment = Table(
    "assignment", metadata, Column("id", Integer, primary_key=True), Column("workunitid", Integer)
)

host_app_version = Table(
    "host_app_version",
    metadata,
    Column("host_id", Integer, primary_key=True),
    Column("app_version_id", Integer, primary_key=True),
    Column("consecutive_valid", Integer),
    Column("max_jobs_per_day", Integer),
)

workunit = Table(
    "workunit",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("appid", Integer),
    Column("name", String(191)),
    Column("need_validate", Integer),
    Column("canonical_resultid", Integer),
    Column("transition_time", Integer),
    Column("transitioner_flags", Integer),
    Column("error_mask", Integer),
    Column("assimilate_state", Integer),
    Column("file_delete_state", Integer),
    Column("min_quorum", Integer),
    Column("create_time", Integer),
    Column("rsc_memory_bound", Double),
    Column("rsc_disk_bound", Double),
    Column("xml_doc", LargeBinary),
    Column("target_nresults", Integer),
)

result = Table(
    "result",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("appid", Integer),
    Column("workunitid", Integer),
    Column("hostid", Integer),
    Column("app_version_id", Integer),
    Column("server_state", Integer),
    Column("outcome", Integer),
    Column("exit_status", Integer),
    Column("validate_state", Integer),
    Column("sent_time", Integer),
    Column("received_time", Integer),
    Column("elapsed_time", Double),
    Column("granted_credit", Double),
    Column("xml_doc_in", LargeBinary),
    Column("stderr_out", LargeBinary),
)


class AssimilateState(IntEnum):
    NEW = 0
    READY = 1
    DONE = 2


class FileDeleteState(IntEnum):
    NEW = 0
    READY = 1
    DONE = 2


class ErrorMask(IntFlag):
    COULD_NOT_BE_SENT = 1
    TOO_MANY_ERRORS = 2
    TOO_MANY_DISAGREEING_RESULTS = 4
    TOO_MANY_RESULTS = 8
    CANCELLED = 16
    NO_CANONICAL_RESULT = 32

    def __str__(self) -> str:
        return ", ".join(str(bit.name).lower().replace("_", " ") for bit in self)


class ServerState(IntEnum):
    INACTIVE = 1
    UNSENT = 2
    IN_PROGRESS = 4
    OVER = 5


class Outcome(IntEnum):
    NONE = 0
    SUCCESS = 1
    CLIENT_ERROR = 3
    NO_REPLY = 4
    NOT_NEEDED = 5
    VALIDATE_ERROR = 6


class ValidateState(IntEnum):
    NEW = 0
    VALID = 1
    INVALID = 2
    UNCHECKED = 3
    INCONCLUSIVE = 4
    TOO_LATE = 5
