"""Which jobs a site's silo file may answer. Every refusal is a fixed sentence, since it is sent."""

from pathlib import Path
from typing import Any

from exact_core.errors import DataError, FormatError
from exact_core.federated.models.files import ModelJob
from exact_core.federated.models.run import MODEL_ROUND, privacy_costs
from exact_core.federated.privacy.ledger import Ledger, LimitError
from exact_core.federated.privacy.terms import Limit
from exact_core.federated.round import ROUND
from exact_core.federated.round_files import RoundJob
from exact_core.federated.rows import SiloData
from exact_core.federated.silo_file import check_agreement, read_silo
from exact_core.formats.document import file_type_of
from exact_core.job_kind import JobKind

_KINDS: dict[str, JobKind[Any, Any]] = {it.file_type: it for it in (ROUND, MODEL_ROUND)}


def serve(content: bytes, file: Path) -> bytes:
    """Return the silo file for a job that the site has agreed to, once the ledger has its cost."""
    if not (kind := _KINDS.get(file_type_of(content))):
        raise DataError("this job is no federation's")
    job, data = kind.read(content), file.read_bytes()
    try:
        silo = read_silo(data)
    except FormatError:
        raise FormatError("it is not a whole silo file") from None
    _check_joined(job, silo)
    if limit := _limit_of(silo, ledger := Ledger(file)):
        if not job.noise:
            raise LimitError("this job adds no noise, and the site has a privacy limit")
        if job.answered and len(ledger.entries()) <= job.answered:
            raise LimitError("the site's ledger lacks answers that this silo has given elsewhere")
        ledger.charge(privacy_costs(content, silo, data), limit.budget)
    return data


def _check_joined(job: ModelJob | RoundJob, silo: SiloData) -> None:
    """Raise `DataError` unless the site has agreed to this job.

    A silo without terms is older than they are, and serves only federations that are as old.
    """
    check_agreement(job.agreement, silo)
    if silo.is_common:
        raise FormatError("it is the common file, without the site's rows")
    if job.token != (silo.terms.token if silo.terms else ""):
        raise DataError("the site has not joined this federation, but another")
    if silo.terms and not silo.terms.cover(job.work, job.noise):
        raise DataError("this job asks for more than the terms on which the site has joined")


def _limit_of(silo: SiloData, ledger: Ledger) -> Limit | None:
    if silo.limit:
        ledger.check_is_whole(has_limit_line=silo.terms is not None)
    return ledger.limit() or silo.limit
