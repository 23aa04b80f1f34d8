"""A site's own silo file, for a workunit that comes without data.

The client sends stderr to the server, so every refusal here is a fixed sentence: none quotes a
file's content or its path.
"""

from pathlib import Path

from boinc_app.failures import TaskError
from exact_core.errors import DataError, FormatError
from exact_core.exit_status import ExitStatus
from exact_core.federated.privacy.ledger import LimitError
from exact_core.federated.serving import serve

_REFUSALS = {DataError: ExitStatus.NOT_AS_AGREED, FormatError: ExitStatus.NOT_A_SILO_FILE}


def read_private_silo(job: bytes, files: list[Path]) -> bytes:
    """Reads the file that has joined the job's federation, as a host may serve several."""
    status, reasons = ExitStatus.NO_PRIVATE_FILE, []
    for number, file in enumerate(files, 1):
        try:
            return serve(job, file)
        except LimitError as refusal:
            raise TaskError(ExitStatus.PAST_PRIVACY_LIMIT, str(refusal)) from None
        except OSError as error:
            reason = f"the BOINC client's user cannot read it: {error.strerror}"
        except (DataError, FormatError) as refusal:
            status, reason = max(status, _REFUSALS[type(refusal)]), str(refusal)
        reasons.append(f"private file {number}: {reason}")
    unnamed = "this workunit is a private silo's, but app_config.xml gives no --private-data"
    raise TaskError(status, "\n".join(reasons) or unnamed)
