"""One silo's round on a shared model, as a job."""

from exact_core.errors import DataError, FormatError
from exact_core.federated.cost import SiloSize
from exact_core.federated.models.design import NetworkDesign, PerceptronDesign
from exact_core.federated.models.files import (
    MODEL_JOB,
    ModelJob,
    largest_model_result_bytes,
    read_model_job,
    read_model_result,
    write_model_result,
)
from exact_core.federated.models.local import (
    NetworkSteps,
    NoisySteps,
    NoSteps,
    PerceptronSteps,
    network_job,
)
from exact_core.federated.privacy.noise import Queries
from exact_core.federated.rows import SiloData
from exact_core.federated.silo_file import check_agreement, read_silo
from exact_core.formats.document import digest_of
from exact_core.formats.pack import data_digest
from exact_core.job_kind import JobCost, JobKind
from exact_core.limits import MAX_PRIVATE_SILO_BYTES
from exact_core.training.cost import PackSize, training_cost

# A noisy step takes all rows, and the server does not know how many a site has.
_ROWS_ASSUMED = 10_000
# Python's share of a step, and of a number of noise, in operations.
_STEP_OPERATIONS, _NOISE_OPERATIONS = 100_000, 10_000


class ModelRun:
    def __init__(self, content: bytes, data: bytes, threads: int = 1) -> None:
        job, silo, digest = read_model_job(content), read_silo(data), data_digest(data)
        check_agreement(job.agreement, silo)
        if job.data_digest not in (None, digest):
            raise FormatError("the silo file is not the one that the job names")
        if silo.is_common:
            raise DataError("this silo is private: it needs the site's own silo file")
        self._content, name = content, data_digest(f"{digest_of(content)} {digest}".encode())
        self._steps: PerceptronSteps | NetworkSteps | NoSteps
        if job.noise:
            if not (silo.secret and isinstance(job.design, PerceptronDesign)):
                raise DataError("noise needs a perceptron, and a silo file with a secret")
            count = silo.count_of(digest)
            queries = Queries(job.noise, digest_of(content), digest, count.digest)
            self._steps = NoisySteps(job, silo, name, queries, count.patients)
        elif not silo.rows:
            self._steps = NoSteps(job, silo)
        elif isinstance(job.design, NetworkDesign):
            self._steps = NetworkSteps(job, silo, name, threads)
        else:
            self._steps = PerceptronSteps(job, silo, name)

    @property
    def done(self) -> bool:
        return self._steps.done

    @property
    def progress(self) -> float:
        return self._steps.progress

    def advance(self) -> None:
        self._steps.advance()

    def checkpoint(self) -> bytes:
        return self._steps.checkpoint()

    def restore(self, checkpoint: bytes) -> None:
        self._steps.restore(checkpoint)

    def result(self) -> bytes:
        return write_model_result(self._steps.outcome(), self._content)


def privacy_costs(content: bytes, silo: SiloData, data: bytes) -> dict[str, float]:
    """Return the cost of each query of a job with noise. `data` is the silo's file."""
    job, digest = read_model_job(content), data_digest(data)
    assert job.noise
    queries = Queries(job.noise, digest_of(content), digest, silo.count_of(digest).digest)
    steps = job.noise.steps_cost(job.local.steps)
    return {queries.count: job.noise.count_cost, queries.steps: steps}


def _cost(job: ModelJob, silo: SiloSize) -> JobCost:
    local, data = job.local, 2 * (silo.file_bytes or MAX_PRIVATE_SILO_BYTES)
    if isinstance(job.design, NetworkDesign):
        images = local.steps * local.batch_size
        cost = training_cost(network_job(job, job.design, images), PackSize(data, images, 1))
        return cost._replace(download=silo.file_bytes or 0)
    per_parameter = 6 * _ROWS_ASSUMED + _NOISE_OPERATIONS if job.noise else 6 * local.batch_size
    checkpoint = largest_model_result_bytes(job)
    return JobCost(
        operations=float(local.steps * (_STEP_OPERATIONS + job.design.count * per_parameter)),
        memory=data + 8 * checkpoint + 8 * local.batch_size * sum(job.design.widths),
        download=silo.file_bytes or 0,
        checkpoint=checkpoint,
    )


MODEL_ROUND = JobKind(
    file_type=MODEL_JOB,
    read=read_model_job,
    start=ModelRun,
    cost=_cost,
    largest_result=largest_model_result_bytes,
    check=lambda result, _job, content, _agreed: read_model_result(result, content),
)
