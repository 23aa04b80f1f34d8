"""A site's own silo file, for a workunit that comes without data.

The client sends stderr to the server, so every refusal here is a fixed sentence: none quotes a
file's content or its path.
"""

from pathlib import Path

from boinc_app.failures import TaskError
from exact_core.errors import DataError, FormatError
from exact_core.exit_status import ExitStatus
from exact_core.federated.round_files import read_round_job
from exact_core.federated.silo_file import Agreement, check_agreement, read_silo


def read_private_silo(job: bytes, files: list[Path]) -> bytes:
    """The first file that agrees with the job, as a host may serve several federations."""
    agreement = read_round_job(job).agreement
    status, reasons = ExitStatus.NO_PRIVATE_FILE, []
    for number, file in enumerate(files, 1):
        try:
            return _read_agreed(agreement, file)
        except TaskError as refusal:
            status = max(status, refusal.status)
            reasons.append(f"private file {number}: {refusal}")
    unnamed = "this workunit is a private silo's, but app_config.xml gives no --private-data"
    raise TaskError(status, "\n".join(reasons) or unnamed)


def _read_agreed(agreement: Agreement, file: Path) -> bytes:
    try:
        content = file.read_bytes()
        silo = read_silo(content)
        check_agreement(agreement, silo)
    except OSError as error:
        reason = f"the BOINC client's user cannot read it: {error.strerror}"
        raise TaskError(ExitStatus.NO_PRIVATE_FILE, reason) from None
    except FormatError:
        raise TaskError(ExitStatus.NOT_A_SILO_FILE, "it is not a whole silo file") from None
    except DataError as mismatch:  # This names the part that differs, and nothing in it.
        raise TaskError(ExitStatus.NOT_AS_AGREED, str(mismatch)) from None
    if not silo.rows:
        raise TaskError(
            ExitStatus.NOT_A_SILO_FILE, "it is the common file, without the site's rows"
        )
    return content
