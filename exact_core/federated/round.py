"""One silo's round as a job: meta-train on its rows, then run the frozen optimizer on the probe."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Sequence

from exact_core.errors import DataError, FormatError
from exact_core.federated.cost import round_cost
from exact_core.federated.learner import Learner, RoundPosition
from exact_core.federated.optimizee import Optimizee, TrainingProblem
from exact_core.federated.round_files import (
    ROUND_JOB,
    RoundJob,
    RoundResult,
    largest_round_result_bytes,
    read_round_job,
    read_round_result,
    write_round_result,
)
from exact_core.federated.rows import SiloData
from exact_core.federated.silo_file import check_agreement, read_silo
from exact_core.federated.truncated import Truncated, restore_optimizee, write_optimizee
from exact_core.federated.whole_episodes import WholeEpisodes, scheduled
from exact_core.formats.document import digest_of
from exact_core.formats.pack import data_digest
from exact_core.formats.preamble import begin_answer, open_answer
from exact_core.job_kind import JobKind
from exact_core.kernel.rng import Stream
from exact_core.optimizer import Optimizer, Stepper

_CHECKPOINT = "round-checkpoint"


def silo_seed(seed: int, silo: int, position: RoundPosition) -> int:
    return Stream(seed, f"silo {silo}", position.round).bits()


def learner_for(
    start: Optimizer, problems: Sequence[TrainingProblem], seed: int, position: RoundPosition
) -> Learner:
    return (WholeEpisodes if start.corrects_adamw else Truncated)(start, problems, seed, position)


class _Probe:
    """A run on the probe set. All silos draw the same batches, so that their curves compare."""

    def __init__(self, job: RoundJob, data: SiloData, optimizer: Optimizer) -> None:
        problem = TrainingProblem(data.schema, job.hidden, data.probe, job.training)
        self.model = Optimizee(problem, Stream(job.seed, "probe", job.position.round).bits())
        self.stepper = (
            scheduled(optimizer, problem, job.training.horizon)
            if optimizer.corrects_adamw
            else Stepper(optimizer, problem.parameter_count)
        )
        self._training = job.training

    @property
    def done(self) -> bool:
        return len(self.model.losses) == self._training.horizon or self.model.diverged

    @property
    def curve(self) -> array[float] | None:
        return None if self.model.diverged else self.model.losses

    def advance(self) -> None:
        left = self._training.horizon - len(self.model.losses)
        self.model.train(self.stepper, min(left, self._training.unroll))


class RoundRun:
    """A round's job in progress.

    `data` is the silo file that the job names or, for a private silo, the site's.
    """

    def __init__(self, job: bytes, data: bytes) -> None:
        self._content, self._job = job, read_round_job(job)
        self._data_digest = data_digest(data)
        self._data = read_silo(data)
        check_agreement(self._job.agreement, self._data)
        if self._job.data_digest not in (None, self._data_digest):
            raise FormatError("the silo file is not the one that the job names")
        if self._data.is_common:
            raise DataError("this silo is private: it needs the site's own silo file")
        if not self._data.probe:
            raise FormatError("the silo file has no probe set")
        # A site whose few rows are all held out still takes part, with next to no weight.
        rows = self._data.rows or self._data.probe
        problem = TrainingProblem(self._data.schema, self._job.hidden, rows, self._job.training)
        seed = silo_seed(self._job.seed, self._job.silo, self._job.position)
        self._learner = learner_for(self._job.optimizer, [problem], seed, self._job.position)
        self._probe: _Probe | None = None

    @property
    def done(self) -> bool:
        return self._probe is not None and self._probe.done

    @property
    def progress(self) -> float:
        if self.done:
            return 1.0
        training = self._job.training
        probed = len(self._probe.model.losses) / training.horizon if self._probe else 0
        return (self._learner.progress * training.episodes + probed) / (training.episodes + 1)

    def advance(self) -> None:
        (self._probe or self._learner).advance()
        self._begin_probe_if_due()

    def checkpoint(self) -> bytes:
        writer = begin_answer(_CHECKPOINT, digest_of(self._content))
        writer.record("data", self._data_digest)
        self._learner.write(writer)
        # NaN cannot be written, so a diverged probe is run again. So is the quick kind.
        probe = self._probe
        if probe and isinstance(probe.stepper, Stepper) and not probe.model.diverged:
            write_optimizee(writer, probe.model, probe.stepper)
        return writer.finish()

    def restore(self, checkpoint: bytes) -> None:
        reader = open_answer(checkpoint, _CHECKPOINT, digest_of(self._content))
        if reader.value("data", str) != self._data_digest:
            raise reader.error("the silo file has changed since the checkpoint")
        self._learner.restore(reader)
        self._begin_probe_if_due()
        if (probe := self._probe) and isinstance(probe.stepper, Stepper) and reader.next_is("step"):
            restore_optimizee(reader, probe.model, probe.stepper)
        reader.finish()

    def result(self) -> bytes:
        if self._probe is None or not self._probe.done:
            raise RuntimeError("the round is not done")
        result = RoundResult(
            optimizer=self._learner.optimizer,
            curve=self._probe.curve,
            rows=self._data.count,
            restarts=self._learner.restarts,
        )
        return write_round_result(result, self._content)

    def _begin_probe_if_due(self) -> None:
        if self._learner.done and self._probe is None:
            self._probe = _Probe(self._job, self._data, self._learner.optimizer)


def verify_round_result(content: bytes, job: bytes, common: bytes) -> RoundResult:
    """Read a result, and raise `FormatError` unless its optimizer really gives its curve.

    This needs no private row. It cannot show which rows, if any, the optimizer was trained on.
    """
    result, asked, data = read_round_result(content, job), read_round_job(job), read_silo(common)
    check_agreement(asked.agreement, data)
    probe = _Probe(asked, data, result.optimizer)
    while not probe.done:
        probe.advance()
    if probe.curve != result.curve:
        raise FormatError("the result's probe curve is not the one that its optimizer gives")
    return result


def _check(result: bytes, job: RoundJob, content: bytes, agreed: Callable[[str], bytes]) -> None:
    verify_round_result(result, content, agreed(job.agreement.tag))


ROUND = JobKind(
    file_type=ROUND_JOB,
    read=read_round_job,
    start=lambda job, data, _threads: RoundRun(job, data),
    cost=round_cost,
    largest_result=largest_round_result_bytes,
    check=_check,
)
