"""The files of `exact export` for a federation."""

import csv
import io
from collections.abc import Callable
from dataclasses import replace
from statistics import fmean

from exact_boinc.studies.federation import records, sites
from exact_boinc.studies.federation.federation import Federation
from exact_boinc.studies.federation.rounds import terms_of
from exact_boinc.studies.study import StudyError
from exact_core.federated.silo_file import read_silo, write_silo
from exact_core.federated.sites.model import write_site_model
from exact_core.federated.sites.outcome import write_outcome
from exact_core.federated.tables.schema_file import schema_text
from exact_core.formats.spreadsheet import spreadsheet_text

PART = "silo"


def _rounds_csv(federation: Federation) -> bytes:
    """Returns a CSV file with a row for each silo and round."""
    silos, text = federation.settings.silos, io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    columns = ["round", "silo", "rows", "restarts", "probe_loss", "left_out"]
    writer.writerow([*columns, *(f"share_{silo}" for silo in silos), "name", "loss"])
    for closed in records.rounds(federation):
        for silo, part in closed.silos.items():
            loss, problem = part.curve and fmean(part.curve), spreadsheet_text(part.problem or "")
            shares = [part.shares.get(other, 0) for other in silos]
            cells = [closed.number, silo, part.rows, part.restarts, loss, problem, *shares]
            writer.writerow(
                [*cells, spreadsheet_text(federation.settings.name_of(silo)), part.loss]
            )
    return text.getvalue().encode()


def _whole(write: Callable[[Federation], bytes]) -> Callable[[Federation, int | None], bytes]:
    def export(federation: Federation, silo: int | None) -> bytes:
        if silo is not None:
            raise StudyError("this file is the whole federation's; leave out --silo")
        return write(federation)

    return export


def _onnx(federation: Federation, silo: int | None) -> bytes:
    from exact_core.federated.sites.onnx import site_onnx  # ONNX is slow to load.

    return site_onnx(sites.model_of(federation, silo))


def _outcome(federation: Federation, silo: int | None) -> bytes:
    if silo is None:
        raise StudyError("an outcome is one site's; choose with --silo")
    return write_outcome(sites.outcome_for(federation, silo))


def _agreed(federation: Federation) -> bytes:
    common = read_silo(federation.file(federation.common))
    return write_silo(replace(common, terms=terms_of(federation)))


def _schema(federation: Federation) -> bytes:
    if not federation.schema.table:
        raise StudyError(f"{federation} has no schema of a table")
    return schema_text(federation.schema.table)


FORMATS = {
    ".model": lambda federation, silo: write_site_model(sites.model_of(federation, silo)),
    ".onnx": _onnx,
    ".outcome": _outcome,
    ".toml": _whole(_schema),
    ".optimizer": records.optimizer_file,
    ".common": _whole(_agreed),
    ".csv": _whole(_rounds_csv),
}
