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
)

host_app_version = Table(
    "host_app_version",
    metadata,
    Column("host_id", Integer, primary_key=True),
    Column("app_version_id", Integer, primary_key=True),
    Column("consecutive_valid", Integer),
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
    Column("target_nresults", Integer),
)

result = Table(
    "result",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("appid", Integer),
    Column("workunitid", Integer),
    Column("hostid", Integer),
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
