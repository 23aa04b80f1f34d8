"""The files of `exact export` for a federation."""

import csv
import io
from collections.abc import Callable
from statistics import fmean

from exact_boinc.studies.federation import records
from exact_boinc.studies.federation.federation import Federation
from exact_boinc.studies.study import StudyError
from exact_core.formats.spreadsheet import spreadsheet_text

PART = "silo"


def _rounds_csv(federation: Federation) -> bytes:
    """A row for each silo and round. Of the texts, only `problem` could begin a formula."""
    silos, text = federation.settings.silos, io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    columns = ["round", "silo", "rows", "restarts", "probe_loss", "left_out"]
    writer.writerow([*columns, *(f"share_{silo}" for silo in silos)])
    for closed in records.rounds(federation):
        for silo, part in closed.silos.items():
            loss, problem = part.curve and fmean(part.curve), spreadsheet_text(part.problem or "")
            shares = [part.shares.get(other, 0) for other in silos]
            writer.writerow([closed.number, silo, part.rows, part.restarts, loss, problem, *shares])
    return text.getvalue().encode()


def _whole(write: Callable[[Federation], bytes]) -> Callable[[Federation, int | None], bytes]:
    def export(federation: Federation, silo: int | None) -> bytes:
        if silo is not None:
            raise StudyError("this file is the whole federation's; leave out --silo")
        return write(federation)

    return export


FORMATS = {
    ".optimizer": records.optimizer_file,
    ".common": _whole(lambda federation: federation.file(federation.common)),
    ".csv": _whole(_rounds_csv),
}
