"""The opening records of every job, and of the checkpoints and results that answer one."""

from exact_core.formats.document import Reader, Writer

# Changing one bit of any result needs a new version.
ARITHMETIC_VERSION = 1


def begin_job(kind: str) -> Writer:
    writer = Writer(kind)
    writer.record("arithmetic", ARITHMETIC_VERSION)
    return writer


def open_job(content: bytes, kind: str) -> Reader:
    reader = Reader(content, kind)
    if (version := reader.value("arithmetic", int)) != ARITHMETIC_VERSION:
        raise reader.error(f"the job needs arithmetic version {version}; upgrade exact-boinc")
    return reader


def begin_answer(kind: str, job_digest: str) -> Writer:
    writer = Writer(kind)
    writer.record("job", job_digest)
    return writer


def open_answer(content: bytes, kind: str, job_digest: str) -> Reader:
    reader = Reader(content, kind)
    if reader.value("job", str) != job_digest:
        raise reader.error(f"the {kind} belongs to another job")
    return reader
