"""The opening records of every job, and of the checkpoints and results that answer one."""

from exact_core.formats.document import Reader, Writer

# The newest. Changing one bit of any result needs a new version, and the older ones stay.
ARITHMETIC_VERSION = 2


def begin_job(file_type: str, arithmetic: int) -> Writer:
    writer = Writer(file_type)
    writer.record("arithmetic", arithmetic)
    return writer


def read_arithmetic(reader: Reader) -> int:
    version: int = reader.value("arithmetic", int)
    if not 1 <= version <= ARITHMETIC_VERSION:
        raise reader.error(f"the job needs arithmetic version {version}; upgrade exact-boinc")
    return version


def begin_answer(file_type: str, job_digest: str) -> Writer:
    writer = Writer(file_type)
    writer.record("job", job_digest)
    return writer


def open_answer(content: bytes, file_type: str, job_digest: str) -> Reader:
    reader = Reader(content, file_type)
    if reader.value("job", str) != job_digest:
        raise reader.error(f"the {file_type} belongs to another job")
    return reader
